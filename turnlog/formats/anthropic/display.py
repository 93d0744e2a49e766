"""An Anthropic message, for people."""

from __future__ import annotations

from collections.abc import Iterator

from turnlog.domain.entries import Entry
from turnlog.formats.anthropic import AnthropicFormat
from turnlog.formats.anthropic.pieces import pieces
from turnlog.formats.display.base import Display, cited, dicts, legible, string
from turnlog.formats.display.files import UNKNOWN_TYPE
from turnlog.formats.display.parts import Citation, FilePart, ShownPart
from turnlog.formats.parts import Json, are_typed, child, passages, type_of, without
from turnlog.formats.pieces import JsonPath, Piece


class AnthropicDisplay(Display):
    format: AnthropicFormat

    def reasoning(self, piece: Piece) -> list[ShownPart]:
        return self.thought(piece.value.get("thinking"))

    def read_output(self, piece: Piece) -> Entry:
        return self.format.read_output(piece.value, lenient=True)

    def citations(self, piece: Piece) -> Iterator[Citation]:
        for source in dicts(piece.value.get("citations") if isinstance(piece.value, dict) else None):
            title = source.get("title") or source.get("document_title")
            yield cited(title, source.get("url") or source.get("source"), source.get("cited_text"))

    def file(self, piece: Piece) -> list[ShownPart]:
        source, title = child(piece.value, "source"), piece.value.get("title")
        if type_of(source) == "text" and isinstance(source.get("data"), str):
            return [self.files.hold_text(source["data"], string(title))]
        if type_of(source) == "content":  # a document that is itself a list of texts and images
            return self.text(title) + self._content(source, (*piece.path, "source"))
        return self.attachment(piece, title, source.get("file_id"))

    def hosted(self, piece: Piece) -> list[ShownPart]:
        block, call_id = piece.value, self.field(piece, "id")
        if type_of(block).endswith("_use"):
            return self.asked(call_id, block.get("name"), block.get("input"), hosted=True)
        content, result = block.get("content"), child(block, "content")
        if type_of(document := child(result, "content")) == "document":  # a fetched page
            (fetched,) = pieces({"content": [document]})
            shown = self.text(without(result, ("content",))) + self.file(
                fetched._replace(path=(*piece.path, "content", "content"))
            )
        elif are_typed(content) and all(part["type"] == "text" for part in content):
            shown = self._content(block, piece.path)
        else:
            shown = self.text(result["text"] if string(result.get("text")) else legible(content))
        failed = block.get("is_error") is True or type_of(result).endswith("_error")
        return [self.answered(call_id, type_of(block).removesuffix("_tool_result"), shown, failed=failed)]

    def other(self, piece: Piece) -> list[ShownPart]:
        block = piece.value
        match type_of(block):
            case "search_result":
                return self.text(passages(block).text)
            case "container_upload":
                return [FilePart(media_type=UNKNOWN_TYPE, reference=string(block.get("file_id")))]
            case "compaction":
                return self.compaction(block.get("content"))
        return self.unknown(block)

    def _content(self, holder: Json, path: JsonPath) -> list[ShownPart]:
        return [part for piece in pieces(holder, path) for part in self.show(piece)]
