"""The rules of Bedrock Converse and its profiles."""

from __future__ import annotations

import re
from typing import Any

from turnlog.domain import texts
from turnlog.domain.entries import CallSpec, Role
from turnlog.domain.errors import quoted
from turnlog.formats import notes
from turnlog.formats.arguments import WRAPPED, as_object, read_arguments
from turnlog.formats.bedrock.limits import DOCUMENT_NAME_LENGTH
from turnlog.formats.bedrock.parts import are_blocks
from turnlog.formats.blocks.format import BlockFormat
from turnlog.formats.blocks.rendering import BlockRenderer
from turnlog.formats.findings import Finding
from turnlog.formats.ids import IdRule
from turnlog.formats.json_values import Json, as_text, child
from turnlog.formats.rendering import Draft, RenderedOutput, describe
from turnlog.formats.steps import Slot, Stored

_IDS = IdRule(re.compile("[a-zA-Z0-9_.:-]{1,64}"), unique=True, cleans=True)
_CLAUDE_IDS = _IDS._replace(legal=re.compile("[a-zA-Z0-9_-]{1,64}"))
_NOT_IN_DOCUMENT_NAMES = re.compile(r"[^\w\s()\[\]-]")


class BedrockRenderer(BlockRenderer):
    alternates = True

    def __init__(self, format: BlockFormat, profile: str | None, findings: list[Finding] | None) -> None:
        super().__init__(format, profile, findings, _CLAUDE_IDS if profile == "claude" else _IDS)
        self._documents: dict[str, int] = {}  # by name, how many had it

    def refuses_final_answer(self) -> bool:
        return self.profile == "claude"

    def add_input(self, role: Role, draft: Draft) -> None:
        blocks = self.format.blocks(draft.message)
        if role == "user" and any("document" in block for block in blocks):
            blocks = self._named(blocks, draft.source)
            if all("text" not in block or self.is_blank(block) for block in blocks):
                detail = "A document needs a text in its message."
                self.found("invalid_media", draft.source, None, detail, "Added a labelled one.")
                blocks.append({"text": notes.DOCUMENT_ONLY})
            if blocks != draft.message["content"]:
                draft = draft._replace(message=draft.message | {"content": blocks})
        super().add_input(role, draft)

    def keeps_reasoning(self, block: Json, source: Stored, index: int) -> bool:
        reasoning = child(block, "reasoningContent")
        signature = reasoning.get("redactedContent", child(reasoning, "reasoningText").get("signature"))
        if signature is None and self.profile != "claude":  # many models sign nothing
            if self.profile is None:
                self.warn("unsigned_reasoning", source, index, "The reasoning has no signature, which Claude requires.")
            return True
        return bool(signature)

    def joins_outputs(self, blocks: list[Json], draft: Draft) -> bool:
        if self.profile == "llama":
            self.add_filler("model", draft.source, "This model takes nothing beside tool results in one turn.")
            return False
        return super().joins_outputs(blocks, draft)

    def before_response(self, has_calls: bool, source: Stored) -> bool:
        if self.tail is None and self.profile != "claude":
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
        if not are_blocks(content):
            self.found("invalid_output", source, None, "The content is not a list of blocks.", "Made it a text block.")
            mended["content"] = [{"text": read_arguments(content)}]
        elif any(not isinstance(part.get("json", {}), dict) for part in content):
            self.found("invalid_output", source, None, "A json block is not an object.", "Made it a text block.")
            mended["content"] = [
                part if isinstance(part.get("json", {}), dict) else {"text": as_text(part["json"])} for part in content
            ]
        failed = mended.get("status") == "error"
        said = [part for part in mended["content"] if not self.is_blank(part)]
        if not said:
            self.found("empty_block", source, None, "The result has no content.", "Added a text that says so.")
            mended["content"] = [{"text": texts.EMPTY_ERROR if failed else notes.NO_OUTPUT}]
        elif any("document" in part for part in said):
            mended["content"] = self._named(mended["content"], source)
        if self.profile == "llama" and failed:
            self.found("refused_field", source, None, "This model refuses a result's status.", "Removed the field.")
            del mended["status"]
            if not result.draft.made:
                detail = "This model cannot be told that an output is an error. Its text is kept."
                self.omit("error_flag", source, detail)
        elif self.profile == "llama" and "status" in mended:
            self.warn("refused_field", source, None, "Older models refuse a result's status.")
        return block | {"toolResult": mended}

    def system_value(self, messages: list[Json]) -> Any:
        return [block for message in messages for block in message["content"]]

    def _named(self, blocks: list[Json], source: Stored) -> list[Json]:
        """Give each document a name that Bedrock takes, and that no earlier one has."""
        named = []
        for block in blocks:
            if document := child(block, "document"):
                given = document.get("name")
                name = stem = legal_document_name(given)
                while name in self._documents:
                    self._documents[stem] += 1
                    name = f"{stem[: DOCUMENT_NAME_LENGTH - 10].rstrip()} ({self._documents[stem]})"
                self._documents[name] = 1
                if name != given:
                    detail = f"The document's name {quoted(given)} is {'refused' if stem != given else 'taken'}."
                    self.found("illegal_name", source, None, detail, f"Renamed it {quoted(name)}.")
                    block = block | {"document": document | {"name": name}}
            named.append(block)
        return named


def legal_document_name(name: object) -> str:
    legal = _NOT_IN_DOCUMENT_NAMES.sub("-", name) if isinstance(name, str) else ""
    return re.sub(r"\s{2,}", " ", legal)[:DOCUMENT_NAME_LENGTH] or "document"
