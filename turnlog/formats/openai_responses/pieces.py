"""The pieces of an OpenAI Responses item. Any item but a message is itself a piece."""

from __future__ import annotations

from collections.abc import Iterator

from turnlog.formats.openai_responses import kinds
from turnlog.formats.parts import Json, type_of
from turnlog.formats.pieces import JsonPath, Piece, file_piece, located, objects, other, text_piece


def pieces(item: Json) -> Iterator[Piece]:
    if kinds.is_message(item):
        yield from _held(item, "content")
    elif kind := kinds.call_kind(item):
        named = {"name": "name", "arguments": kind.arguments} if kind.name in ("function", "custom") else {}
        yield located("call", (), item, (), id=kinds.call_id_field(kind), **{k: v for k, v in named.items() if v})
    elif kind := kinds.output_kind(item):
        yield located("output", (), item, id=kinds.output_id_field(kind, item), content="output")
        yield from _held(item, "output")
    else:
        yield Piece("reasoning" if type_of(item) == "reasoning" else "hosted", (), item)


def _held(item: Json, field: str) -> Iterator[Piece]:
    if isinstance(content := item.get(field), str):
        yield text_piece((field,), content)
    elif isinstance(content, dict) and type_of(content) == "computer_screenshot":
        yield _piece((field,), content)
    for path, part in objects((field,), content):
        if "type" in part:  # a shell's results have none, and no note can stand among them
            yield _piece(path, part)


def _piece(path: JsonPath, part: Json) -> Piece:
    match type_of(part):
        case "input_text" | "output_text" | "text":
            return text_piece(path, part)
        case "input_image" | "computer_screenshot":
            return file_piece("image", path, part, ("image_url",), None, None, part.get("image_url"))
        case "input_file":
            url = part.get("file_data") or part.get("file_url")
            return file_piece("document", path, part, ("file_data",), None, None, url)
        case "input_audio":
            return file_piece("audio", path, part, ("audio_url",), None, None, part.get("audio_url"))
    return other(path, part)
