"""A pydantic-ai message, given as JSON, as an OpenAI Chat message."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime
from hashlib import blake2b
from itertools import groupby
from typing import Any

from turnlog.domain import jsonio
from turnlog.domain.errors import InvalidMessage, InvalidRequest, quoted
from turnlog.formats.arguments import read_arguments
from turnlog.formats.frameworks.chat import chat_output, chat_response, text_in
from turnlog.formats.json_values import Json, as_text

_FILE_KINDS = ("binary", "image-url", "audio-url", "video-url", "document-url", "uploaded-file")
USER_KINDS = ("user-prompt", "retry-prompt", "retry-feedback", "speech")


def to_chat(message: Json) -> Json:
    """Write a response, or the first part of a request, as an OpenAI Chat message."""
    if message["kind"] == "request":
        return request_chat(message["parts"][0])
    runs = groupby(message["parts"], lambda part: part["part_kind"] in ("text", "speech"))
    texts = ["".join(text_in(p, "content") or text_in(p, "transcript") for p in run) for said, run in runs if said]
    calls = [
        (text_in(part, "tool_call_id"), text_in(part, "tool_name"), _arguments(part.get("args")))
        for part in message["parts"]
        if part["part_kind"] == "tool-call"
    ]
    return chat_response("\n\n".join(texts), calls)


def message_id(message: Json) -> str | None:
    """Identify a response, or the first part of a request. They have no ids, but their times are to the microsecond."""
    if message["kind"] == "response":
        moment, kind = message.get("timestamp"), message.get("provider_response_id")
    else:
        part = message["parts"][0]
        moment, kind = part.get("timestamp", message.get("timestamp")), part["part_kind"]
    if moment is None:
        return None
    try:
        seconds = datetime.fromisoformat(moment).timestamp()
    except (TypeError, ValueError):
        raise InvalidMessage(f"The timestamp {quoted(moment)} is not a time.") from None
    return blake2b(jsonio.dumps([seconds, kind]), digest_size=12).hexdigest()


def _arguments(args: Any) -> str:
    """Write arguments as pydantic-ai sends them, which wraps text that is no JSON object."""
    parsed = args or {}
    if isinstance(parsed, str):
        with suppress(InvalidRequest):
            parsed = jsonio.parse(parsed)
    return as_text(parsed if isinstance(parsed, dict) else {"INVALID_JSON": args})


def is_output(part: Json) -> bool:
    # Older releases answer a call that must be tried again with a retry prompt that names the tool.
    kind = part["part_kind"]
    return bool(kind == "tool-return" or (kind == "retry-prompt" and part.get("tool_name") is not None))


def is_file(item: Any) -> bool:
    return isinstance(item, dict) and item.get("kind") in _FILE_KINDS


def content_items(part: Json) -> list[Any]:
    content = part.get("content")
    return content if isinstance(content, list) else [content]


def request_chat(part: Json) -> Json:
    kind, content = part["part_kind"], part.get("content", part.get("transcript"))
    if is_output(part):
        items = content_items(part)
        if len(data := [item for item in items if not is_file(item)]) < len(items):
            content = data[0] if len(data) == 1 else data or None
        return chat_output(text_in(part, "tool_call_id"), read_arguments(content))
    if kind == "user-prompt" and isinstance(content, list):
        return {"role": "user", "content": [_chat_part(item) for item in content]}
    if kind in USER_KINDS:
        return {"role": "user", "content": read_arguments(content)}
    return {"role": "system", "content": content if isinstance(content, str) else f"[{kind}]"}


def _chat_part(item: Any) -> Json:
    if not isinstance(item, dict):
        return {"type": "text", "text": as_text(item)}
    if item.get("kind") == "image-url":
        return {"type": "image_url", "image_url": {"url": item.get("url")}}
    if item.get("kind") == "text-content":
        return {"type": "text", "text": text_in(item, "content")}
    return {"type": "text", "text": f"[{item.get('kind')} {item.get('identifier', '')}]"}  # the file is stored once
