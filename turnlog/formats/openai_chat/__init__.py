"""OpenAI Chat Completions, and the servers that copy it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from turnlog.domain.entries import Entry, Role
from turnlog.domain.errors import InvalidMessage
from turnlog.formats import parts as p
from turnlog.formats.arguments import are_cut
from turnlog.formats.base import Answerable, Format, is_hollow, read_id, read_role, readable, require_openai_parts
from turnlog.formats.conversion import Use, joined_text
from turnlog.formats.findings import Finding
from turnlog.formats.json_values import KEPT_FIELD, Json, are_parts, are_typed, as_text, comparable, filled
from turnlog.formats.limits import FormatLimits
from turnlog.formats.openai_chat.calls import lacks_content, read_call, write_call
from turnlog.formats.openai_chat.parts import has_empty_file, read_parts
from turnlog.formats.openai_chat.profiles import DEFAULT, PROFILES
from turnlog.formats.openai_chat.rendering import ChatRenderer
from turnlog.formats.openai_limits import image_tiles

_ROLES: dict[str | None, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "model",
    "tool": "output",
    "function": "user",  # the old form of an output, which has no id to pair by
}
_MAY_BE_NULL = ("assistant", "tool", "function")
_OUTPUT_PARTS: dict[str, tuple[str, ...]] = {"text": ("text",), "image_url": ("image_url",), "file": ("file",)}


class ChatFormat(Format):
    name = "openai-chat"
    profiles = tuple(PROFILES)

    def read(self, message: Any, *, lenient: bool = False) -> list[Entry]:
        role = read_role(message, _ROLES)
        content, bare = message.get("content"), KEPT_FIELD not in message
        if isinstance(content, list):
            bare = bare and not has_empty_file(message, content)
            if role != "output":
                require_openai_parts(content)
        elif content is None:
            if message["role"] not in _MAY_BE_NULL and not (lenient and is_hollow(message)):
                raise InvalidMessage("content must be text or a list of parts")
        elif not isinstance(content, str) and not (lenient and role == "output"):
            raise InvalidMessage("content must be text or a list of parts")
        if role == "output":
            call_id = read_id(message, "tool_call_id", required=not lenient)
            verbatim = bare and (isinstance(content, str) or (bool(content) and are_typed(content)))
            content = comparable(filled(message, "content").get("content"))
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
        content = output if are_parts(output, _OUTPUT_PARTS) else as_text(output)
        return {"role": "tool", "tool_call_id": call.call_id, "content": content}

    def parts(self, message: Json) -> list[p.Part]:
        return read_parts(message, readable(self.read_first, message) if message.get("role") == "tool" else None)

    def unwrapped(self, output: Json) -> tuple[Any, bool] | None:
        is_message = output.get("role") == "tool" and {"tool_call_id", "content"} <= output.keys()
        return (output["content"], False) if is_message else None

    def image_tokens(self, width: int, height: int) -> int:
        return image_tiles(width, height)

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

    def compose(self, role: Role, parts: Sequence[p.Text | p.Media | Use]) -> list[Json]:
        content: Any = joined_text(parts)
        if role == "model":
            calls = [write_call(part.call) for part in parts if isinstance(part, Use)]
            return [{"role": "assistant", "content": content or None} | ({"tool_calls": calls} if calls else {})]
        if len(parts) > 1 or isinstance(parts[0], p.Media):
            content = [self.encode(part) for part in parts if not isinstance(part, Use)]
        return [{"role": role, "content": content}]

    def new_renderer(self, profile: str | None, findings: list[Finding] | None) -> ChatRenderer:
        return ChatRenderer(self, profile, findings)
