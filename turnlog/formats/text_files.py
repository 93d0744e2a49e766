"""Reading a file as text, and changing the text in one that a message holds in base64, such as a CSV attachment."""

from __future__ import annotations

import base64
import codecs
import re
from collections.abc import Callable
from typing import NamedTuple

_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")
_MARKED = ((codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be"))


def decode_base64(digits: str) -> bytes:
    """Read either alphabet, with or without padding and line breaks. Raises `ValueError`."""
    bare = "".join(digits.split()).rstrip("=").replace("-", "+").replace("_", "/")
    return base64.b64decode(bare + "=" * (-len(bare) % 4), validate=True)


class Decoded(NamedTuple):
    text: str  # a byte that is not UTF-8 is kept as a lone surrogate
    encoding: str


def decode_text(data: bytes) -> Decoded | None:
    """Return None if the file is no text. A PDF counts its own bytes, so it is no text even where it reads like one."""
    encoding = next((name for mark, name in _MARKED if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding, "surrogateescape")
    except ValueError:
        return None
    return None if text.startswith("%PDF") or _CONTROL.search(text) else Decoded(text, encoding)


def change_text_file(digits: str, change: Callable[[str], str]) -> str | None:
    """Return the file after the change, in base64, or None if it is no text. Bytes that are not UTF-8 are kept.

    Its stated type is not asked, since browsers and apps call a CSV many things.
    """
    try:
        decoded = decode_text(decode_base64(digits))
    except ValueError:
        return None
    if decoded is None:
        return None
    text, encoding = decoded
    if (after := change(text)) == text:
        return digits
    try:
        return base64.b64encode(after.encode(encoding, "surrogateescape")).decode()
    except UnicodeEncodeError:  # JSON's escape for half a character has been written out
        return base64.b64encode(after.encode(encoding, "backslashreplace")).decode()
