"""Where each piece of a message is, so that one rule can find and change it in every format.

`parts` says what a message means, for converting it. A piece points into the message's own JSON, for editing it.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from turnlog.formats.parts import Json

JsonPath = tuple[str | int, ...]
PieceKind = Literal[
    "message", "text", "image", "document", "audio", "video", "reasoning", "call", "output", "hosted", "other"
]
FILES: tuple[PieceKind, ...] = ("image", "document", "audio", "video")
_DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,")


class Piece(NamedTuple):
    kind: PieceKind
    path: JsonPath
    value: Any  # a block, a whole item, or a text that is all of a message's content
    # Where it keeps what it has of these: "text", "id", "name", "arguments", "content", "label" and "signature".
    fields: Mapping[str, JsonPath] = MappingProxyType({})

    # Of a file. One that the provider holds has neither data nor a URL.
    media_type: str = ""  # as it is stated
    data: str | None = None  # base64
    url: str | None = None

    @property
    def name(self) -> str:
        """What a note or a finding calls it."""
        return {"hosted": "step of a hosted tool", "other": "part"}.get(self.kind, self.kind)


def located(kind: PieceKind, path: JsonPath, value: Any, inner: JsonPath = (), **fields: str) -> Piece:
    """Make a piece whose named fields are keys of the object at `inner`."""
    return Piece(kind, path, value, {name: (*path, *inner, key) for name, key in fields.items()})


def text_piece(path: JsonPath, value: str | Json) -> Piece:
    if isinstance(value, str):
        return Piece("text", path, value, {"text": path})
    return (
        Piece("text", path, value, {"text": (*path, "text")})
        if isinstance(value.get("text"), str)
        else other(path, value)
    )


def other(path: JsonPath, value: Json) -> Piece:
    return Piece("other", path, value)


def file_piece(
    kind: PieceKind, path: JsonPath, block: Json, label: JsonPath, media_type: object, data: object, url: object = None
) -> Piece:
    """Make a file's piece. `label` leads from the block to where its type is stated, which may be a data URL."""
    if isinstance(data, bytes):
        data = base64.b64encode(data).decode()
    if isinstance(url, str) and (match := _DATA_URL.match(url)):
        media_type, data, url = match[1], url[match.end() :], None
    return Piece(
        kind,
        path,
        block,
        {"label": (*path, *label)},
        media_type if isinstance(media_type, str) else "",
        data if isinstance(data, str) else None,
        url if isinstance(url, str) else None,
    )


def objects(path: JsonPath, values: Any) -> Iterator[tuple[JsonPath, Json]]:
    """Yield each object of a list, with its path. Whatever else stands there has no pieces."""
    if isinstance(values, list):
        for index, value in enumerate(values):
            if isinstance(value, dict):
                yield (*path, index), value


def get_at(value: Any, path: JsonPath) -> Any:
    """Return what is at a path, or None."""
    for key in path:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, int) and key < len(value):
            value = value[key]
        else:
            return None
    return value


def set_at(value: Any, path: JsonPath, new: Any) -> Any:
    """Return a copy with `new` at a path. It shares all else with the original."""
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = set_at(value[path[0]], path[1:], new) if path[1:] else new
    return copy


def remove_at(value: Any, path: JsonPath) -> Any:
    holder = get_at(value, path[:-1]).copy()
    del holder[path[-1]]
    return set_at(value, path[:-1], holder)


def relabelled(message: Json, piece: Piece, media_type: str) -> Json:
    """State a file's type anew, in the way that it was stated: in a data URL, as a bare format, or as a media type."""
    path = piece.fields["label"]
    if str(get_at(message, path)).startswith("data:"):
        media_type = f"data:{media_type};base64,{piece.data}"
    elif path[-1] == "format":
        media_type = media_type.partition("/")[2]
    labelled: Json = set_at(message, path, media_type)
    return labelled
