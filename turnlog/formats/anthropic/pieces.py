"""The pieces of an Anthropic message."""

from __future__ import annotations

from collections.abc import Iterator

from turnlog.formats.parts import Json, child, type_of
from turnlog.formats.pieces import JsonPath, Piece, PieceKind, file_piece, located, objects, other, text_piece


def pieces(holder: Json, at: JsonPath = ()) -> Iterator[Piece]:
    if isinstance(content := holder.get("content"), str):
        yield text_piece((*at, "content"), content)
    for path, block in objects((*at, "content"), content):
        name = type_of(block)
        if name == "text":
            yield text_piece(path, block)
        elif name == "tool_use":
            yield located("call", path, block, id="id", name="name", arguments="input")
        elif name == "tool_result":
            yield located("output", path, block, id="tool_use_id", content="content")
            yield from pieces(block, path)
        elif name in ("image", "document"):
            yield _file("image" if name == "image" else "document", path, block)
        elif name in ("thinking", "redacted_thinking"):
            yield Piece("reasoning", path, block)
        elif name.endswith(("_tool_use", "_tool_result")):
            yield located("hosted", path, block, id="id" if name.endswith("use") else "tool_use_id")
        else:
            yield other(path, block)


def _file(kind: PieceKind, path: JsonPath, block: Json) -> Piece:
    source = child(block, "source")
    data = source.get("data") if source.get("type") == "base64" else None
    return file_piece(kind, path, block, ("source", "media_type"), source.get("media_type"), data, source.get("url"))
