"""OpenAI Chat Completions, and the servers that copy it."""

from __future__ import annotations

from typing import Any

import orjson

from turnlog.domain import jsonio
from turnlog.domain.entries import CallSpec, Entry, Role
from turnlog.domain.errors import InvalidMessage, InvalidRequest, quoted
from turnlog.domain.texts import describe_call
from turnlog.formats.base import Answerable, Format, Rendered
from turnlog.formats.steps import Step

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "model",
    "tool": "output",
}


class OpenAIChat(Format):
    name = "openai-chat"

    def read(self, message: Any) -> list[Entry]:
        if not isinstance(message, dict):
            raise InvalidMessage(f"a message is a JSON object, not {quoted(message)}")
        wire_role, content = message.get("role"), message.get("content")
        role = _ROLES.get(wire_role) if isinstance(wire_role, str) else None
        if role is None:
            raise InvalidMessage(f"the role {quoted(wire_role)} is not one of {', '.join(_ROLES)}")
        if not isinstance(content, str | list) and (content is not None or role in ("system", "user")):
            raise InvalidMessage("content must be text or a list of parts")
        if role == "output":
            call_id = message.get("tool_call_id")
            if not isinstance(call_id, str):
                raise InvalidMessage("a tool message needs a tool_call_id")
            return [Entry(role, message, verbatim=content is not None, call_id=call_id, content=content)]
        if role != "model":
            return [Entry(role, message, verbatim=True)]
        listed = message.get("tool_calls")
        if not isinstance(listed, list | None):
            raise InvalidMessage("tool_calls must be a list")
        calls = tuple(map(_read_call, listed or ()))
        sound = len({call.call_id for call in calls if call.call_id}) == len(calls) and all(map(_parses, calls))
        return [Entry(role, message, calls, verbatim=sound and listed != [] and (bool(calls) or content is not None))]

    def write_output(self, call: Answerable, output: Any, is_error: bool) -> Entry:
        if not isinstance(output, str) and not _is_parts(output):
            output = jsonio.dumps(output).decode().lstrip()
        message = {"role": "tool", "tool_call_id": call.call_id, "content": output}
        return Entry("output", message, verbatim=True, call_id=call.call_id, content=output, is_error=is_error)

    def renderer(self, profile: str | None) -> ChatRenderer:
        if profile is not None:
            raise InvalidRequest(f"{self.name} has no profile {quoted(profile)}.")
        return ChatRenderer()


class ChatRenderer:
    def __init__(self) -> None:
        self._messages: list[bytes] = []

    def result(self) -> Rendered:
        return Rendered(self._messages)

    def feed(self, step: Step) -> None:
        if step.role == "summary":
            self._add({"role": "user", "content": f"{step.label}\n{step.text}"})
        elif step.role == "output":
            call, stored = step.outputs[0][:2]
            label = step.label or f"[Output of the background call {describe_call(call.name, call.call_id)}]"
            self._add({"role": "user", "content": f"{label}\n{_text(jsonio.loads(stored.json).get('content'))}"})
        else:
            self._add_exchange(step)

    def _add_exchange(self, step: Step) -> None:
        message = jsonio.loads(step.messages[0].json)
        ids: dict[str, str] = {}
        for slot in step.calls:
            wire = message["tool_calls"][slot.position]
            if not slot.call_id or slot.call_id in ids.values():
                wire["id"] = slot.key
            ids[slot.key] = wire["id"]
            if not _parses(spec := _read_call(wire)):
                wire["function"]["arguments"] = jsonio.dumps({"invalid_arguments": spec.arguments}).decode().lstrip()
        if step.role == "model" and not step.calls:
            if message.get("tool_calls") == []:
                del message["tool_calls"]
            if message.get("content") is None:
                message["content"] = ""
        self._add(message)
        for output in step.outputs:
            message = jsonio.loads(output.message.json) | {"tool_call_id": ids[output.call.key]}
            text = _text(message.get("content"))
            if output.max_characters is not None and len(text) > output.max_characters:
                message["content"] = f"{text[: output.max_characters]}\n[The rest was shortened away.]"
            elif message.get("content") is None:
                message["content"] = ""
            self._add(message)
        for slot in step.calls:
            if slot.detached:
                self._add({"role": "tool", "tool_call_id": ids[slot.key], "content": "This runs in the background."})

    def _add(self, message: Any) -> None:
        self._messages.append(jsonio.dumps(_encodable(message)))


def _read_call(wire: Any) -> CallSpec:
    kind = "custom" if isinstance(wire, dict) and wire.get("type") == "custom" else "function"
    inner = wire.get(kind) if isinstance(wire, dict) else None
    if not isinstance(inner, dict) or not isinstance(inner.get("name"), str):
        raise InvalidMessage(f"each tool call needs a {kind} object with a name")
    if not isinstance(call_id := wire.get("id") or "", str):
        raise InvalidMessage("a tool call's id must be text")
    arguments = inner.get("input" if kind == "custom" else "arguments") or ""
    text = arguments if isinstance(arguments, str) else jsonio.dumps(arguments).decode().lstrip()
    return CallSpec(call_id, inner["name"], text, kind)


def _parses(call: CallSpec) -> bool:
    if call.kind == "custom" or not call.arguments:
        return True
    try:
        orjson.loads(jsonio.without_surrogates(call.arguments))
    except ValueError:
        return False
    return True


def _is_parts(output: Any) -> bool:
    return (
        isinstance(output, list)
        and bool(output)
        and all(isinstance(p, dict) and p.get("type") == "text" and isinstance(p.get("text"), str) for p in output)
    )


def _text(content: Any) -> str:
    if _is_parts(content):
        return "\n".join(part["text"] for part in content)
    return jsonio.dumps(content).decode() if isinstance(content, list) else content or ""


def _encodable(value: Any) -> Any:
    if isinstance(value, dict):
        return {_encodable(key): _encodable(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_encodable(child) for child in value]
    return jsonio.without_surrogates(value) if isinstance(value, str) else value
