"""Files inside messages, which are stored once in a conversation and apart from its events.

An attachment is a long JSON string, or the end of a data URL, that is exactly the standard base64 of a file. In the
stored JSON a mark stands in its place. A mark is set between NUL bytes, which JSON never holds unescaped.
"""

from __future__ import annotations

import binascii
import re
from collections.abc import Mapping
from hashlib import blake2b
from typing import NamedTuple

import filetype

SMALLEST = 8192  # characters of base64
_CANDIDATE = re.compile(rb'([",])(?:(?<=")|(?<=;base64,))([A-Za-z0-9+/]{%d,}+={0,2})(?=")' % SMALLEST)
_BLOCK = SMALLEST // 2
_BASE64_BLOCK = re.compile(rb"[A-Za-z0-9+/]{%d}" % _BLOCK)
_MARK = re.compile(rb"\0([0-9a-f]{32}):([0-9]+)\0")
_REFERENCE = re.compile(r"turnlog-attachment:([0-9a-f]{32}):([0-9]{1,15})\Z")


class AttachmentRef(NamedTuple):
    digest: str
    size: int  # of the file, in bytes


def take_out(json: bytes, files: dict[str, bytes]) -> bytes:
    """Move the attachments of some JSON into `files`, by digest, and return the rest."""

    def mark(found: re.Match[bytes]) -> bytes:
        before, text = found.groups()
        if len(text) % 4 or not (before == b"," or filetype.guess(_decode(text[:SMALLEST]))):
            return found[0]
        if _encode(file := _decode(text)) != text:
            return found[0]
        files[digest := blake2b(file, digest_size=16).hexdigest()] = file
        return b"%b\0%b:%d\0" % (before, digest.encode(), len(file))

    # A scan stops all other threads. Every attachment fills one of these blocks, so most texts need none.
    if len(json) < SMALLEST or not any(_BASE64_BLOCK.match(json, start) for start in range(0, len(json), _BLOCK)):
        return json
    return _CANDIDATE.sub(mark, json)


def marks_in(stored: bytes | None) -> list[AttachmentRef]:
    if stored is None or 0 not in stored:
        return []
    return [AttachmentRef(digest.decode(), int(size)) for digest, size in _MARK.findall(stored)]


def put_back(stored: bytes, files: Mapping[str, bytes]) -> bytes:
    """Undo `take_out`. An attachment that is not in `files` becomes a short reference, which `referred_to` reads."""

    def unmark(found: re.Match[bytes]) -> bytes:
        file = files.get(found[1].decode())
        return b"turnlog-attachment:%b:%b" % found.groups() if file is None else _encode(file)

    return _MARK.sub(unmark, stored) if 0 in stored else stored


def referred_to(text: str) -> AttachmentRef | None:
    """Read the reference at the end of a string, in a message that was read without its attachments."""
    found = _REFERENCE.search(text[-80:])
    return AttachmentRef(found[1], int(found[2])) if found else None


def _decode(text: bytes) -> bytes:
    return binascii.a2b_base64(text)


def _encode(file: bytes) -> bytes:
    return binascii.b2a_base64(file, newline=False)
