"""Text for a terminal."""

from __future__ import annotations

import sys


def safe(text: object) -> str:
    """Escape what a terminal would obey, so that users' text stays text. Line breaks are escaped too."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def forgive_encoding() -> None:
    """Escape what a terminal that is not UTF-8 cannot show, instead of stopping at it."""
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
