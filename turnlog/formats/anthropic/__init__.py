"""Anthropic Messages."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from turnlog.domain import texts
from turnlog.domain.entries import CallSpec, Entry, Role
from turnlog.domain.errors import InvalidMessage
from turnlog.formats import parts as p
from turnlog.formats.arguments import WRAPPED, as_object, read_arguments
from turnlog.formats.base import Answerable, is_hollow, read_id, read_name
from turnlog.formats.blocks.format import BlockFormat, Sort
from turnlog.formats.blocks.rendering import BlockRenderer, Kept
from turnlog.formats.findings import Finding
from turnlog.formats.ids import IdRule
from turnlog.formats.parts import Json
from turnlog.formats.rendering import Draft, RenderedOutput, describe
from turnlog.formats.steps import Slot, Stored

_IDS = IdRule(re.compile("[a-zA-Z0-9_-]{1,200}"), unique=True, cleans=True)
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

    def read_call(self, block: Json) -> CallSpec:
        toolset = block.get("toolset_name")
        echo = toolset if isinstance(toolset, str) else None
        return CallSpec(read_id(block, "id"), read_name(block), read_arguments(block.get("input")), echo=echo)

    def read_output(self, block: Json, lenient: bool) -> Entry:
        failed = block.get("is_error") is True or block.get("status") == "failed"
        return Entry(
            "output", None, call_id=read_id(block, "tool_use_id", required=not lenient),
            content=p.comparable(p.filled(block, "content").get("content")), is_error=failed,
            interim=block.get("status") == "running" and not failed,
        )  # fmt: skip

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
        return AnthropicRenderer(self, profile, findings, _IDS)


class AnthropicRenderer(BlockRenderer):
    _last_signed: tuple[Stored, int] | None = None

    def keeps_reasoning(self, block: Json, source: Stored, index: int) -> bool:
        if signed := bool(block.get("signature") or block.get("data")):
            self._last_signed = (source, index)
        return signed

    def finish(self) -> list[Json]:
        if self._last_signed is not None:
            source, index = self._last_signed
            if any(found.severity == "error" and found.index < source.version for found in self.findings or ()):
                detail = "The repair changes what stands before signed reasoning, which the newest models may refuse."
                self.warn("stranded_reasoning", source, index, detail)
        return super().finish()

    def add_model(self, draft: Draft, kept: list[Kept]) -> None:
        if draft.message.get("type") == "message":
            detail = "The message is a whole response, with fields that a request may not hold."
            self.found("refused_field", draft.source, None, detail, "Kept its role and content.")
            draft = draft._replace(message={"role": "assistant", "content": draft.message["content"]})
        super().add_model(draft, kept)

    def mend_call(self, block: Json, call: CallSpec, slot: Slot, draft: Draft, index: int) -> Json:
        if not isinstance(block.get("input"), dict):
            self.found(
                "invalid_arguments", draft.source, index, f"The input of {describe(call)} is no object.", WRAPPED
            )
            block = block | {"input": as_object(call)}
        if p.as_text(p.child(block, "caller").get("tool_id")) in self.given_up:
            block = p.without(block, ("caller",))  # the code that made the call is gone
        if not call.name:
            call = self.with_legal_name(call, draft, index)
            block = block | {"name": call.name}
        call = self.admit(slot, call, draft, index)
        return block if block.get("id") == call.call_id else block | {"id": call.call_id}

    def mend_output(self, block: Json, result: RenderedOutput) -> Json:
        source, call = result.draft.source, result.call
        if block.get("tool_use_id") != call.call_id:
            block = block | {"tool_use_id": call.call_id}
        if call.echo is not None and block.get("toolset_name") != call.echo:
            self.found("invalid_output", source, None, "The result lacks its call's toolset_name.", "Added it.")
            block = block | {"toolset_name": call.echo}
        if "is_error" in block and block.get("status") is not None:
            extra = "status" if block["is_error"] is True else "is_error"
            self.found("invalid_output", source, None, "The result has status and is_error.", f"Removed {extra}.")
            block = p.without(block, (extra,))
        block = self.with_content(block, "content", source)
        content = block.get("content")
        if p.are_typed(content):
            if len(kept := [part for part in content if part["type"] != "text" or not self.is_blank(part)]) < len(
                content
            ):
                self.found("empty_block", source, None, "A text block in the result is blank.", "Removed it.")
                block = block | {"content": kept}
        elif content is not None and not isinstance(content, str):
            self.found("invalid_output", source, None, "The content is neither text nor blocks.", "Made it text.")
            block = block | {"content": p.as_text(content)}
        failed = block.get("is_error") is True or block.get("status") == "failed"
        if failed and not (content.strip() if isinstance(content := block.get("content"), str) else content):
            self.found("empty_block", source, None, "An error result has no content.", "Added a text that says so.")
            block = block | {"content": texts.EMPTY_ERROR}
        if block.get("status") == "running":
            self.background[result.slot.key] = call
        return block

    def system_value(self, messages: list[Json]) -> Any:
        blocks = [block for message in messages for block in self.format.blocks(message)]
        native = len(messages) == 1 and isinstance(messages[0]["content"], str)
        return messages[0]["content"] if native else blocks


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
