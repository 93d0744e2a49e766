"""OpenAI Chat Completions, and the servers that copy it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from turnlog.domain import texts
from turnlog.domain.entries import Entry, Role
from turnlog.domain.errors import InvalidMessage
from turnlog.formats import parts as p
from turnlog.formats.arguments import are_cut
from turnlog.formats.base import Answerable, Format, is_hollow, read_id, read_role, require_openai_parts
from turnlog.formats.findings import Finding
from turnlog.formats.limits import FormatLimits
from turnlog.formats.openai_chat.calls import lacks_content, read_call, write_call
from turnlog.formats.openai_chat.pieces import REASONING_FIELDS, pieces
from turnlog.formats.openai_chat.profiles import DEFAULT, PROFILES
from turnlog.formats.openai_chat.rendering import ChatRenderer
from turnlog.formats.parts import KEPT_FIELD, Json
from turnlog.formats.pieces import Piece

_ROLES: dict[str | None, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "model",
    "tool": "output",
    "function": "user",  # the old form of an output, which has no id to pair by
}
_MAY_BE_NULL = ("assistant", "tool", "function")
_OUTPUT_PARTS: dict[str, tuple[str, ...]] = {"text": ("text",)}


class ChatFormat(Format):
    name = "openai-chat"
    profiles = tuple(PROFILES)

    def read(self, message: Any, *, lenient: bool = False) -> list[Entry]:
        role = read_role(message, _ROLES)
        content, bare = message.get("content"), KEPT_FIELD not in message
        if isinstance(content, list):
            if role != "output":
                require_openai_parts(content)
        elif content is None:
            if message["role"] not in _MAY_BE_NULL and not (lenient and is_hollow(message)):
                raise InvalidMessage("content must be text or a list of parts")
        elif not isinstance(content, str) and not (lenient and role == "output"):
            raise InvalidMessage("content must be text or a list of parts")
        if role == "output":
            call_id = read_id(message, "tool_call_id", required=not lenient)
            verbatim = bare and (isinstance(content, str) or (bool(content) and p.are_typed(content)))
            content = p.comparable(p.filled(message, "content").get("content"))
            name = None if call_id else read_id(message, "tool_name") or None  # Ollama's way, which has no ids
            return [Entry(role, message, verbatim=verbatim, call_id=call_id, name=name, content=content)]
        if role != "model":
            return [Entry(role, message, verbatim=bare and content != [])]
        listed = message.get("tool_calls")
        if listed is None:
            return [Entry(role, message, verbatim=bare and not lacks_content(message))]
        if not isinstance(listed, list):
            raise InvalidMessage("tool_calls must be a list")
        calls = tuple(map(read_call, listed))
        sound = len({call.call_id for call in calls if call.call_id}) == len(calls) > 0 and content != []
        for call, wire in zip(calls, listed, strict=True):
            if not call.name:
                sound = False
            if call.kind == "function" and (wire["function"].get("arguments") is not call.arguments or are_cut(call)):
                sound = False
        return [Entry(role, message, calls, verbatim=bare and sound)]

    def output_message(self, call: Answerable, output: Any, is_error: bool) -> Json:
        content = output if p.are_parts(output, _OUTPUT_PARTS) else p.as_text(output)
        return {"role": "tool", "tool_call_id": call.call_id, "content": content}

    def parts(self, message: Json) -> list[p.Part]:
        parts: list[p.Part] = []
        if any(message.get(field) for field in REASONING_FIELDS):
            parts.append(p.REASONING)
        if message["role"] == "function":  # it goes as user text, and must not pass for the user's words
            parts.append(p.Text(texts.orphan_label(p.as_text(message.get("name") or ""), "")))
        content = (p.filled(message, "content") if message["role"] == "tool" else message).get("content")
        if p.are_typed(content):
            parts += map(_part, content)
        elif content is not None:
            parts.append(p.Text(p.as_text(content)))
        if isinstance(message.get("refusal"), str):
            parts.append(p.Text(message["refusal"]))
        parts += [p.unknown(field) for field in ("audio", "function_call", "images") if message.get(field)]
        for position, wire in enumerate(message.get("tool_calls") or () if message["role"] == "assistant" else ()):
            parts.append(p.Use(position, read_call(wire)))
            if wire.get("extra_content"):
                parts.append(p.SIGNATURE)
        return parts

    def unwrapped(self, output: Json) -> tuple[Any, bool] | None:
        is_message = output.get("role") == "tool" and {"tool_call_id", "content"} <= output.keys()
        return (output["content"], False) if is_message else None

    def pieces(self, message: Json) -> Iterator[Piece]:
        return pieces(message)

    def limits(self, profile: str | None) -> FormatLimits:
        return (PROFILES[profile] if profile else DEFAULT).limits

    def encode(self, part: p.Text | p.Media) -> Json | None:
        if isinstance(part, p.Text):
            return {"type": "text", "text": part.text}
        if part.is_image:
            return {"type": "image_url", "image_url": {"url": part.as_url}}
        if part.media_type == p.PDF and part.data:
            return {"type": "file", "file": {"filename": "document.pdf", "file_data": part.as_url}}
        return None

    def compose(self, role: Role, parts: Sequence[p.Text | p.Media | p.Use]) -> list[Json]:
        content: Any = p.joined_text(parts)
        if role == "model":
            calls = [write_call(part.call) for part in parts if isinstance(part, p.Use)]
            return [{"role": "assistant", "content": content or None} | ({"tool_calls": calls} if calls else {})]
        if len(parts) > 1 or isinstance(parts[0], p.Media):
            content = [self.encode(part) for part in parts if not isinstance(part, p.Use)]
        return [{"role": role, "content": content}]

    def new_renderer(self, profile: str | None, findings: list[Finding] | None) -> ChatRenderer:
        return ChatRenderer(self, profile, findings)


def _part(part: Json) -> p.Part:
    match part["type"]:
        case "text" | "refusal" as field:
            return p.text_part(part.get(field))
        case "image_url":
            return p.linked("image/*", p.child(part, "image_url").get("url", part.get("image_url")))
        case "file":
            return p.linked(p.PDF, p.child(part, "file").get("file_data"))
        case "thinking":
            return p.REASONING
        case "input_audio":
            return p.Lost("media", "Audio")
    return p.unknown(part["type"])
