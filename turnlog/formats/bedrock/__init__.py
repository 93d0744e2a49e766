"""Amazon Bedrock Converse."""

from __future__ import annotations

import base64
import re
from collections import Counter
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any, TypeGuard

from turnlog.domain import texts
from turnlog.domain.entries import CallSpec, Entry, Role
from turnlog.domain.errors import InvalidMessage
from turnlog.formats import parts as p
from turnlog.formats.arguments import WRAPPED, as_object, read_arguments
from turnlog.formats.base import Answerable, read_id, read_name
from turnlog.formats.blocks.format import BlockFormat, Sort
from turnlog.formats.blocks.rendering import BlockRenderer
from turnlog.formats.findings import Finding
from turnlog.formats.ids import IdRule
from turnlog.formats.parts import Json
from turnlog.formats.rendering import Draft, RenderedOutput, describe
from turnlog.formats.steps import Slot, Stored

_IDS = IdRule(re.compile("[a-zA-Z0-9_.:-]{1,64}"), unique=True, cleans=True)
_CLAUDE_IDS = _IDS._replace(legal=re.compile("[a-zA-Z0-9_-]{1,64}"))
_TEXT_DOCUMENTS = ("txt", "md", "csv", "html")
_OUTPUT_PARTS = {"text": str, "json": dict, "image": dict, "document": dict, "video": dict, "searchResult": dict}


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
            return map(_part, content) if _are_blocks(content) else [p.Text(read_arguments(content))]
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


class BedrockRenderer(BlockRenderer):
    alternates = True

    def __init__(self, format: BlockFormat, profile: str | None, findings: list[Finding] | None) -> None:
        super().__init__(format, profile, findings, _CLAUDE_IDS if profile == "claude" else _IDS)
        self._documents: Counter[str] = Counter()

    def add_input(self, role: Role, draft: Draft) -> None:
        if draft.made and role == "user":
            draft = draft._replace(message=draft.message | {"content": self._numbered(draft.message["content"])})
        super().add_input(role, draft)

    def keeps_reasoning(self, block: Json, source: Stored, index: int) -> bool:
        reasoning = p.child(block, "reasoningContent")
        signature = reasoning.get("redactedContent", p.child(reasoning, "reasoningText").get("signature"))
        if signature is None and self.profile != "claude":  # many models sign nothing
            if self.profile is None:
                self.warn("unsigned_reasoning", source, index, "The reasoning has no signature, which Claude requires.")
            return True
        return bool(signature)

    def joins_outputs(self, blocks: list[Json], source: Stored) -> bool:
        if self.profile == "llama":
            self.add_filler("model", source, "This model takes nothing beside tool results in one turn.")
            return False
        return super().joins_outputs(blocks, source)

    def before_response(self, has_calls: bool, source: Stored) -> bool:
        if self.tail is None:
            self.add_filler("user", source, "The history begins with the assistant.")
        return False

    def mend_call(self, block: Json, call: CallSpec, slot: Slot, draft: Draft, index: int) -> Json:
        use = block["toolUse"]
        if not isinstance(use.get("input"), dict):
            self.found(
                "invalid_arguments", draft.source, index, f"The input of {describe(call)} is no object.", WRAPPED
            )
            use = use | {"input": as_object(call)}
        call = self.admit(slot, self.with_legal_name(call, draft, index), draft, index)
        return block | {"toolUse": use | {"toolUseId": call.call_id, "name": call.name}}

    def mend_output(self, block: Json, result: RenderedOutput) -> Json:
        source, mended = result.draft.source, block["toolResult"] | {"toolUseId": result.call.call_id}
        mended = self.with_content(mended, "content", source)
        content = mended.get("content")
        if not _are_blocks(content):
            self.found("invalid_output", source, None, "The content is not a list of blocks.", "Made it a text block.")
            mended["content"] = [{"text": read_arguments(content)}]
        elif any(not isinstance(part.get("json", {}), dict) for part in content):
            self.found("invalid_output", source, None, "A json block is not an object.", "Made it a text block.")
            mended["content"] = [
                part if isinstance(part.get("json", {}), dict) else {"text": p.as_text(part["json"])}
                for part in content
            ]
        elif result.draft.made and source.format != self.format.name:
            mended["content"] = self._numbered(content)
        if mended.get("status") == "error" and all(map(self.is_blank, mended["content"])):
            self.found("empty_block", source, None, "An error result has no content.", "Added a text that says so.")
            mended["content"] = [{"text": texts.EMPTY_ERROR}]
        if self.profile == "llama" and "status" in mended:
            self.found("refused_field", source, None, "This model refuses a result's status.", "Removed the field.")
            if mended.pop("status") == "error" and not result.draft.made:
                self.omit(
                    "error_flag", source, "This model cannot be told that an output is an error. Its text is kept."
                )
        return block | {"toolResult": mended}

    def system_value(self, messages: list[Json]) -> Any:
        return [block for message in messages for block in message["content"]]

    def _numbered(self, blocks: list[Json]) -> list[Json]:
        """Bedrock refuses two documents of one name, and a PDF that came without one is named by its content."""
        numbered = []
        for block in blocks:
            if document := block.get("document"):
                self._documents[name := document["name"]] += 1
                if self._documents[name] > 1:
                    block = {"document": document | {"name": f"{name} ({self._documents[name]})"}}
            numbered.append(block)
        return numbered


def for_boto3(value: Any) -> Any:
    """Copy a Bedrock transcript's `messages` or `system`, with bytes where the wire has base64, as boto3 wants."""
    if isinstance(value, list):
        return [for_boto3(item) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {}
    for key, inner in value.items():
        if key in ("bytes", "redactedContent") and isinstance(inner, str):
            copy[key] = base64.b64decode(inner)
        else:
            copy[key] = inner if key in ("input", "json") else for_boto3(inner)  # those two are the tool's own JSON
    return copy


def _are_blocks(content: Any) -> TypeGuard[list[Json]]:
    """Tell blocks from a tool's own list of records. Even a block of an unknown kind has just the one key."""
    return isinstance(content, list) and all(
        isinstance(part, dict) and (len(part) < 2 or not part.keys().isdisjoint(_OUTPUT_PARTS)) for part in content
    )


def _is_output_part(part: Any) -> bool:
    return (
        isinstance(part, dict) and len(part) == 1 and any(isinstance(part.get(k), t) for k, t in _OUTPUT_PARTS.items())
    )


def _part(block: Json) -> p.Part:
    name = next(iter(block), "")
    inner = p.child(block, name)
    if "text" in block:
        return p.text_part(block["text"])
    if name == "json":
        return p.Text(p.as_text(block["json"]))
    if name == "citationsContent" and _are_blocks(inner.get("content")):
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
