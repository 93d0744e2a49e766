"""A LangChain message, given as its fields, as an OpenAI Chat message."""

from __future__ import annotations

import json
from typing import Any

from turnlog.domain import texts
from turnlog.formats.frameworks.chat import chat_output, chat_response, objects_in, text_in
from turnlog.formats.json_values import Json, as_text, child, type_of

# Blocks of content that repeat a call in its provider's terms, with the keys of the id and the arguments.


CLASSES = {
    "human": "HumanMessage",
    "ai": "AIMessage",
    "tool": "ToolMessage",
    "system": "SystemMessage",
    "chat": "ChatMessage",
    "function": "FunctionMessage",
}
TYPES = {spelling: type for type, name in CLASSES.items() for spelling in (type, name, f"{name}Chunk")}
CALL_BLOCKS = {"tool_call": ("id", "args"), "tool_use": ("id", "input"), "function_call": ("call_id", "arguments")}


def to_chat(fields: Json) -> Json:
    """Write a message's fields as an OpenAI Chat message, with the calls in its `tool_calls`."""
    kind = TYPES.get(fields["type"])
    if kind == "ai" or (kind == "chat" and fields.get("role") == "assistant"):
        calls = [
            (text_in(call, "id"), text_in(call, "name"), _arguments(call.get("args")))
            for call in fields.get("tool_calls") or ()
        ]
        return chat_response(_text(fields), calls)
    if kind == "tool":
        return chat_output(text_in(fields, "tool_call_id"), _output_text(fields))
    is_system = kind == "system" or (kind == "chat" and fields.get("role") in ("system", "developer"))
    only_text = all(type_of(block) == "text" for block in content_blocks(fields))
    content = _text(fields, "\n") if only_text else [_chat_part(block) for block in fields["content"]]
    return {"role": "system" if is_system else "user", "content": content}


def content_blocks(fields: Json) -> list[Json]:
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


def raw_calls(fields: Json) -> list[Json]:
    extra = child(fields, "additional_kwargs")
    return objects_in(extra, "tool_calls") if extra.get("tool_calls") else []


def all_calls(fields: Json) -> list[Json]:
    """List the calls that a provider would be sent. Invalid ones are sent too, and so need an output."""
    calls = [
        call for key in ("tool_calls", "invalid_tool_calls") if fields.get(key) for call in objects_in(fields, key)
    ]
    if not calls:
        functions = [(raw.get("id"), child(raw, "function")) for raw in raw_calls(fields)]
        calls = [{"id": id, "name": call.get("name"), "args": call.get("arguments")} for id, call in functions]
    listed = {text_in(call, "id") for call in calls}
    for block in content_blocks(fields):
        id, args = CALL_BLOCKS.get(type_of(block), ("", ""))
        if id and text_in(block, id) and block[id] not in listed:
            calls.append({"id": block[id], "name": block.get("name"), "args": block.get(args)})
    return calls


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
