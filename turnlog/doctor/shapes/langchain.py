"""LangChain's messages: as objects, or saved by `messages_to_dict`, by `dumpd`, or as their plain fields."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from turnlog.doctor.shapes.pieces import (
    ChatPiece,
    Mended,
    NewCall,
    PieceShape,
    chat_output,
    chat_response,
    objects_in,
    text_in,
)
from turnlog.domain import texts
from turnlog.domain.entries import CallSpec
from turnlog.domain.errors import InvalidMessage, quoted
from turnlog.formats.parts import Json, as_text, child, type_of, without

_CLASSES = {
    "human": "HumanMessage",
    "ai": "AIMessage",
    "tool": "ToolMessage",
    "system": "SystemMessage",
    "chat": "ChatMessage",
    "function": "FunctionMessage",
}
_TYPES = {spelling: type for type, name in _CLASSES.items() for spelling in (type, name, f"{name}Chunk")}
# Blocks of content that repeat a call in its provider's terms, with the keys of the id and the arguments.
_CALL_BLOCKS = {"tool_call": ("id", "args"), "tool_use": ("id", "input"), "function_call": ("call_id", "arguments")}


class LangChainShape(PieceShape):
    name = "langchain"

    def split(self, message: Json) -> Iterable[ChatPiece]:
        fields = fields_of(message)
        if any(type_of(block) == "tool_result" for block in _blocks(fields)):
            raise InvalidMessage("its content has a tool_result block. Make that a ToolMessage")
        chat = to_chat(fields | {"tool_calls": _all_calls(fields)} if fields["type"] == "ai" else fields)
        return [ChatPiece(message, chat, failed=fields.get("status") == "error")]

    def with_calls(self, response: ChatPiece, calls: Sequence[NewCall | None]) -> Json:
        fields = fields_of(response.value)
        changes = list(zip((call.get("id") or "" for call in _all_calls(fields)), calls, strict=True))
        listed = _Renaming(changes)
        new: Json = {key: listed(fields[key]) for key in ("tool_calls", "invalid_tool_calls") if fields.get(key)}
        if fields.get("tool_call_chunks"):
            new["tool_call_chunks"] = _Renaming(changes)(objects_in(fields, "tool_call_chunks"))
        if raw := _raw_calls(fields):
            new["additional_kwargs"] = fields["additional_kwargs"] | {"tool_calls": _Renaming(changes)(raw)}
        if isinstance(fields.get("content"), list):
            new["content"] = _Renaming(changes)(fields["content"], in_content=True)
        return _updated(response.value, new)

    def with_output_id(self, output: ChatPiece, call_id: str) -> Json:
        return _updated(output.value, {"tool_call_id": call_id})

    def failed_output(self, response: ChatPiece, call: CallSpec, text: str) -> Json:
        fields = {"content": text, "name": call.name, "tool_call_id": call.call_id, "status": "error"}
        if id := fields_of(response.value).get("id"):
            fields["id"] = f"{id}-{call.call_id}"
        return _saved_like(response.value, "tool", fields)

    def as_user_message(self, output: ChatPiece, text: str, message: Json) -> Json:
        old = fields_of(output.value)
        if others := [block for block in _blocks(old) if type_of(block) not in ("text", "")]:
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

    def kept(self, piece: ChatPiece, message: Json) -> Json:
        fields = {name: value for name, value in fields_of(message).items() if value is not None}
        fields.setdefault("id", f"turnlog-imported-{piece.index}")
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
    if not isinstance(name, str) or name not in _TYPES:
        raise InvalidMessage(f"the type {quoted(name)} is not one of {', '.join(_CLASSES)}")
    fields: Json = (message[wrapper] if wrapper else message) | {"type": _TYPES[name]}
    if not isinstance(fields.get("content", ""), str | list):
        raise InvalidMessage("content must be text or a list of blocks")
    return fields


def to_chat(fields: Json) -> Json:
    """Write a message's fields as an OpenAI Chat message, with the calls in its `tool_calls`."""
    kind = _TYPES.get(fields["type"])
    if kind == "ai" or (kind == "chat" and fields.get("role") == "assistant"):
        calls = [
            (text_in(call, "id"), text_in(call, "name"), _arguments(call.get("args")))
            for call in fields.get("tool_calls") or ()
        ]
        return chat_response(_text(fields), calls)
    if kind == "tool":
        return chat_output(text_in(fields, "tool_call_id"), _output_text(fields))
    is_system = kind == "system" or (kind == "chat" and fields.get("role") in ("system", "developer"))
    only_text = all(type_of(block) == "text" for block in _blocks(fields))
    content = _text(fields, "\n") if only_text else [_chat_part(block) for block in fields["content"]]
    return {"role": "system" if is_system else "user", "content": content}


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
            return {"lc": 1, "type": "constructor", "id": [*path, _CLASSES[type]], "kwargs": fields}
        case "data":
            return {"type": type, "data": fields}
    return fields


