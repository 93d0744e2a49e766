"""pydantic-ai's messages, as objects or as `ModelMessagesTypeAdapter` writes them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from hashlib import blake2b
from itertools import groupby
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
    with_calls_at,
)
from turnlog.domain import jsonio
from turnlog.domain.entries import CallSpec
from turnlog.domain.errors import InvalidMessage, InvalidRequest, quoted
from turnlog.formats.arguments import read_arguments
from turnlog.formats.parts import Json, as_text

_FILE_KINDS = ("binary", "image-url", "audio-url", "video-url", "document-url", "uploaded-file")
_USER_KINDS = ("user-prompt", "retry-prompt", "retry-feedback", "speech")


class PydanticAiShape(PieceShape):
    name = "pydantic-ai"

    def split(self, message: Json) -> Iterable[ChatPiece]:
        if message.get("kind") not in ("request", "response"):
            raise InvalidMessage(f"the kind {quoted(message.get('kind'))} is not request or response")
        parts = objects_in(message, "parts")
        for part in parts:
            text_in(part, "part_kind", required=True)
        if message["kind"] == "response":
            places = [place for place, part in enumerate(parts) if part["part_kind"] == "tool-call"]
            return [ChatPiece(message, to_chat(message), call_blocks=places)]
        pieces = [
            ChatPiece(part, _request_chat(part), block=place, failed=_has_failed(part))
            for place, part in enumerate(parts)
        ]
        # pydantic-ai sends a request's outputs together, and ahead of all but the user's words before the first.
        first = next((place for place, part in enumerate(parts) if _is_output(part)), 0)
        start = first if any(part["part_kind"] in _USER_KINDS for part in parts[:first]) else 0
        pieces[start:] = sorted(pieces[start:], key=lambda piece: not _is_output(piece.value))
        return pieces or [ChatPiece(message, None)]

    def with_calls(self, response: ChatPiece, calls: Sequence[NewCall | None]) -> Any:
        return response.value | {
            "parts": with_calls_at(response.value["parts"], response.call_blocks, calls, "tool_call_id", "tool_name")
        }

    def with_output_id(self, output: ChatPiece, call_id: str) -> Any:
        return output.value | {"tool_call_id": call_id}

    def failed_output(self, response: ChatPiece, call: CallSpec, text: str) -> Json:
        part = {"tool_name": call.name, "content": text, "tool_call_id": call.call_id, "outcome": "failed"}
        return part | _time_of(response.value) | {"part_kind": "tool-return"}

    def as_user_message(self, output: ChatPiece, text: str, message: Json) -> Json:
        files = [item for item in _items(output.value) if _is_file(item)]
        part = {"content": [text, *files] if files else text} | _time_of(output.value) | {"part_kind": "user-prompt"}
        if (metadata := output.value.get("metadata")) is not None:  # no model sees it, there or here
            message = message | {"metadata": (message.get("metadata") or {}) | {"tool_return": metadata}}
        return message | {"parts": [part]}

    def join(self, group: list[Mended], message: Json) -> Any:
        if message["kind"] == "response" and not group[0].made:
            return group[0].value
        parts = [each.value for each in group]
        return message | {"parts": parts} if message["kind"] == "request" else {"parts": parts, "kind": "request"}

    def kept(self, piece: ChatPiece, message: Json) -> Json:
        if message["kind"] == "request":
            message = message | {"parts": [piece.value], "state": "complete"}
        return {"id": message_id(message), "message": message}

    def from_object(self, message: Any) -> Any:
        if not hasattr(message, "parts"):
            return message
        from pydantic_ai.messages import ModelMessagesTypeAdapter

        return ModelMessagesTypeAdapter.dump_python([message], mode="json", fallback=repr)[0]

    def to_object(self, message: Json, origins: dict[int, Any]) -> Any:
        from pydantic_ai.messages import ModelMessagesTypeAdapter

        loaded: Any = ModelMessagesTypeAdapter.validate_json(jsonio.dumps([message]))[0]
        # An unchanged part stays the caller's own object, whose content may be more than its JSON.
        parts = [origins.get(id(saved), part) for saved, part in zip(message["parts"], loaded.parts, strict=True)]
        return replace(loaded, parts=parts)

    def origins(self, fields: Json, message: Any) -> Iterable[tuple[Json, Any]]:
        return [(fields, message), *zip(fields["parts"], message.parts, strict=True)]


def to_chat(message: Json) -> Json:
    """Write a response, or the first part of a request, as an OpenAI Chat message."""
    if message["kind"] == "request":
        return _request_chat(message["parts"][0])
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


def _is_output(part: Json) -> bool:
    # Older releases answer a call that must be tried again with a retry prompt that names the tool.
    kind = part["part_kind"]
    return bool(kind == "tool-return" or (kind == "retry-prompt" and part.get("tool_name") is not None))


def _has_failed(part: Json) -> bool:
    return bool(part["part_kind"] == "retry-prompt" or part.get("outcome", "success") != "success")


def _is_file(item: Any) -> bool:
    return isinstance(item, dict) and item.get("kind") in _FILE_KINDS


def _items(part: Json) -> list[Any]:
    content = part.get("content")
    return content if isinstance(content, list) else [content]


def _time_of(holder: Json) -> Json:
    return {"timestamp": holder["timestamp"]} if holder.get("timestamp") else {}


def _request_chat(part: Json) -> Json:
    kind, content = part["part_kind"], part.get("content", part.get("transcript"))
    if _is_output(part):
        items = _items(part)
        if len(data := [item for item in items if not _is_file(item)]) < len(items):
            content = data[0] if len(data) == 1 else data or None
        return chat_output(text_in(part, "tool_call_id"), read_arguments(content))
    if kind == "user-prompt" and isinstance(content, list):
        return {"role": "user", "content": [_chat_part(item) for item in content]}
    if kind in _USER_KINDS:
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
