"""Amazon Bedrock Converse."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import Any

from turnlog.domain.entries import CallSpec, Entry, Role
from turnlog.domain.errors import InvalidMessage
from turnlog.formats import parts as p
from turnlog.formats.arguments import as_object, read_arguments
from turnlog.formats.base import Answerable, read_id, read_name
from turnlog.formats.bedrock.limits import LIMITS
from turnlog.formats.bedrock.pieces import OUTPUT_PARTS, are_blocks, pieces
from turnlog.formats.bedrock.rendering import BedrockRenderer
from turnlog.formats.blocks.format import BlockFormat, Sort
from turnlog.formats.findings import Finding
from turnlog.formats.limits import FormatLimits
from turnlog.formats.parts import Json
from turnlog.formats.pieces import JsonPath, Piece

_TEXT_DOCUMENTS = ("txt", "md", "csv", "html")


class BedrockFormat(BlockFormat):
    name = "bedrock"
    profiles = ("claude", "llama")
    media_in_outputs = True

    def sort(self, block: Json, role: Role) -> Sort:
        if "type" in block:
            raise InvalidMessage("a content block has no type here; it is an object such as {'text': ...}")
        if "toolUse" in block:
            return "hosted_call" if p.child(block, "toolUse").get("type") == "server_tool_use" else "call"
        if "toolResult" in block:
            return "hosted_output" if role == "model" else "output"
        return "reasoning" if "reasoningContent" in block else "text" if "text" in block else "other"

    def unwrapped(self, output: Json) -> tuple[Any, bool] | None:
        result = p.child(output, "toolResult") if len(output) == 1 else output
        if not {"toolUseId", "content"} <= result.keys() <= {"toolUseId", "content", "status"}:
            return None
        return result["content"], result.get("status") == "error"

    def pieces(self, message: Json) -> Iterator[Piece]:
        return pieces(message)

    def limits(self, profile: str | None) -> FormatLimits:
        return LIMITS

    def cache_marks(self, message: Json) -> list[JsonPath]:
        blocks = self.blocks(message)
        marks: list[JsonPath] = [("content", index) for index, block in enumerate(blocks) if "cachePoint" in block]
        return marks if len(marks) < len(blocks) else []  # no message may be left empty

    def mend_system(self, system: Any) -> tuple[Any, list[Finding]]:
        if not isinstance(system, str):
            return super().mend_system(system)
        blocks, findings = super().mend_system([{"text": system}])
        detail = "The system text is not a list of blocks."
        return blocks, [Finding("refused_field", "error", 0, None, detail, "Made it a text block."), *findings]

    def read_call(self, block: Json) -> CallSpec:
        use = p.child(block, "toolUse")
        return CallSpec(read_id(use, "toolUseId"), read_name(use), read_arguments(use.get("input")))

    def read_output(self, block: Json, lenient: bool) -> Entry:
        if not isinstance(result := block["toolResult"], dict):
            raise InvalidMessage("toolResult must be a JSON object")
        call_id = read_id(result, "toolUseId", required=not lenient)
        content = p.comparable(p.filled(result, "content").get("content"))
        return Entry("output", None, call_id=call_id, content=content, is_error=result.get("status") == "error")

    def write_call(self, call: CallSpec) -> Json:
        return {"toolUse": {"toolUseId": call.call_id, "name": call.name, "input": as_object(call)}}

    def output_block(self, call: Answerable, output: Any, is_error: bool) -> Json:
        if not (output and isinstance(output, list) and all(map(_is_output_part, output))):
            output = [{"json": output} if isinstance(output, dict) else {"text": p.as_text(output)}]
        return {
            "toolResult": {"toolUseId": call.call_id, "content": output} | ({"status": "error"} if is_error else {})
        }

    def block_parts(self, block: Json, sort: Sort) -> Iterable[p.Part]:
        if sort == "output":
            content = p.filled(block["toolResult"], "content").get("content")
            return map(_part, content) if are_blocks(content) else [p.Text(read_arguments(content))]
        if sort in ("hosted_call", "hosted_output"):
            return [p.hosted(next(iter(block)))]
        return [] if sort == "call" or "cachePoint" in block else [p.REASONING if sort == "reasoning" else _part(block)]

    def encode(self, part: p.Text | p.Media) -> Json | None:
        if isinstance(part, p.Text):
            return {"text": part.text}
        if part.data is not None and part.media_type in p.IMAGE_TYPES:
            return {"image": {"format": part.media_type.removeprefix("image/"), "source": {"bytes": part.data}}}
        if part.data is not None and part.media_type == p.PDF:
            digest = blake2b(part.data.encode(errors="replace"), digest_size=6).hexdigest()
            return {"document": {"format": "pdf", "name": f"document {digest}", "source": {"bytes": part.data}}}
        return None

    def new_renderer(self, profile: str | None, findings: list[Finding] | None) -> BedrockRenderer:
        return BedrockRenderer(self, profile, findings)


def for_boto3(value: Any) -> Any:
    """Copy a Bedrock transcript's `messages` or `system`, with bytes where the wire has base64, as boto3 wants."""
    if isinstance(value, list):
        return [for_boto3(item) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {}
    for key, inner in value.items():
        if key in ("bytes", "redactedContent") and isinstance(inner, str):
            copy[key] = _as_bytes(inner)
        else:
            copy[key] = inner if key in ("input", "json") else for_boto3(inner)  # those two are the tool's own JSON
    return copy


def _as_bytes(blob: str) -> bytes:
    try:
        return base64.b64decode(blob, validate=True)
    except ValueError:  # it was appended as the plain text that boto3 takes too
        return blob.encode()


def _is_output_part(part: Any) -> bool:
    return (
        isinstance(part, dict) and len(part) == 1 and any(isinstance(part.get(k), t) for k, t in OUTPUT_PARTS.items())
    )


def _part(block: Json) -> p.Part:
    name = next(iter(block), "")
    inner = p.child(block, name)
    if "text" in block:
        return p.text_part(block["text"])
    if name == "json":
        return p.Text(p.as_text(block["json"]))
    if name == "citationsContent" and are_blocks(inner.get("content")):
        return p.Text(p.joined_text(map(_part, inner["content"])))
    if name == "guardContent" and "text" in inner:
        return p.text_part(p.child(inner, "text").get("text"))
    if name == "searchResult":
        return p.passages(inner)
    if name in ("image", "document", "video", "audio"):
        family = name if name != "document" else "text" if inner.get("format") in _TEXT_DOCUMENTS else "application"
        source = p.child(inner, "source")
        return _part(source) if "text" in source else p.inline(f"{family}/{inner.get('format')}", source.get("bytes"))
    return p.unknown(name)