def _blocks(fields: Json) -> list[Json]:
    content = fields.get("content")
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def _text(fields: Json, separator: str = "") -> str:
    content = fields.get("content") or ""
    if isinstance(content, str):
        return content
    found = (block.get("text") if isinstance(block, dict) and type_of(block) == "text" else block for block in content)
    return separator.join(text for text in found if isinstance(text, str))


def _output_text(fields: Json) -> str:
    """Give a line for each block. One without a type is the tool's own data, such as a search result."""
    if not isinstance(content := fields.get("content") or "", list):
        return as_text(content)
    lines = []
    for block in content:
        kind = type_of(block) if isinstance(block, dict) else ""
        lines.append(as_text(block.get("text", "")) if kind == "text" else texts.LEFT_OUT if kind else as_text(block))
    return "\n".join(lines)


def _arguments(args: Any) -> str:
    # An invalid call keeps the text that the model wrote.
    return args if isinstance(args, str) else json.dumps({} if args is None else args, default=repr)


def _raw_calls(fields: Json) -> list[Json]:
    extra = child(fields, "additional_kwargs")
    return objects_in(extra, "tool_calls") if extra.get("tool_calls") else []


def _all_calls(fields: Json) -> list[Json]:
    """List the calls that a provider would be sent. Invalid ones are sent too, and so need an output."""
    calls = [
        call for key in ("tool_calls", "invalid_tool_calls") if fields.get(key) for call in objects_in(fields, key)
    ]
    if not calls:
        functions = [(raw.get("id"), child(raw, "function")) for raw in _raw_calls(fields)]
        calls = [{"id": id, "name": call.get("name"), "args": call.get("arguments")} for id, call in functions]
    listed = {text_in(call, "id") for call in calls}
    for block in _blocks(fields):
        id, args = _CALL_BLOCKS.get(type_of(block), ("", ""))
        if id and text_in(block, id) and block[id] not in listed:
            calls.append({"id": block[id], "name": block.get("name"), "args": block.get(args)})
    return calls


class _Renaming:
    """Changes the calls in one of the lists in which a response repeats them. Those that share an id go in order."""

    def __init__(self, changes: Iterable[tuple[str, NewCall | None]]) -> None:
        self._new: dict[str, deque[NewCall | None]] = {}
        for old, new in changes:
            self._new.setdefault(old, deque()).append(new)

    def __call__(self, items: list[Any], *, in_content: bool = False) -> list[Any]:
        renamed = []
        for item in items:
            is_call = not in_content or (isinstance(item, dict) and type_of(item) in _CALL_BLOCKS)
            key = _CALL_BLOCKS[item["type"]][0] if is_call and in_content else "id"
            if not is_call or not (waiting := self._new.get(text_in(item, key))):
                renamed.append(item)
            elif (new := waiting.popleft()) is None:
                continue
            elif new.name and "function" in item:  # as OpenAI wrote it
                renamed.append(item | {key: new.id, "function": child(item, "function") | {"name": new.name}})
            else:
                renamed.append(new.written(item, key, "name"))
        return renamed


def _chat_part(block: Any) -> Json:
    if not isinstance(block, dict):
        return {"type": "text", "text": as_text(block)}
    source = child(block, "source") or block  # Anthropic's blocks nest what LangChain's own hold directly
    data, media_type = source.get("base64") or source.get("data"), source.get("mime_type") or source.get("media_type")
    url = f"data:{media_type};base64,{data}" if data and media_type else source.get("url")
    match type_of(block):
        case "text":
            return {"type": "text", "text": text_in(block, "text")}
        case "image" if url:
            return {"type": "image_url", "image_url": {"url": url}}
        case "file" if data and media_type:
            return {"type": "file", "file": {"filename": block.get("filename") or "file", "file_data": url}}
        case "image_url" if isinstance(block.get("image_url"), str):
            return {"type": "image_url", "image_url": {"url": block["image_url"]}}
        case "" | "tool_use" | "tool_result":
            return {"type": "text", "text": as_text(block)}
    return block
