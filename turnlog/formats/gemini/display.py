"""A Gemini content, for people."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from turnlog.domain.entries import Entry
from turnlog.formats.display.base import Display, legible
from turnlog.formats.display.parts import ShownPart, ToolCallPart
from turnlog.formats.gemini import GeminiFormat
from turnlog.formats.gemini.spelling import SIGNATURE_KEYS, key_of
from turnlog.formats.parts import Json, child, without
from turnlog.formats.pieces import Piece

_CODE = "code_execution"


class GeminiDisplay(Display):
    format: GeminiFormat

    def reasoning(self, piece: Piece) -> list[ShownPart]:
        return self.thought(piece.value["text"])

    def call(self, piece: Piece) -> list[ShownPart]:
        call = self.format.read_call(piece.value)
        return self.asked(call.call_id, call.name, call.arguments)

    def read_output(self, piece: Piece) -> Entry:
        return self.format.read_output(piece.value, lenient=True)

    def output(self, piece: Piece, held: Sequence[Piece]) -> ToolCallPart:
        """A response is the tool's own JSON, and its files stand beside it."""
        entry = self.read_output(piece)
        response = entry.content[0] if _inner(piece.value, "functionResponse").get("parts") else entry.content
        shown = [*self.text(_unwrapped(response)), *(part for inner in held for part in self.show(inner))]
        return self.answered(entry.call_id, entry.name, shown, failed=entry.is_error, hosted=False)

    def file(self, piece: Piece) -> list[ShownPart]:
        file = _inner(piece.value, "inlineData") or _inner(piece.value, "fileData")
        return self.attachment(piece, file.get("displayName") or file.get("display_name"))

    def hosted(self, piece: Piece) -> list[ShownPart]:
        if code := _inner(piece.value, "executableCode"):
            return self.asked(code.get("id"), _CODE, without(code, ("id",)), hosted=True)
        if result := _inner(piece.value, "codeExecutionResult"):
            failed = result.get("outcome") not in (None, "OUTCOME_OK")
            return [self.answered(result.get("id"), _CODE, self.text(result.get("output")), failed=failed)]
        if call := _inner(piece.value, "toolCall"):
            return self.asked(call.get("id"), _tool(call), call.get("args"), hosted=True)
        if response := _inner(piece.value, "toolResponse"):
            return [self.answered(response.get("id"), _tool(response), self.text(legible(response.get("response"))))]
        return self.unknown(piece.value)

    def other(self, piece: Piece) -> list[ShownPart]:
        given = {key: value for key, value in piece.value.items() if value is not None}
        if without(given, (*SIGNATURE_KEYS, "thought")):
            return self.unknown(given)
        return self.thought() if given else []  # a signature alone is the model's reasoning, encrypted


def _inner(part: Json, name: str) -> Json:
    return child(part, key_of(part, name))


def _tool(holder: Json) -> str:
    return str(holder.get("toolType") or holder.get("tool_type") or "").lower()


def _unwrapped(response: Any) -> Any:
    """A response must be an object, so SDKs put a tool's text under a key of their choosing."""
    if isinstance(response, dict) and len(response) == 1:
        ((key, value),) = response.items()
        if key in ("result", "content", "return_value", "response", "text") and isinstance(value, str):
            return value
    return response
