"""Gemini generateContent, in the wire's camelCase or the Python SDK's snake_case."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

from turnlog.domain.entries import CallSpec, Entry, Role
from turnlog.domain.errors import InvalidMessage
from turnlog.formats import parts as p
from turnlog.formats.arguments import as_object, read_arguments
from turnlog.formats.base import Answerable, read_id, read_name
from turnlog.formats.blocks.format import BlockFormat, Sort
from turnlog.formats.findings import Finding
from turnlog.formats.gemini.limits import LIMITS
from turnlog.formats.gemini.pieces import pieces
from turnlog.formats.gemini.rendering import GeminiRenderer, has_reference, named
from turnlog.formats.gemini.spelling import HOSTED, SIGNATURE_KEYS, key_of, value_of
from turnlog.formats.limits import FormatLimits
from turnlog.formats.parts import Json
from turnlog.formats.pieces import Piece, get_at, remove_at, set_at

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

    def sort(self, block: Json, role: Role) -> Sort:
        if value_of(block, "functionCall") is not None:
            return "call"
        return "output" if value_of(block, "functionResponse") is not None else "text" if "text" in block else "other"

    def pieces(self, message: Json) -> Iterator[Piece]:
        return pieces(message)

    def limits(self, profile: str | None) -> FormatLimits:
        return LIMITS

    def set_aside(self, message: Json, piece: Piece, note: str) -> Json:
        if len(piece.path) == 2:
            return super().set_aside(message, piece, note)
        # The parts of a function response are only files, so the note goes into the response.
        at = piece.path[:-2]
        output = remove_at(get_at(message, at), piece.path[-2:])
        response = output.get("response")
        response = response if isinstance(response, dict) else {"output": response}
        output = output | {"response": response | {"left_out": note}}
        replaced: Json = set_at(message, at, output if output["parts"] else p.without(output, ("parts",)))
        return replaced

    def is_blank(self, block: Json) -> bool:
        return block.get("text") == "" and not any(block.values())  # a signature may sit on empty text

    def system_message(self, system: Any) -> Json:
        if isinstance(system, dict) and "parts" in system:
            return system | {"role": "system"}
        parts = system if isinstance(system, list) else [system]
        return {"role": "system", "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}

    def read_call(self, block: Json) -> CallSpec:
        call = p.child(block, key_of(block, "functionCall"))
        return CallSpec(read_id(call, "id"), read_name(call), read_arguments(call.get("args")) or "{}")

    def read_output(self, block: Json, lenient: bool) -> Entry:
        output = value_of(block, "functionResponse")
        if not isinstance(output, dict) or not (isinstance(output.get("name"), str) or output.get("id")):
            raise InvalidMessage("a functionResponse needs a name")
        output = p.filled(output, "response")
        content = _payload(output.get("response"))
        return Entry(
            "output",
            None,
            call_id=read_id(output, "id"),
            name=read_id(output, "name"),
            content=[content, output["parts"]] if output.get("parts") else content,
            is_error=bool(p.child(output, "response").get("error")),
        )

    def write_call(self, call: CallSpec) -> Json:
        return {"functionCall": named(call) | {"args": as_object(call)}}

    def output_block(self, call: Answerable, output: Any, is_error: bool) -> Json:
        given = output if isinstance(output, list) else [output]
        if (
            len(given) == 1
            and isinstance(given[0], dict)
            and (own := p.child(given[0], key_of(given[0], "functionResponse")))
        ):
            block = self.output_block(call, own.get("response", {}), is_error)  # a Part that is the whole answer
            return {"functionResponse": p.without(own, ("id",)) | block["functionResponse"]}
        if any(map(_is_file, given)) and all(_is_file(part) or _is_text(part) for part in given):
            block = self.output_block(call, "\n".join(part["text"] for part in given if _is_text(part)), is_error)
            return {"functionResponse": block["functionResponse"] | {"parts": list(filter(_is_file, given))}}
        if has_reference(output):
            output = p.as_text(output)
        if not isinstance(output, dict) or (is_error and not output.get("error")):
            output = {"error" if is_error else "output": output}
        return {"functionResponse": named(call) | {"response": output}}

    def block_parts(self, block: Json, sort: Sort) -> Iterator[p.Part]:
        if sort == "output":
            output = p.filled(value_of(block, "functionResponse"), "response")
            yield p.Text(read_arguments(_payload(output.get("response"))))
            attached = output.get("parts")
            yield from (
                (_part(part) for part in attached if isinstance(part, dict)) if isinstance(attached, list) else ()
            )
        elif block.get("thought"):
            yield p.REASONING
            return
        elif sort != "call" and any(value is not None for value in p.without(block, SIGNATURE_KEYS).values()):
            yield _part(block)
        if value_of(block, "thoughtSignature"):
            yield p.SIGNATURE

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


def _payload(response: Any) -> Any:
    """Unwrap what a response holds under the one key that says whether it failed."""
    wrapped = isinstance(response, dict) and len(response) == 1 and ("output" in response or "error" in response)
    return next(iter(response.values())) if wrapped else response


def _part(block: Json) -> p.Part:
    if block.get("text") is not None:
        return p.text_part(block["text"])
    if blob := p.child(block, key_of(block, "inlineData")):
        return p.inline(value_of(blob, "mimeType"), blob.get("data"))
    if file := p.child(block, key_of(block, "fileData")):
        uri = value_of(file, "fileUri")
        held = not isinstance(uri, str) or "generativelanguage.googleapis.com" in uri
        return p.HELD_FILE if held else p.linked(p.as_text(value_of(file, "mimeType")), uri)
    name = next((name for name in HOSTED if value_of(block, name) is not None), None)
    return p.hosted(name) if name else p.unknown(next(iter(block), ""))
