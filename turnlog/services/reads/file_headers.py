"""How a message's file is served. Anyone may have written one, so a browser must never run it."""

from __future__ import annotations

import re
from urllib.parse import quote

from turnlog.domain.limits import printable
from turnlog.formats.display.files import UNKNOWN_TYPE
from turnlog.projections.messages.results import FileContent

_PICTURE = re.compile("image/(png|jpeg|gif|webp|avif)")  # not SVG, which holds scripts
_PLAYED = re.compile("(audio|video)/[a-z0-9.-]{1,40}")
_SAVED = ("application/pdf", "text/plain", "text/csv", "text/markdown")
_LONGEST_NAME = 200


def is_picture(media_type: str) -> bool:
    return bool(_PICTURE.fullmatch(media_type.lower()))


def file_headers(file: FileContent) -> dict[str, str]:
    """Pictures, sound and video are shown in place. All else is a download, and keeps only a harmless type."""
    stated = file.media_type.lower()
    shown = is_picture(stated) or _PLAYED.fullmatch(stated)
    name = quote(printable(file.name or "")[:_LONGEST_NAME], safe="")
    return {
        "content-type": stated if shown or stated in _SAVED else UNKNOWN_TYPE,
        "content-disposition": ("inline" if shown else "attachment") + (f"; filename*=UTF-8''{name}" if name else ""),
        "content-security-policy": "default-src 'none'; sandbox",
        "x-content-type-options": "nosniff",
        "cache-control": "no-store",  # a copy in a cache would outlive an erasure
    }
