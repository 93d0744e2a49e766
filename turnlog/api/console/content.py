"""What a person wants to read of a stored message, in any format.

It goes by shape and never fails: whatever it does not know, it shows as JSON.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from turnlog.domain import jsonio
from turnlog.domain.errors import TurnlogError
from turnlog.formats import get_format

MOST_CHARACTERS = 4000  # of one message; the rest is a link away
_MOST_BLOCKS = 20

_CALL_FIELDS = {"tool_calls", "function_call", "functionCall", "toolUse"}
_CALL_TYPES = {"tool_use", "function_call", "custom_tool_call"}
_MEDIA = ("image", "audio", "video", "document", "file", "inlineData", "inline_data", "fileData", "file_data")
_REASONING_TYPES = {"thinking", "redacted_thinking", "reasoning"}
# The fields that lead to the text, and those that hold a tool's own JSON, in which no field has a meaning.
_WRAPPERS = (
    "text",
    "refusal",
    "thinking",
    "content",
    "summary",
    "parts",
    "output",
    "toolResult",
    "functionResponse",
    "function_response",
    "reasoningContent",
    "reasoningText",
)
_DATA = ("json", "response")


class Block(NamedTuple):
    kind: Literal["text", "reasoning", "data", "attachment"]
    text: str


class Content(NamedTuple):
    blocks: list[Block]
    is_cut: bool = False


def read_message(message: Any) -> Content:
    return fit(_blocks(message, "text"))


def fit(blocks: Iterator[Block] | list[Block]) -> Content:
    kept: list[Block] = []
    room = MOST_CHARACTERS
    for block in blocks:
        if room <= 0 or len(kept) == _MOST_BLOCKS:
            return Content(kept, is_cut=True)
        kept.append(block._replace(text=block.text[:room]))
        room -= len(block.text)
    return Content(kept, is_cut=room < 0)


def arguments_in(format: str, message: bytes) -> list[str]:
    """The arguments of a message's calls, in order."""
    try:
        return [call.arguments for entry in get_format(format).read(jsonio.loads(message)) for call in entry.calls]
    except TurnlogError:
        return []


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _blocks(value: Any, kind: Literal["text", "reasoning"]) -> Iterator[Block]:
    if isinstance(value, str):
        if value.strip():
            yield Block(kind, value)
    elif isinstance(value, list):
        for part in value:
            yield from _blocks(part, kind)
    elif isinstance(value, dict):
        yield from _part(value, kind)
    elif value is not None:
        yield Block("data", as_json(value))


def _part(part: dict[str, Any], kind: Literal["text", "reasoning"]) -> Iterator[Block]:
    type = str(part.get("type", ""))
    fields = {name: value for name, value in part.items() if value is not None}
    if type in _CALL_TYPES:
        return  # a call has a row of its own
    if type in _REASONING_TYPES or fields.get("thought") is True or "reasoningContent" in fields:
        kind = "reasoning"
    if isinstance(thoughts := fields.get("reasoning_content"), str):
        yield from _blocks(thoughts, "reasoning")
    if medium := next((name for name in _MEDIA if name in type.split("_") or name in fields), None):
        yield Block("attachment", "attachment" if medium.lower().endswith("data") else medium)
        if "role" not in fields:
            return
    known = [name for name in (*_WRAPPERS, *_DATA) if name in fields]
    for name in known:
        yield from [Block("data", as_json(fields[name]))] if name in _DATA else _blocks(fields[name], kind)
    if not known and kind == "text" and "role" not in fields and not _CALL_FIELDS & fields.keys():
        yield Block("data", as_json(part))
