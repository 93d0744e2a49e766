"""Gemini generateContent, in the wire's camelCase or the Python SDK's snake_case."""

from __future__ import annotations

from typing import Any, ClassVar

from turnlog.domain.entries import CallSpec, Role
from turnlog.formats import parts as p
from turnlog.formats.arguments import as_object
from turnlog.formats.base import Answerable
from turnlog.formats.blocks.format import BlockFormat, Sort
from turnlog.formats.findings import Finding
from turnlog.formats.gemini import parts
from turnlog.formats.gemini.limits import LIMITS, image_tiles
from turnlog.formats.gemini.rendering import GeminiRenderer, has_reference, named
from turnlog.formats.gemini.spelling import key_of, value_of
from turnlog.formats.json_values import Json, as_text, child, get_at, remove_at, set_at, without
from turnlog.formats.limits import FormatLimits
from turnlog.formats.parts import Part

_SUFFIXES = {".png": "image/png", ".gif": "image/gif", ".webp": "image/webp"}


class GeminiFormat(BlockFormat):
    name = "gemini"
    profiles = ("gemini-3",)
    history_field = "contents"
    field = "parts"
    model_role = "model"
    # Older SDKs gave outputs the role "function" or "tool", and a content without a role is the user's.
    roles: ClassVar[dict[str | None, Role]] = {
        "user": "user",
        "model": "model",
        "system": "system",
        "function": "user",
        "tool": "user",
        None: "user",
    }

    read_call = staticmethod(parts.read_call)
    read_output = staticmethod(parts.read_output)
    block_parts = staticmethod(parts.read_parts)

    def sort(self, block: Json, role: Role) -> Sort:
        if value_of(block, "functionCall") is not None:
            return "call"
        return "output" if value_of(block, "functionResponse") is not None else "text" if "text" in block else "other"

    def image_tokens(self, width: int, height: int) -> int:
        return image_tiles(width, height)

    def limits(self, profile: str | None) -> FormatLimits:
        return LIMITS

    def set_aside(self, message: Json, part: Part, note: str) -> Json:
        if len(part.path) == 2:
            return super().set_aside(message, part, note)
        # The parts of a function response are only files, so the note goes into the response.
        at = part.path[:-2]
        output = remove_at(get_at(message, at), part.path[-2:])
        response = output.get("response")
        response = response if isinstance(response, dict) else {"output": response}
        output = output | {"response": response | {"left_out": note}}
        replaced: Json = set_at(message, at, output if output["parts"] else without(output, ("parts",)))
        return replaced

    def is_blank(self, block: Json) -> bool:
        return block.get("text") == "" and not any(block.values())  # a signature may sit on empty text

    def system_message(self, system: Any) -> Json:
        if isinstance(system, dict) and "parts" in system:
            return system | {"role": "system"}
        parts = system if isinstance(system, list) else [system]
        return {"role": "system", "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}

    def write_call(self, call: CallSpec) -> Json:
        return {"functionCall": named(call) | {"args": as_object(call)}}

    def output_block(self, call: Answerable, output: Any, is_error: bool) -> Json:
        given = output if isinstance(output, list) else [output]
        if (
            len(given) == 1
            and isinstance(given[0], dict)
            and (own := child(given[0], key_of(given[0], "functionResponse")))
        ):
            block = self.output_block(call, own.get("response", {}), is_error)  # a Part that is the whole answer
            return {"functionResponse": without(own, ("id",)) | block["functionResponse"]}
        if any(map(_is_file, given)) and all(_is_file(part) or _is_text(part) for part in given):
            block = self.output_block(call, "\n".join(part["text"] for part in given if _is_text(part)), is_error)
            return {"functionResponse": block["functionResponse"] | {"parts": list(filter(_is_file, given))}}
        if has_reference(output):
            output = as_text(output)
        if not isinstance(output, dict) or (is_error and not output.get("error")):
            output = {"error" if is_error else "output": output}
        return {"functionResponse": named(call) | {"response": output}}

    def encode(self, part: p.Text | p.Media) -> Json | None:
        if isinstance(part, p.Text):
            return {"text": part.text}
        if part.url is None:
            return {"inlineData": {"mimeType": part.media_type, "data": part.data}}
        suffix = "." + part.url.partition("?")[0].rpartition(".")[2].lower()
        stated = part.media_type if part.media_type != "image/*" else _SUFFIXES.get(suffix, "image/jpeg")
        return {"fileData": {"mimeType": stated, "fileUri": part.url}}

    def new_renderer(self, profile: str | None, findings: list[Finding] | None) -> GeminiRenderer:
        return GeminiRenderer(self, profile, findings)


def _is_text(part: Any) -> bool:
    return isinstance(part, dict) and part.keys() == {"text"} and isinstance(part["text"], str)


def _is_file(part: Any) -> bool:
    is_part = isinstance(part, dict) and len(part) == 1
    return is_part and any(isinstance(value_of(part, name), dict) for name in ("inlineData", "fileData"))
