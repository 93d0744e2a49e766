"""Anthropic Messages."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from turnlog.domain.entries import CallSpec, Entry, Role
from turnlog.domain.errors import InvalidMessage
from turnlog.formats import parts as p
from turnlog.formats.anthropic.limits import LIMITS
from turnlog.formats.anthropic.pieces import pieces
from turnlog.formats.anthropic.rendering import AnthropicRenderer
from turnlog.formats.arguments import as_object, read_arguments
from turnlog.formats.base import Answerable, is_hollow, read_id, read_name
from turnlog.formats.blocks.format import BlockFormat, Sort
from turnlog.formats.findings import Finding
from turnlog.formats.limits import FormatLimits
from turnlog.formats.parts import Json
from turnlog.formats.pieces import JsonPath, Piece, objects
from turnlog.formats.steps import Slot

_WITHDRAWN = ("thinking", "redacted_thinking", "connector_text", "tool_use")
_SORTS: dict[str, Sort] = {
    "text": "text",
    "tool_use": "call",
    "tool_result": "output",
    "thinking": "reasoning",
    "redacted_thinking": "reasoning",
    "server_tool_use": "hosted_call",
    "mcp_tool_use": "hosted_call",
}
_OUTPUT_PARTS: dict[str, tuple[str, ...]] = {
    "text": ("text",),
    "image": ("source",),
    "document": ("source",),
    "search_result": ("source",),
    "tool_reference": ("tool_name",),
    "browser_state": ("tabs",),
}


class AnthropicFormat(BlockFormat):
    name = "anthropic"
    media_in_outputs = True

    def blocks(self, message: Json) -> list[Json]:
        content = message.get("content")
        if content is None and is_hollow(message):
            return []
        if not isinstance(content, str | list):
            raise InvalidMessage("content must be text or a list of blocks")
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    def sort(self, block: Json, role: Role) -> Sort:
        name = p.type_of(block)
        if not name:
            raise InvalidMessage("each content block needs a type")
        return _SORTS.get(name) or ("hosted_output" if name.endswith("_tool_result") else "other")

    def declined(self, blocks: list[Json]) -> Collection[int]:
        """A `fallback` block marks where a model declined and another took over. Only its text and results stay."""
        seams = [index for index, block in enumerate(blocks) if block.get("type") == "fallback"]
        if not seams:
            return ()
        answered = [block.get("tool_use_id") for block in blocks]
        return {
            index
            for index, block in enumerate(blocks[: seams[-1]])
            if block["type"] in _WITHDRAWN
            or (self.sort(block, "model") == "hosted_call" and block.get("id") not in answered)
        }

    def standing_calls(self, message: Json, issued: Sequence[Slot]) -> Sequence[Slot]:
        # Release 1 issued the declined calls too. They are the first of their message.
        if not self.declined(self.blocks(message)):
            return issued
        return issued[len(issued) - len(self.call_places(message)) :]

    def call_at(self, message: Json, position: int, call_id: str) -> CallSpec:
        if not self.declined(blocks := self.blocks(message)):
            return super().call_at(message, position, call_id)
        calls = [self.read_call(block) for block in blocks if self.sort(block, "model") in ("call", "hosted_call")]
        return next(call for call in reversed(calls) if call.call_id == call_id)

    def unwrapped(self, output: Json) -> tuple[Any, bool] | None:
        if output.get("type") != "tool_result" or "tool_use_id" not in output:
            return None
        return output.get("content", ""), self.read_output(output, lenient=True).is_error

    def pieces(self, message: Json) -> Iterator[Piece]:
        return pieces(message)

    def limits(self, profile: str | None) -> FormatLimits:
        return LIMITS

    def cache_marks(self, message: Json) -> list[JsonPath]:
        marks: list[JsonPath] = []
        for path, block in objects(("content",), message.get("content")):
            if type(content := block.get("content")) is list:
                marks += [
                    (*at, "cache_control")
                    for at, part in objects((*path, "content"), content)
                    if part.get("cache_control")
                ]
            if block.get("cache_control"):
                marks.append((*path, "cache_control"))
        return marks

    def read_call(self, block: Json) -> CallSpec:
        toolset = block.get("toolset_name")
        echo = toolset if isinstance(toolset, str) else None
        return CallSpec(read_id(block, "id"), read_name(block), read_arguments(block.get("input")), echo=echo)

    def read_output(self, block: Json, lenient: bool) -> Entry:
        failed = block.get("is_error") is True or block.get("status") == "failed"
        return Entry(
            "output",
            None,
            call_id=read_id(block, "tool_use_id", required=not lenient),
            content=p.comparable(p.filled(block, "content").get("content")),
            is_error=failed,
            interim=block.get("status") == "running" and not failed,
        )

    def write_call(self, call: CallSpec) -> Json:
        return {"type": "tool_use", "id": call.call_id, "name": call.name, "input": as_object(call)}

    def output_block(self, call: Answerable, output: Any, is_error: bool) -> Json:
        content = output if p.are_parts(output, _OUTPUT_PARTS) else p.as_text(output)
        block = {"type": "tool_result", "tool_use_id": call.call_id, "content": content}
        return block | ({"is_error": True} if is_error else {}) | ({"toolset_name": call.echo} if call.echo else {})

    def block_parts(self, block: Json, sort: Sort) -> Iterable[p.Part]:
        if sort == "output":
            content = p.filled(block, "content").get("content")
            return map(_part, content) if p.are_typed(content) else [p.Text(read_arguments(content))]
        if sort in ("hosted_call", "hosted_output"):
            return [p.hosted(block["type"])]
        return [] if sort == "call" else [p.REASONING if sort == "reasoning" else _part(block)]

    def encode(self, part: p.Text | p.Media) -> Json | None:
        if isinstance(part, p.Text):
            return {"type": "text", "text": part.text}
        if not part.is_image and part.media_type != p.PDF:
            return None
        inline = {"type": "base64", "media_type": part.media_type, "data": part.data}
        source = {"type": "url", "url": part.url} if part.url else inline
        return {"type": "image" if part.is_image else "document", "source": source}

    def new_renderer(self, profile: str | None, findings: list[Finding] | None) -> AnthropicRenderer:
        return AnthropicRenderer(self, profile, findings)


def _part(block: Json) -> p.Part:
    if block["type"] == "text":
        return p.text_part(block.get("text"))
    if block["type"] == "search_result":
        return p.passages(block)
    if block["type"] not in ("image", "document"):
        return p.unknown(block["type"])
    source = p.child(block, "source")
    match source.get("type"):
        case "base64":
            return p.inline(source.get("media_type"), source.get("data"))
        case "url":
            return p.linked("image/*" if block["type"] == "image" else p.PDF, source.get("url"))
        case "text":
            return p.text_part(source.get("data"))
        case "content":
            content = source.get("content")
            mixed = p.are_typed(content) and any(part["type"] != "text" for part in content)
            return p.Lost("media", "A document of text and images") if mixed else p.passages(source)
    return p.HELD_FILE
