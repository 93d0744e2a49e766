"""LangChain's messages: as objects, or saved by `messages_to_dict`, by `dumpd`, or as their plain fields."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from turnlog.doctor.shapes.segments import ChatSegment, Mended, NewCall, SegmentShape
from turnlog.domain import texts
from turnlog.domain.entries import CallSpec
from turnlog.domain.errors import InvalidMessage, quoted
from turnlog.formats.frameworks.chat import objects_in, text_in
from turnlog.formats.frameworks.langchain import (
    CALL_BLOCKS,
    CLASSES,
    TYPES,
    all_calls,
    content_blocks,
    raw_calls,
    to_chat,
)
from turnlog.formats.json_values import Json, child, type_of, without


class LangChainShape(SegmentShape):
    name = "langchain"

    def split(self, message: Json) -> Iterable[ChatSegment]:
        fields = fields_of(message)
        if any(type_of(block) == "tool_result" for block in content_blocks(fields)):
            raise InvalidMessage("its content has a tool_result block. Make that a ToolMessage")
        chat = to_chat(fields | {"tool_calls": all_calls(fields)} if fields["type"] == "ai" else fields)
        return [ChatSegment(message, chat, failed=fields.get("status") == "error")]

    def with_calls(self, response: ChatSegment, calls: Sequence[NewCall | None]) -> Json:
        fields = fields_of(response.value)
        changes = list(zip((call.get("id") or "" for call in all_calls(fields)), calls, strict=True))
        listed = _Renaming(changes)
        new: Json = {key: listed(fields[key]) for key in ("tool_calls", "invalid_tool_calls") if fields.get(key)}
        if fields.get("tool_call_chunks"):
            new["tool_call_chunks"] = _Renaming(changes)(objects_in(fields, "tool_call_chunks"))
        if raw := raw_calls(fields):
            new["additional_kwargs"] = fields["additional_kwargs"] | {"tool_calls": _Renaming(changes)(raw)}
        if isinstance(fields.get("content"), list):
            new["content"] = _Renaming(changes)(fields["content"], in_content=True)
        return _updated(response.value, new)

    def with_output_id(self, output: ChatSegment, call_id: str) -> Json:
        return _updated(output.value, {"tool_call_id": call_id})

    def failed_output(self, response: ChatSegment, call: CallSpec, text: str) -> Json:
        fields = {"content": text, "name": call.name, "tool_call_id": call.call_id, "status": "error"}
        if id := fields_of(response.value).get("id"):
            fields["id"] = f"{id}-{call.call_id}"
        return _saved_like(response.value, "tool", fields)

    def as_user_message(self, output: ChatSegment, text: str, message: Json) -> Json:
        old = fields_of(output.value)
        if others := [block for block in content_blocks(old) if type_of(block) not in ("text", "")]:
            text = text.replace(f"\n{texts.LEFT_OUT}", "")  # here they are not left out
        fields = without(old, ("type", "name", "tool_call_id", "status", "artifact"))
        fields["content"] = [{"type": "text", "text": text}, *others] if others else text
        if old.get("artifact") is not None:  # no model sees it, there or here
            fields["response_metadata"] = child(old, "response_metadata") | {"artifact": old["artifact"]}
        return _saved_like(output.value, "human", fields)

    def groups(self, mended: list[Mended]) -> Iterator[list[Mended]]:
        return ([each] for each in mended)

    def join(self, group: list[Mended], message: Json) -> Json:
        joined: Json = group[0].value
        return joined

    def kept(self, segment: ChatSegment, message: Json) -> Json:
        fields = {name: value for name, value in fields_of(message).items() if value is not None}
        fields.setdefault("id", f"turnlog-imported-{segment.index}")
        if isinstance(fields.get("content"), str):
            del fields["content"]  # the Chat message has it
        return {"id": fields["id"], "message": without(fields, ("tool_call_chunks", "chunk_position"))}

    def from_object(self, message: Any) -> Any:
        return dict(message) if hasattr(message, "model_dump") else message

    def to_object(self, message: Json, origins: dict[int, Any]) -> Any:
        from langchain_core.messages import messages_from_dict

        return messages_from_dict([{"type": message["type"], "data": message}])[0]


def fields_of(message: Json) -> Json:
    """Return a saved message's fields, with its `type` as one of LangChain's short names."""
    wrapper = _wrapper(message)
    path = message.get("id")
    name = path[-1] if wrapper == "kwargs" and isinstance(path, list) and path else message.get("type")
    if name is None and "role" in message:
        raise InvalidMessage("it is a plain dict among LangChain's messages. Pass all through convert_to_messages")
    if not isinstance(name, str) or name not in TYPES:
        raise InvalidMessage(f"the type {quoted(name)} is not one of {', '.join(CLASSES)}")
    fields: Json = (message[wrapper] if wrapper else message) | {"type": TYPES[name]}
    if not isinstance(fields.get("content", ""), str | list):
        raise InvalidMessage("content must be text or a list of blocks")
    return fields


def _wrapper(message: Json) -> str | None:
    return next((key for key in ("kwargs", "data") if isinstance(message.get(key), dict)), None)


def _updated(message: Json, changes: Json) -> Json:
    wrapper = _wrapper(message)
    return message | {wrapper: message[wrapper] | changes} if wrapper else message | changes


def _saved_like(sample: Json, type: str, fields: Json) -> Json:
    fields = fields | {"type": type}
    match _wrapper(sample):
        case "kwargs":
            path = sample["id"][:-1] if isinstance(sample.get("id"), list) else ["langchain", "schema", "messages"]
            return {"lc": 1, "type": "constructor", "id": [*path, CLASSES[type]], "kwargs": fields}
        case "data":
            return {"type": type, "data": fields}
    return fields


class _Renaming:
    """Changes the calls in one of the lists in which a response repeats them. Those that share an id go in order."""

    def __init__(self, changes: Iterable[tuple[str, NewCall | None]]) -> None:
        self._new: dict[str, deque[NewCall | None]] = {}
        for old, new in changes:
            self._new.setdefault(old, deque()).append(new)

    def __call__(self, items: list[Any], *, in_content: bool = False) -> list[Any]:
        renamed = []
        for item in items:
            is_call = not in_content or (isinstance(item, dict) and type_of(item) in CALL_BLOCKS)
            key = CALL_BLOCKS[item["type"]][0] if is_call and in_content else "id"
            if not is_call or not (waiting := self._new.get(text_in(item, key))):
                renamed.append(item)
            elif (new := waiting.popleft()) is None:
                continue
            elif new.name and "function" in item:  # as OpenAI wrote it
                renamed.append(item | {key: new.id, "function": child(item, "function") | {"name": new.name}})
            else:
                renamed.append(new.written(item, key, "name"))
        return renamed
