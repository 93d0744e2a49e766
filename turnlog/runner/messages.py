"""Writing and reading a message's text, in whichever format a provider has."""

from __future__ import annotations

from typing import Any, Literal

from turnlog.formats import get_format
from turnlog.formats.parts import Text

_ONLY_BLOCKS = ("gemini", "bedrock")  # the others take a bare text as a message's content


def text_messages(format: str, role: Literal["user", "model"], text: str) -> list[Any]:
    if format in _ONLY_BLOCKS:
        return get_format(format).compose(role, [Text(text)])
    return [{"role": "assistant" if role == "model" else role, "content": text}]


def visible_text(format: str, message: Any) -> str:
    """What a message says, without its reasoning and its calls."""
    return "".join(part.text for part in get_format(format).parts(message) if isinstance(part, Text))


def is_answer(format: str, message: Any) -> bool:
    """Say whether the model wrote a message. An item with no role, such as a compaction, answers nothing."""
    return "role" in message and get_format(format).read_first(message).role == "model"
