"""A Bedrock message, for people."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from turnlog.domain.entries import Entry
from turnlog.formats.bedrock import BedrockFormat
from turnlog.formats.bedrock.pieces import pieces
from turnlog.formats.display.base import Display, cited, dicts, string
from turnlog.formats.display.files import type_by_name
from turnlog.formats.display.parts import Citation, ShownPart
from turnlog.formats.parts import Json, as_text, child, passages
from turnlog.formats.pieces import Piece

_OFFICE = "application/vnd.openxmlformats-officedocument"
_TYPES = {  # the formats that Python's table of suffixes lacks
    "docx": f"{_OFFICE}.wordprocessingml.document",
    "xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    "md": "text/markdown",
    "mkv": "video/x-matroska",
    "three_gp": "video/3gpp",
}


class BedrockDisplay(Display):
    format: BedrockFormat

    def reasoning(self, piece: Piece) -> list[ShownPart]:
        return self.thought(child(child(piece.value, "reasoningContent"), "reasoningText").get("text"))

    def read_output(self, piece: Piece) -> Entry:
        return self.format.read_output(piece.value, lenient=True)

    def file(self, piece: Piece) -> list[ShownPart]:
        file = piece.value[piece.kind]
        source, name, suffix = child(file, "source"), string(file.get("name")), string(file.get("format")) or ""
        if text := string(source.get("text")) or _joined(source.get("content"), "\n"):
            return [self.files.hold_text(text, name)]
        known = type_by_name(suffix) if piece.kind == "document" else None
        stated = suffix if "/" in suffix else _TYPES.get(suffix) or known or (suffix and piece.media_type)
        return self.attachment(piece._replace(media_type=stated), name)

    def hosted(self, piece: Piece) -> list[ShownPart]:
        if use := child(piece.value, "toolUse"):
            return self.asked(use.get("toolUseId"), use.get("name"), use.get("input"), hosted=True)
        held = list(pieces(piece.value["toolResult"], (*piece.path, "toolResult")))
        return [replace(self.output(piece, held), hosted=True)]

    def other(self, piece: Piece) -> list[ShownPart]:
        block = piece.value
        if "cachePoint" in block:
            return []
        if "json" in block:
            return self.text(as_text(block["json"]))
        if result := child(block, "searchResult"):
            return self.text(passages(result).text)
        if answer := child(block, "citationsContent"):
            return self.text(_joined(answer.get("content"), ""), _citations(answer))
        guarded = child(block, "guardContent")
        if text := string(child(guarded, "text").get("text")):
            return self.text(text)
        if child(guarded, "image"):
            return self.file(next(pieces({"content": [{"image": guarded["image"]}]})))
        return self.unknown(block)


def _citations(answer: Json) -> Iterator[Citation]:
    for source in dicts(answer.get("citations")):
        url = child(child(source, "location"), "web").get("url") or source.get("source")
        yield cited(source.get("title"), url, _joined(source.get("sourceContent"), "\n"))


def _joined(blocks: object, separator: str) -> str:
    return separator.join(string(block.get("text")) or "" for block in dicts(blocks))
