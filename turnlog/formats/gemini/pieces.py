"""The pieces of a Gemini content."""

from __future__ import annotations

from collections.abc import Iterator

from turnlog.formats.gemini.spelling import HOSTED, key_of, signature_key, value_of
from turnlog.formats.parts import Json, as_text, child
from turnlog.formats.pieces import FILES, JsonPath, Piece, PieceKind, file_piece, located, objects, other, text_piece


def pieces(holder: Json, at: JsonPath = ()) -> Iterator[Piece]:
    for path, part in objects((*at, "parts"), holder.get("parts")):
        if part.get("text") is not None:
            yield Piece("reasoning", path, part) if part.get("thought") else text_piece(path, part)
        elif child(part, key := key_of(part, "functionCall")):
            call = located("call", path, part, (key,), id="id", name="name", arguments="args")
            yield call._replace(fields={**call.fields, "signature": (*path, signature_key(part))})
        elif response := child(part, key := key_of(part, "functionResponse")):
            yield located("output", path, part, (key,), id="id", name="name", content="response")
            yield from pieces(response, (*path, key))
        elif child(part, key := key_of(part, "inlineData")) or child(part, key := key_of(part, "fileData")):
            yield _file(path, part, key)
        elif any(value_of(part, name) is not None for name in HOSTED):
            yield Piece("hosted", path, part)
        else:
            yield other(path, part)


def _file(path: JsonPath, part: Json, key: str) -> Piece:
    file = part[key]
    media_type = as_text(value_of(file, "mimeType") or "")
    kind: PieceKind = next((name for name in FILES if media_type.startswith(name)), "document")
    label = (key, key_of(file, "mimeType"))
    return file_piece(kind, path, part, label, media_type, file.get("data"), value_of(file, "fileUri"))
