"""OpenAI Responses, where a history is a list of items and one response is several of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from turnlog.domain.entries import Entry, Role
from turnlog.domain.errors import InvalidMessage
from turnlog.formats import parts as p
from turnlog.formats.arguments import as_json_text
from turnlog.formats.base import (
    Answerable,
    Format,
    is_hollow,
    read_id,
    read_role,
    refuse_whole_response,
    require_openai_parts,
)
from turnlog.formats.findings import Finding
from turnlog.formats.limits import FormatLimits
from turnlog.formats.openai_responses import kinds
from turnlog.formats.openai_responses.kinds import is_message
from turnlog.formats.openai_responses.limits import LIMITS
from turnlog.formats.openai_responses.pieces import pieces
from turnlog.formats.openai_responses.rendering import ResponsesRenderer, mistyped
from turnlog.formats.parts import Json
from turnlog.formats.pieces import Piece, set_at

_ROLES: dict[str | None, Role] = {"system": "system", "developer": "system", "user": "user", "assistant": "model"}


class ResponsesFormat(Format):
    name = "openai-responses"
    profiles = ("openai",)
    history_field = "input"
    spans_messages = True
    media_in_outputs = True

    def read(self, message: Any, *, lenient: bool = False) -> list[Entry]:
        if not isinstance(message, dict) or is_message(message):
            role = read_role(message, _ROLES)
            content = message.get("content")
            if "tool_calls" in message:
                raise InvalidMessage("tool_calls belongs to openai-chat; here each call is an item of its own")
            if isinstance(content, list):
                require_openai_parts(content)
            elif not isinstance(content, str) and not (content is None and lenient and is_hollow(message)):
                raise InvalidMessage("content must be text or a list of parts")
            sound = role != "model" and content != [] and len(message) == 2 and not mistyped(message)
            return [Entry(role, message, verbatim=sound)]
        if kind := kinds.call_kind(message):
            return [Entry("model", message, (kinds.read_call(kind, message),))]
        if kind := kinds.output_kind(message):
            call_id = read_id(message, kinds.output_id_field(kind, message), required=not lenient)
            failed = message.get("status") == "failed" or message.get("approve") is False
            return [Entry("output", message, call_id=call_id, content=p.comparable(_payload(message)), is_error=failed)]
        if "type" not in message:
            refuse_whole_response(message)
        if not isinstance(message.get("type") or message.get("id"), str):
            raise InvalidMessage("an item needs a type, or a role and content")
        if lenient and _refers_to_call(message):
            raise InvalidMessage("it refers to a call that OpenAI keeps, which cannot be paired. Put the call here")
        return [Entry("model", message)]  # reasoning, the provider's own tools, and whatever is unknown

    def call_places(self, message: Json) -> list[None]:
        return [None]  # the item is the call

    def output_message(self, call: Answerable, output: Any, is_error: bool) -> Json:
        return kinds.close(call, output, is_error)

    def parts(self, message: Json) -> list[p.Part]:
        if is_message(message):
            return _parts(message.get("content"))
        if kinds.output_kind(message):
            return _parts(_payload(message))
        kind, name = kinds.call_kind(message), p.type_of(message)
        if kind and kind.portable and not kinds.runs_at_provider(message):
            return [p.Use(0, kinds.read_call(kind, message))]
        if name == "reasoning":
            return [p.REASONING]
        is_hosted = name.endswith(("_call", "_output")) or name.startswith(("mcp_", "program"))
        return [p.hosted(name) if is_hosted else p.unknown(name or "item_reference")]

    def unwrapped(self, output: Json) -> tuple[Any, bool] | None:
        is_item = kinds.output_kind(output) is not None and {"call_id", "output"} <= output.keys()
        return (output["output"], output.get("status") == "failed") if is_item else None

    def pieces(self, message: Json) -> Iterator[Piece]:
        return pieces(message)

    def limits(self, profile: str | None) -> FormatLimits:
        return LIMITS[profile]

    def set_aside(self, message: Json, piece: Piece, note: str) -> Json:
        if not piece.path:
            return {"role": "assistant", "content": note}
        if piece.path == ("output",) and piece.kind == "image":
            return message | kinds.screenshot(note)
        if message.get("role") == "assistant" and not isinstance(piece.value, str):
            replaced: Json = set_at(message, piece.path, {"type": "output_text", "text": note, "annotations": []})
            return replaced
        return super().set_aside(message, piece, note)

    def encode(self, part: p.Text | p.Media) -> Json | None:
        if isinstance(part, p.Text):
            return {"type": "input_text", "text": part.text}
        if part.is_image:
            return {"type": "input_image", "image_url": part.as_url, "detail": "auto"}
        if part.media_type != p.PDF:
            return None
        source = {"file_url": part.url} if part.url else {"filename": "document.pdf", "file_data": part.as_url}
        return {"type": "input_file", **source}

    def compose(self, role: Role, parts: Sequence[p.Text | p.Media | p.Use]) -> list[Json]:
        content: Any = p.joined_text(parts)
        if role != "model":
            if len(parts) > 1 or isinstance(parts[0], p.Media):
                content = [self.encode(part) for part in parts if not isinstance(part, p.Use)]
            return [{"role": role, "content": content}]
        items = [{"role": "assistant", "content": content}] if content else []
        for call in (part.call for part in parts if isinstance(part, p.Use)):
            named = {"call_id": call.call_id, "name": call.name}
            if call.kind == "custom":
                items.append({"type": "custom_tool_call", **named, "input": call.arguments})
            else:
                items.append({"type": "function_call", **named, "arguments": as_json_text(call)})
        return items

    def new_renderer(self, profile: str | None, findings: list[Finding] | None) -> ResponsesRenderer:
        return ResponsesRenderer(self, profile, findings)


def _refers_to_call(item: Json) -> bool:
    return item.get("type") in (None, "item_reference") and str(item.get("id")).startswith(("fc_", "ctc_"))


def _payload(item: Json) -> Any:
    """Return what an output item says."""
    if kinds.NOTE in item:
        return item[kinds.NOTE]
    if "approve" in item:
        return {"approve": item["approve"], "reason": item.get("reason")}
    output = p.filled(item, "output").get("output", item.get("tools"))
    if item["type"] == "shell_call_output" and isinstance(output, list) and len(output) == 1:
        result = output[0] if isinstance(output[0], dict) else {}
        if not result.get("stderr") and p.child(result, "outcome").get("exit_code") == 0:
            return result.get("stdout")
        if not result.get("stdout") and p.child(result, "outcome").get("exit_code") == 1 and result.get("stderr"):
            return result["stderr"]
    return output


def _parts(content: Any) -> list[p.Part]:
    if isinstance(content, dict) and p.type_of(content) == "computer_screenshot":
        return [p.linked("image/*", content.get("image_url"))]
    if p.are_typed(content):
        return list(map(_part, content))
    return [] if content is None else [p.Text(p.as_text(content))]


def _part(part: Json) -> p.Part:
    match part["type"]:
        case "input_text" | "output_text" | "text":
            return p.text_part(part.get("text"))
        case "refusal":
            return p.text_part(part.get("refusal"))
        case "input_image":
            return p.linked("image/*", part.get("image_url"))
        case "input_file":
            return p.linked(p.PDF, part.get("file_data") or part.get("file_url"))
    return p.unknown(part["type"])
