"""The pieces of an OpenAI Chat message."""

from __future__ import annotations

from collections.abc import Iterator

from turnlog.formats.parts import Json, child, type_of
from turnlog.formats.pieces import JsonPath, Piece, PieceKind, file_piece, located, objects, other, text_piece

REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
_LINKS: dict[str, PieceKind] = {
    "image_url": "image",
    "audio_url": "audio",
    "video_url": "video",
    "document_url": "document",
    "file_url": "document",
}


def pieces(message: Json) -> Iterator[Piece]:
    for field in REASONING_FIELDS:
        if message.get(field):
            yield Piece("reasoning", (field,), message[field])
    if message.get("role") == "tool":
        yield located("output", (), message, id="tool_call_id", content="content")
    if isinstance(content := message.get("content"), str):
        yield text_piece(("content",), content)
    for path, part in objects(("content",), content):
        yield _piece(path, part)
    for path, wire in objects(("tool_calls",), message.get("tool_calls")):
        kind, arguments = ("custom", "input") if wire.get("type") == "custom" else ("function", "arguments")
        fields = {"id": (*path, "id"), "name": (*path, kind, "name"), "arguments": (*path, kind, arguments)}
        yield Piece("call", path, wire, fields)


def _piece(path: JsonPath, part: Json) -> Piece:
    name = type_of(part)
    inner = child(part, name)
    if name in _LINKS:  # some servers take the bare URL in place of an object
        label, url = ((name, "url"), inner.get("url")) if inner else ((name,), part.get(name))
        return file_piece(_LINKS[name], path, part, label, None, None, url)
    if name == "file":
        return file_piece("document", path, part, (name, "file_data"), None, None, inner.get("file_data"))
    if name == "input_audio":
        return file_piece("audio", path, part, (name, "format"), f"audio/{inner.get('format')}", inner.get("data"))
    if name == "thinking":
        return Piece("reasoning", path, part)
    return text_piece(path, part) if name == "text" else other(path, part)
