"""Amazon Bedrock Converse."""

from __future__ import annotations

import base64
from hashlib import blake2b
from typing import Any

from turnlog.domain.entries import CallSpec, Role
from turnlog.domain.errors import InvalidMessage
from turnlog.formats import parts as p
from turnlog.formats.anthropic.limits import image_patches
from turnlog.formats.arguments import as_object
from turnlog.formats.base import Answerable
from turnlog.formats.bedrock import parts
from turnlog.formats.bedrock.limits import LIMITS
from turnlog.formats.bedrock.parts import OUTPUT_PARTS
from turnlog.formats.bedrock.rendering import BedrockRenderer
from turnlog.formats.blocks.format import BlockFormat, Sort
from turnlog.formats.findings import Finding
from turnlog.formats.json_values import Json, JsonPath, as_text, child
from turnlog.formats.limits import FormatLimits


class BedrockFormat(BlockFormat):
    name = "bedrock"
    profiles = ("claude", "llama")
    media_in_outputs = True

    read_call = staticmethod(parts.read_call)
    read_output = staticmethod(parts.read_output)
    block_parts = staticmethod(parts.read_parts)

    def sort(self, block: Json, role: Role) -> Sort:
        if "type" in block:
            raise InvalidMessage("a content block has no type here; it is an object such as {'text': ...}")
        if "toolUse" in block:
            return "hosted_call" if child(block, "toolUse").get("type") == "server_tool_use" else "call"
        if "toolResult" in block:
            return "hosted_output" if role == "model" else "output"
        return "reasoning" if "reasoningContent" in block else "text" if "text" in block else "other"

    def unwrapped(self, output: Json) -> tuple[Any, bool] | None:
        result = child(output, "toolResult") if len(output) == 1 else output
        if not {"toolUseId", "content"} <= result.keys() <= {"toolUseId", "content", "status"}:
            return None
        return result["content"], result.get("status") == "error"

    def image_tokens(self, width: int, height: int) -> int:
        return image_patches(width, height)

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

    def write_call(self, call: CallSpec) -> Json:
        return {"toolUse": {"toolUseId": call.call_id, "name": call.name, "input": as_object(call)}}

    def output_block(self, call: Answerable, output: Any, is_error: bool) -> Json:
        if not (output and isinstance(output, list) and all(map(_is_output_part, output))):
            output = [{"json": output} if isinstance(output, dict) else {"text": as_text(output)}]
        return {
            "toolResult": {"toolUseId": call.call_id, "content": output} | ({"status": "error"} if is_error else {})
        }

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
