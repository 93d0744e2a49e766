"""An OpenAI Responses item, for people."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from turnlog.domain.entries import Entry
from turnlog.formats.display.base import Display, cited, dicts, legible, string
from turnlog.formats.display.parts import Citation, ShownPart
from turnlog.formats.openai_responses import kinds
from turnlog.formats.parts import Json, child, type_of, without
from turnlog.formats.pieces import Piece

_RESULTS = ("output", "outputs", "result", "results", "tools", "error")
_ABOUT_AN_ITEM = ("type", "id", "call_id", "status", "execution", "container_id", "created_by")


class ResponsesDisplay(Display):
    def reasoning(self, piece: Piece) -> list[ShownPart]:
        texts = [part.get("text") for field in ("summary", "content") for part in dicts(piece.value.get(field))]
        return self.thought(*dict.fromkeys(map(string, texts)))

    def call(self, piece: Piece) -> list[ShownPart]:
        (call,) = self.format.read(self.message, lenient=True)[0].calls
        return self.asked(call.call_id, call.name, call.arguments)

    def read_output(self, piece: Piece) -> Entry:
        return self.format.read(self.message, lenient=True)[0]

    def show(self, piece: Piece, held: Sequence[Piece] = ()) -> list[ShownPart]:
        # An output that turnlog wrote for a computer call has a blank screenshot, which only fills a required field.
        return super().show(piece, () if kinds.NOTE in self.message else held)

    def citations(self, piece: Piece) -> Iterator[Citation]:
        for note in dicts(piece.value.get("annotations") if isinstance(piece.value, dict) else None):
            yield cited(note.get("title") or note.get("filename") or note.get("file_id"), note.get("url"))

    def file(self, piece: Piece) -> list[ShownPart]:
        if audio := child(piece.value, "input_audio"):
            piece = piece._replace(data=string(audio.get("data")), media_type=f"audio/{audio.get('format', '*')}")
        return self.attachment(piece, piece.value.get("filename"), piece.value.get("file_id"))

    def hosted(self, piece: Piece) -> list[ShownPart]:
        item, kind = piece.value, type_of(piece.value)
        call_id, name = item.get("call_id") or item.get("id"), kind.removesuffix("_output").removesuffix("_call")
        if kind == "compaction":
            return self.compaction(None)
        if kind.endswith("_output"):
            return [self.answered(item.get("call_id"), name, self._result(item))]
        if not kind.endswith("_call") and kind != "program":
            return self.unknown(item)
        given = legible(without(item, (*_ABOUT_AN_ITEM, *_RESULTS)))
        arguments, name = given.get("arguments", given.get("action", given)), string(item.get("name")) or name
        if kind in ("tool_search_call", "program"):  # the output is an item of its own
            return self.asked(item.get("call_id"), name, arguments, hosted=True)
        failed = item.get("status") == "failed" or bool(item.get("error"))
        answer = self.answered(call_id, name, self._result(item), failed=failed)
        return [*self.asked(call_id, name, arguments, hosted=True), answer]

    def other(self, piece: Piece) -> list[ShownPart]:
        return self.text(piece.value.get("refusal")) if type_of(piece.value) == "refusal" else self.unknown(piece.value)

    def _result(self, item: Json) -> list[ShownPart]:
        if type_of(item) == "image_generation_call" and (image := string(item.get("result"))):
            return [self.files.hold(image, f"image/{string(item.get('output_format')) or 'png'}")]
        return [part for field in _RESULTS for part in self.text(legible(item.get(field)) or None)]
