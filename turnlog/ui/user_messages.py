"""Turning what a user typed and attached into a message. It is built here, so a browser cannot choose its role."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import Any, Final, NamedTuple

import filetype

from turnlog.domain import jsonio
from turnlog.domain.errors import InvalidRequest
from turnlog.formats.parts import DATA_URL, IMAGE_TYPES, PDF
from turnlog.formats.text_files import decode_base64, decode_text
from turnlog.ui.watching import Watcher

# Every format is rendered from it, and it alone keeps a text file's name apart from its text.
FORMAT: Final = "anthropic"
_TAKEN = "Send a PNG, JPEG, GIF or WebP picture, a PDF, or text in UTF-8."


class Upload(NamedTuple):
    field: str  # where the request has it
    url: str
    media_type: str
    name: str | None


class Typed(NamedTuple):
    """A user's message in a request."""

    id: str
    field: str
    parts: Sequence[str | Upload]


async def write_message(watcher: Watcher, typed: Sequence[Typed]) -> dict[str, Any]:
    blocks = []
    for part in (part for message in typed for part in message.parts):
        if isinstance(part, Upload):
            blocks.append(await _file_block(watcher, part))
        elif part.strip():
            blocks.append({"type": "text", "text": part})
    if not blocks:
        raise InvalidRequest(f"{typed[-1].field}: the message has no text and no file.")
    return {"role": "user", "content": blocks}


async def _file_block(watcher: Watcher, upload: Upload) -> dict[str, Any]:
    if upload.url.startswith(watcher.files_path):  # an edit keeps the files of the message that it replaces
        kind, source = _source(upload, await watcher.chat.file(upload.url.removeprefix(watcher.files_path)))
    elif header := DATA_URL.match(upload.url):
        try:
            data = decode_base64(upload.url[header.end() :])
        except ValueError:
            raise InvalidRequest(f"{upload.field}: the file is not valid base64.") from None
        kind, source = _source(upload, data)
    elif not upload.url.startswith(("http://", "https://")):
        raise InvalidRequest(f"{upload.field}: a file must be given in base64, or by an http or https URL.")
    elif upload.media_type in (*IMAGE_TYPES, "image/*", PDF):
        kind, source = "document" if upload.media_type == PDF else "image", {"type": "url", "url": upload.url}
    else:
        raise InvalidRequest(f"{upload.field}: only a picture or a PDF can be given by its URL. Send the file itself.")
    return {"type": kind, "source": source} | ({"title": upload.name} if upload.name and kind == "document" else {})


def _source(upload: Upload, data: bytes) -> tuple[str, dict[str, str]]:
    """The bytes say what a file is, since a browser goes by its name."""
    if not data:
        raise InvalidRequest(f"{upload.field}: the file is empty.")
    if (media_type := filetype.guess_mime(data)) in (*IMAGE_TYPES, PDF):
        source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()}
        return "document" if media_type == PDF else "image", source
    if (decoded := decode_text(data)) is None or jsonio.without_surrogates(decoded.text) != decoded.text:
        raise InvalidRequest(f"{upload.field}: this kind of file cannot be read. {_TAKEN}")
    return "document", {"type": "text", "media_type": "text/plain", "data": decoded.text.removeprefix("\ufeff")}
