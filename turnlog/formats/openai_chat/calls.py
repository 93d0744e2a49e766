"""The parts of a message that both reading and rendering must know."""

from __future__ import annotations

from typing import Any

from turnlog.domain.entries import CallSpec
from turnlog.domain.errors import InvalidMessage
from turnlog.formats.arguments import as_json_text, read_arguments
from turnlog.formats.base import read_id
from turnlog.formats.json_values import Json


def read_call(wire: Any) -> CallSpec:
    kind = "custom" if isinstance(wire, dict) and wire.get("type") == "custom" else "function"
    inner = wire.get(kind) if isinstance(wire, dict) else None
    if not isinstance(inner, dict) or not isinstance(inner.get("name"), str):
        raise InvalidMessage(f"each tool call needs a {kind} object with a name")
    arguments = inner.get("input" if kind == "custom" else "arguments")
    return CallSpec(read_id(wire, "id"), inner["name"], read_arguments(arguments), kind)


def write_call(call: CallSpec) -> Json:
    if call.kind == "custom":
        return {"id": call.call_id, "type": "custom", "custom": {"name": call.name, "input": call.arguments}}
    return write_function_call(call)


def write_function_call(call: CallSpec) -> Json:
    return {"id": call.call_id, "type": "function", "function": {"name": call.name, "arguments": as_json_text(call)}}


def lacks_content(message: Json) -> bool:
    """Say whether an assistant message has no content, and nothing that may stand in its place."""
    content = message.get("content")
    if content is None:
        return not any(message.get(field) for field in ("tool_calls", "function_call", "audio", "refusal"))
    return bool(content == [])
