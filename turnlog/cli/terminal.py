"""Text and plain tables for a terminal. No cell is wrapped or cut, so that an id can be copied."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence


def safe(text: object) -> str:
    """Escape what a terminal would obey, so that users' text stays text. Line breaks are escaped too."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def forgive_encoding() -> None:
    """Escape what a terminal that is not UTF-8 cannot show, instead of stopping at it."""
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([safe("-" if cell in (None, "") else cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
