"""pydantic-ai's messages, as objects or as `ModelMessagesTypeAdapter` writes them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from turnlog.doctor.shapes.segments import ChatSegment, Mended, NewCall, SegmentShape, with_calls_at
from turnlog.domain import jsonio
from turnlog.domain.entries import CallSpec
from turnlog.domain.errors import InvalidMessage, quoted
from turnlog.formats.frameworks.chat import objects_in, text_in
from turnlog.formats.frameworks.pydantic_ai import (
    USER_KINDS,
    content_items,
    is_file,
    is_output,
    message_id,
    request_chat,
    to_chat,
)
from turnlog.formats.json_values import Json


class PydanticAiShape(SegmentShape):
    name = "pydantic-ai"

    def split(self, message: Json) -> Iterable[ChatSegment]:
        if message.get("kind") not in ("request", "response"):
            raise InvalidMessage(f"the kind {quoted(message.get('kind'))} is not request or response")
        parts = objects_in(message, "parts")
        for part in parts:
            text_in(part, "part_kind", required=True)
        if message["kind"] == "response":
            places = [place for place, part in enumerate(parts) if part["part_kind"] == "tool-call"]
            return [ChatSegment(message, to_chat(message), call_blocks=places)]
        segments = [
            ChatSegment(part, request_chat(part), block=place, failed=_has_failed(part))
            for place, part in enumerate(parts)
        ]
        # pydantic-ai sends a request's outputs together, and ahead of all but the user's words before the first.
        first = next((place for place, part in enumerate(parts) if is_output(part)), 0)
        start = first if any(part["part_kind"] in USER_KINDS for part in parts[:first]) else 0
        segments[start:] = sorted(segments[start:], key=lambda segment: not is_output(segment.value))
        return segments or [ChatSegment(message, None)]

    def with_calls(self, response: ChatSegment, calls: Sequence[NewCall | None]) -> Any:
        return response.value | {
            "parts": with_calls_at(response.value["parts"], response.call_blocks, calls, "tool_call_id", "tool_name")
        }

    def with_output_id(self, output: ChatSegment, call_id: str) -> Any:
        return output.value | {"tool_call_id": call_id}

    def failed_output(self, response: ChatSegment, call: CallSpec, text: str) -> Json:
        part = {"tool_name": call.name, "content": text, "tool_call_id": call.call_id, "outcome": "failed"}
        return part | _time_of(response.value) | {"part_kind": "tool-return"}

    def as_user_message(self, output: ChatSegment, text: str, message: Json) -> Json:
        files = [item for item in content_items(output.value) if is_file(item)]
        part = {"content": [text, *files] if files else text} | _time_of(output.value) | {"part_kind": "user-prompt"}
        if (metadata := output.value.get("metadata")) is not None:  # no model sees it, there or here
            message = message | {"metadata": (message.get("metadata") or {}) | {"tool_return": metadata}}
        return message | {"parts": [part]}

    def join(self, group: list[Mended], message: Json) -> Any:
        if message["kind"] == "response" and not group[0].made:
            return group[0].value
        parts = [each.value for each in group]
        return message | {"parts": parts} if message["kind"] == "request" else {"parts": parts, "kind": "request"}

    def kept(self, segment: ChatSegment, message: Json) -> Json:
        if message["kind"] == "request":
            message = message | {"parts": [segment.value], "state": "complete"}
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


def _has_failed(part: Json) -> bool:
    return bool(part["part_kind"] == "retry-prompt" or part.get("outcome", "success") != "success")


def _time_of(holder: Json) -> Json:
    return {"timestamp": holder["timestamp"]} if holder.get("timestamp") else {}
