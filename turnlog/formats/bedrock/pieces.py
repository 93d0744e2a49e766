"""The pieces of a Bedrock message."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeGuard

from turnlog.formats.parts import Json, child
from turnlog.formats.pieces import FILES, JsonPath, Piece, PieceKind, file_piece, located, objects, other, text_piece

OUTPUT_PARTS = {"text": str, "json": dict, "image": dict, "document": dict, "video": dict, "searchResult": dict}


def pieces(holder: Json, at: JsonPath = ()) -> Iterator[Piece]:
    for path, block in objects((*at, "content"), holder.get("content")):
        if "text" in block:
            yield text_piece(path, block)
        elif use := child(block, "toolUse"):
            kind: PieceKind = "hosted" if use.get("type") == "server_tool_use" else "call"
            yield located(kind, path, block, ("toolUse",), id="toolUseId", name="name", arguments="input")
        elif (result := child(block, "toolResult")) and holder.get("role") == "assistant":
            yield located("hosted", path, block, ("toolResult",), id="toolUseId")
        elif result:
            yield located("output", path, block, ("toolResult",), id="toolUseId", content="content")
            yield from pieces(result, (*path, "toolResult"))
        elif "reasoningContent" in block:
            yield Piece("reasoning", path, block)
        elif file := next((name for name in FILES if child(block, name)), None):
            yield _file(file, path, block)
        else:
            yield other(path, block)


def _file(kind: PieceKind, path: JsonPath, block: Json) -> Piece:
    source = child(block[kind], "source")
    media_type = f"{'application' if kind == 'document' else kind}/{block[kind].get('format')}"
    url = child(source, "s3Location").get("uri")
    return file_piece(kind, path, block, (kind, "format"), media_type, source.get("bytes"), url)


def are_blocks(content: Any) -> TypeGuard[list[Json]]:
    """Tell blocks from a tool's own list of records. Even a block of an unknown kind has just the one key."""
    return isinstance(content, list) and all(
        isinstance(part, dict) and (len(part) < 2 or not part.keys().isdisjoint(OUTPUT_PARTS)) for part in content
    )
