"""Which conversations today's rules may render otherwise than release 1 did, in any format and profile of that release.

The migration raises the epoch of each, as what a model has answered may change only with the epoch. Raising one
needlessly is harmless, so each test here is wider than the rule that it stands for.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from turnlog.domain import jsonio
from turnlog.domain.entries import Entry
from turnlog.domain.errors import InvalidRequest
from turnlog.formats import get_format
from turnlog.formats.anthropic.rendering import SERVER_ID
from turnlog.formats.base import Format
from turnlog.formats.blocks.format import BlockFormat
from turnlog.formats.conversion import joined_text
from turnlog.formats.ids import legal_name
from turnlog.formats.json_values import KEPT_FIELD, Json, child, get_at, type_of
from turnlog.formats.limits import FileCheck, refused_fields
from turnlog.formats.openai_chat.profiles import PROFILES
from turnlog.formats.openai_responses.rendering import NO_ID, may_be_openais
from turnlog.formats.parts import File, Media, Part

_MOST_MARKS, _MOST_IMAGES = 4, 20  # up to these, no count mattered to any provider
_OWN_IDS = [profile.own_ids for profile in PROFILES.values() if profile.own_ids]
_NEW_FOR_GROQ = set(PROFILES["groq"].refused_fields) - {"reasoning_content", "reasoning_details"}


class _Read(NamedTuple):
    format: Format
    message: Json
    entry: Entry
    editable: list[Part]


def may_render_otherwise(messages: Iterable[tuple[str, bytes]]) -> bool:
    """Judge a conversation by its stored messages, each with the name of its format, in the order of the log."""
    before: _Read | None = None  # the message before this one, system text aside
    marks = images = 0
    for name, data in messages:
        format, message = get_format(name), jsonio.loads(data)
        try:
            now = _Read(format, message, format.read(message, lenient=True)[0], format.editable(message))
        except InvalidRequest:
            return True
        marks += len(format.cache_marks(message)) if isinstance(format, BlockFormat) else 0
        images += sum(part.kind == "image" for part in now.editable)
        if marks > _MOST_MARKS or images > _MOST_IMAGES or _in_any_format(now, before) or _OWN[name](now, before):
            return True
        before = before if now.entry.role == "system" else now
    return False


def _in_any_format(now: _Read, before: _Read | None) -> bool:
    format, message, entry, editable = now
    if entry.role == "model" and before is None:  # the user turn that is put before it
        return True
    if KEPT_FIELD in message and format.name != "openai-chat":
        return True
    if entry.role in ("user", "output"):  # an empty output on Bedrock, or an empty first message
        parts = format.portable(message)
        if not joined_text(parts).strip() and not any(isinstance(part, Media) for part in parts):
            return True
    return (
        any(legal_name(call.name, 200) != call.name for call in entry.calls)
        or any(_is_limited_file(part, entry) for part in editable if isinstance(part, File))
        or any(refused_fields(format.limits(None).enforced, message, editable))
    )


def _is_limited_file(part: File, entry: Entry) -> bool:
    if entry.role != "user" or part.kind == "document":
        return True
    return any(
        FileCheck(get_format(name).limits(None).enforced).breach(part, "user") for name in ("anthropic", "bedrock")
    )


def _has_blank_text(now: _Read) -> bool:
    return any(not get_at(now.message, part.fields["text"]).strip() for part in now.editable if part.kind == "text")


def _follows_calls(now: _Read, before: _Read | None) -> bool:
    return before is not None and before.entry.role == "model" and bool(now.entry.calls)


def _is_system_after_hosted(now: _Read, before: _Read | None) -> bool:
    return now.entry.role == "system" and before is not None and any(p.kind == "hosted" for p in before.editable)


def _chat(now: _Read, before: _Read | None) -> bool:
    message = now.message
    return not _NEW_FOR_GROQ.isdisjoint(message) or (
        now.entry.role == "model"
        and (
            [] in (message.get("content"), message.get("tool_calls"))
            or any("index" in part.value for part in now.editable if part.kind == "call")
            or any(own.fullmatch(call.call_id) for own in _OWN_IDS for call in now.entry.calls)
        )
    )


def _responses(now: _Read, before: _Read | None) -> bool:
    item, name = now.message, type_of(now.message)
    return item.get("id") == NO_ID or name == "tool_search_call" or (name == "reasoning" and not may_be_openais(item))


def _anthropic(now: _Read, before: _Read | None) -> bool:
    blocks = [part.value for part in now.editable if isinstance(part.value, dict)]
    return (
        _has_blank_text(now)
        or _follows_calls(now, before)
        or _is_system_after_hosted(now, before)
        or any(type_of(block) == "fallback" for block in blocks)
        or any(
            type_of(block) == "server_tool_use" and not SERVER_ID.fullmatch(block.get("id") or "") for block in blocks
        )
    )


def _gemini(now: _Read, before: _Read | None) -> bool:
    follows_output = before is not None and before.entry.role == "output" and now.entry.role == "user"
    is_old_role = now.message.get("role") in ("function", "tool")
    is_blank = any(part.get("text") == "" for part in now.message.get("parts") or ())
    return follows_output or is_old_role or is_blank or _follows_calls(now, before)


def _bedrock(now: _Read, before: _Read | None) -> bool:
    results = [child(part.value, "toolResult") for part in now.editable if part.kind == "output"]
    has_status = any(result.get("status", "error") != "error" for result in results)
    return has_status or _has_blank_text(now) or _is_system_after_hosted(now, before)


_OWN = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock": _bedrock,
}
