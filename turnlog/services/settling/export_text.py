"""Finding idempotency keys in any text. No column has to be understood."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import filetype

from turnlog.domain.errors import InvalidRequest, TooLarge
from turnlog.formats.text_files import decode_text

MOST_BYTES = 16 * 1024 * 1024
MOST_KEYS = 100_000
MOST_LINES = 500_000
KEY_LENGTH = 32
_PIECE = 12  # digits. So many in a row are no coincidence
_EXCERPT = 200  # characters on either side of a key
# A service may give a key back in capitals, or with the dashes of a UUID.
_DIGITS = re.compile(rf"[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}|[0-9a-f]{{{_PIECE},}}", re.I | re.A)
_JOINED_BEFORE = re.compile(r"(?<=\w)|(?<=\w-)")
_JOINED_AFTER = re.compile(r"[-:./#]?\w")
_SEPARATORS = ",;\t|"


class Sighting(NamedTuple):
    key: str
    is_exact: bool  # the whole key, and no part of a longer word
    excerpt: str


def export_text(data: bytes) -> str:
    if len(data) > MOST_BYTES:
        raise TooLarge(f"The export is larger than {MOST_BYTES // 2**20} MiB. Export a shorter time, or fewer columns.")
    if (decoded := decode_text(data)) is None:
        kind = f" but {guess.upper()}" if (guess := filetype.guess_extension(data)) else ", or is damaged"
        raise InvalidRequest(f"The export is not text{kind}. Save it as CSV in UTF-8, or copy its text.")
    return re.sub("[\ud800-\udfff]", "\ufffd", decoded.text.removeprefix("\ufeff"))


def split_lines(text: str) -> list[str]:
    """The last is empty if the text ends with a line break."""
    lines = re.split("\r\n|\r|\n", text, maxsplit=MOST_LINES + 1)
    if len(lines) > MOST_LINES + 1:
        raise TooLarge(f"The export has more than {MOST_LINES:,} lines. Export a shorter time.")
    return lines


def keys_in(text: str) -> list[str]:
    """All that has the shape of a key, in order and once each."""
    runs = (_plain(found[0]) for found in _DIGITS.finditer(text))
    keys = list(dict.fromkeys(digits for digits in runs if len(digits) == KEY_LENGTH))
    if len(keys) > MOST_KEYS:
        raise TooLarge(f"The export holds more than {MOST_KEYS:,} keys. Export a shorter time.")
    return keys


def is_only_keys(line: str) -> bool:
    return not re.search(r"\w", _DIGITS.sub("", line))


def looks_like_a_number(key: str) -> bool:
    """A spreadsheet rounds such a key to something like 1.23457E+31, in which it cannot be found."""
    return bool(re.fullmatch(r"\d+(e\d+)?", key))


def ends_in_mid_line(last: str, earlier: Collection[str], keys: Collection[str]) -> bool:
    """Judge a last line that has no line break, by earlier lines of its kind."""
    tail = re.split("[^0-9a-f]", last[-KEY_LENGTH:].lower())[-1]
    if (len(tail) >= 6 or 0 < len(tail) == len(last)) and any(key.startswith(tail) and key != tail for key in keys):
        return True
    if not earlier or not re.search(r"\w", last) or all(map(is_only_keys, earlier)):
        return False
    has_open_quote = last.count('"') % 2 == 1 and not any(line.count('"') % 2 for line in earlier)
    return has_open_quote or _separators(last) < min(map(_separators, earlier))


class KeyFinder:
    """Finds the `known` keys, and also what is left of the `wanted` ones after they were cut, wrapped or extended."""

    def __init__(self, known: Collection[str], wanted: Collection[str]) -> None:
        self._known = known
        self._by_piece = {key[start : start + _PIECE]: key for key in wanted for start in (0, 10, KEY_LENGTH - _PIECE)}

    def sightings(self, line: str) -> Iterator[Sighting]:
        for found in _DIGITS.finditer(line):
            digits, (start, end) = _plain(found[0]), found.span()
            if digits in self._known:
                is_joined = _JOINED_BEFORE.match(line, start) or _JOINED_AFTER.match(line, end)
                yield Sighting(digits, not is_joined, _excerpt(line, start))
            else:
                pieces = (digits[at : at + _PIECE] for at in range(len(digits) - _PIECE + 1))
                for key in sorted({self._by_piece[piece] for piece in pieces if piece in self._by_piece}):
                    yield Sighting(key, False, _excerpt(line, start))


def _plain(digits: str) -> str:
    return digits.replace("-", "").lower()


def _separators(line: str) -> int:
    return sum(map(re.sub('"[^"]*"', "", line).count, _SEPARATORS))


def _excerpt(line: str, key_at: int) -> str:
    length = 2 * _EXCERPT + KEY_LENGTH
    start = max(0, min(key_at - _EXCERPT, len(line) - length))
    return ("…" if start else "") + line[start : start + length] + ("…" if start + length < len(line) else "")
