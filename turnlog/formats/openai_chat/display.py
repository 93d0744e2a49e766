"""An OpenAI Chat message, for people."""

from __future__ import annotations

from collections.abc import Iterator

from turnlog.domain.entries import Entry
from turnlog.formats.display.base import Display, cited, dicts, string
from turnlog.formats.display.parts import Citation, ReasoningPart, ShownPart
from turnlog.formats.openai_chat.pieces import pieces
from turnlog.formats.parts import child, type_of
from turnlog.formats.pieces import FILES, Piece


class ChatDisplay(Display):
    def parts(self) -> list[ShownPart]:
        message, parts = self.message, _without_repeated_reasoning(super().parts())
        if message.get("role") == "function":  # the old form of an output
            return [self.answered(None, message.get("name"), parts, hosted=False)]
        parts += self.text(string(message.get("refusal")))
        for image in pieces({"content": message.get("images")}):
            parts += self.file(image) if image.kind in FILES else self.unknown(image.value)
        if audio := child(message, "audio"):
            parts += self.text(string(audio.get("transcript")))
            parts += self.attachment(Piece("audio", (), audio, data=string(audio.get("data"))), None, audio.get("id"))
        if call := child(message, "function_call"):  # the old form of a call
            parts += self.asked(None, call.get("name"), call.get("arguments"))
        return parts

    def reasoning(self, piece: Piece) -> list[ShownPart]:
        value = piece.value.get("thinking", piece.value.get("text")) if isinstance(piece.value, dict) else piece.value
        return self.thought(value, *(item.get("text") or item.get("summary") for item in dicts(value)))

    def read_output(self, piece: Piece) -> Entry:
        return self.format.read(self.message, lenient=True)[0]

    def citations(self, piece: Piece) -> Iterator[Citation]:
        for note in dicts(self.message.get("annotations") if piece.path[1:] in ((), (0,)) else None):
            if source := child(note, "url_citation"):
                yield cited(source.get("title"), source.get("url"), source.get("content"))

    def file(self, piece: Piece) -> list[ShownPart]:
        file = child(piece.value, type_of(piece.value))
        return self.attachment(piece, file.get("filename") or piece.value.get("document_name"), file.get("file_id"))

    def other(self, piece: Piece) -> list[ShownPart]:
        return self.text(piece.value.get("refusal")) if type_of(piece.value) == "refusal" else self.unknown(piece.value)


def _without_repeated_reasoning(parts: list[ShownPart]) -> list[ShownPart]:
    """Some servers send the same reasoning in two fields, in one of them as fragments or encrypted."""
    kept: list[ShownPart] = []
    seen: set[str] = set()
    for part in parts:
        if isinstance(part, ReasoningPart):
            letters = "".join(part.text.split())
            if letters in seen:
                continue
            seen |= {letters, ""}
        kept.append(part)
    return kept
