"""Which formats a history could be in, from the marks that each leaves."""

from __future__ import annotations

from typing import Any

from turnlog.doctor.intake import as_plain, unreadable
from turnlog.domain.errors import InvalidRequest, quoted
from turnlog.formats.base import is_hollow
from turnlog.formats.parts import Json, type_of

_ORDER = ("openai-chat", "openai-responses", "anthropic", "gemini", "bedrock")  # the first that fits is chosen
_CHAT, _RESPONSES, _ANTHROPIC, _GEMINI, _BEDROCK = (frozenset({name}) for name in _ORDER)
_ANY = frozenset(_ORDER)
_WITH_CONTENT = _ANY - _GEMINI
_TYPED = _CHAT | _RESPONSES | _ANTHROPIC
_BY_PART = {
    "text": _CHAT | _ANTHROPIC,
    "refusal": _CHAT | _RESPONSES,
    "input_audio": _CHAT | _RESPONSES,
    **dict.fromkeys(("image_url", "file"), _CHAT),
    **dict.fromkeys(("input_text", "output_text", "input_image", "input_file"), _RESPONSES),
    **dict.fromkeys(("image", "document", "redacted_thinking", "search_result"), _ANTHROPIC),
}
_ITEMS = ("reasoning", "item_reference", "compaction")
_SDK_SPELLINGS = frozenset({"toolCalls", "toolCallId", "callId", "tool-call", "tool-result"})


def candidates(messages: list[Any]) -> list[str]:
    possible, narrowed_at = _ANY, 0
    has_system = has_null = has_known = False
    for index, given in enumerate(messages):
        message = as_plain(given, index)
        if not isinstance(message, dict):
            raise unreadable(index, f"a message is a JSON object, not {quoted(message)}")
        if (spelling := _sdk_spelling(message)) is not None:
            raise unreadable(index, f"{spelling} is an SDK's own spelling, which no provider takes. Save the request")
        if (own := _formats_of(message)) is None:
            raise unreadable(index, "it has no role, type or parts, so it is a message in no known format")
        if not own & possible:
            mixed = f"is {_listed(own)}, but messages[{narrowed_at}] is {_listed(possible)}"
            detail = f"messages[{index}] {mixed if own else 'holds parts of several formats'}"
            raise InvalidRequest(f"The format is ambiguous: {detail}. Name the format.", index=index)
        if not possible <= own:
            possible, narrowed_at = possible & own, index
        has_system = has_system or message.get("role") == "system"
        has_null = has_null or message.get("content") is None
        has_known = has_known or "role" in message or "parts" in message or _is_item(message)
    if messages and not has_known:  # else any list of objects with a type would pass as Responses items
        raise unreadable(0, "no message has a role or a known type, so the history is in no known format")
    if has_null and possible & _CHAT:  # only there is it usual
        possible = _CHAT
    if has_system and possible & _CHAT:  # Anthropic and Bedrock keep system text apart
        possible &= _CHAT | _RESPONSES
    return [name for name in _ORDER if name in possible]


def is_ordinary(message: Any) -> bool:
    """Say whether a message is just text that is not blank, which every format takes."""
    content = message.get("content") if isinstance(message, dict) else None
    if isinstance(content, list) and content:
        return all(isinstance(part, dict) and _is_text(part.get("text")) for part in content)
    return _is_text(content)


def _is_text(text: Any) -> bool:
    return isinstance(text, str) and bool(text) and not text.isspace()


def _formats_of(message: Json) -> frozenset[str] | None:
    if "parts" in message or message.get("role") == "model":
        return _GEMINI
    if "stop_reason" in message:
        return _ANTHROPIC
    if "role" not in message:
        return _RESPONSES if "type" in message or message.keys() == {"id"} else None
    if message.get("type") is not None:
        return _RESPONSES
    content = message.get("content")
    if message["role"] in ("tool", "function") or "tool_calls" in message:
        return _CHAT
    formats = _CHAT | _RESPONSES if message["role"] == "developer" else _WITH_CONTENT
    if content is None and not is_hollow(message):
        return _CHAT
    if content is None:
        return formats if "content" in message else _ANY
    if not isinstance(content, list):
        return formats & _TYPED
    for part in content:
        if isinstance(part, dict):
            formats &= _formats_of_part(part)
    return formats


def _is_item(message: Json) -> bool:
    name = type_of(message) or "item_reference"
    return name in _ITEMS or name.startswith("mcp_") or name.endswith(("_call", "_output"))


def _sdk_spelling(message: Json) -> str | None:
    """Find a call or an output as JavaScript SDKs hold them, which would else pass as an unknown field or part."""
    content = message.get("content")
    types = [type_of(part) for part in content if isinstance(part, dict)] if isinstance(content, list) else ()
    if _SDK_SPELLINGS.isdisjoint(types) and _SDK_SPELLINGS.isdisjoint(message):
        return None
    used = [name for name in (*types, *filter(message.get, message)) if name in _SDK_SPELLINGS]
    return used[0] if used and message.keys().isdisjoint(("tool_calls", "tool_call_id", "call_id")) else None


def _formats_of_part(part: Json) -> frozenset[str]:
    name = type_of(part)
    if name == "thinking":
        return _CHAT if isinstance(part.get("thinking"), list) else _ANTHROPIC  # Mistral's holds chunks
    if name.endswith(("tool_use", "tool_result")):
        return _ANTHROPIC
    return _BY_PART.get(name, _TYPED) if name else _BEDROCK


def _listed(formats: frozenset[str]) -> str:
    return " or ".join(name for name in _ORDER if name in formats)
