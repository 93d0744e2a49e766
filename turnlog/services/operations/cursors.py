"""A place in a list or a feed, as text that a client hands back."""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import Any, TypeVar

from turnlog.domain import jsonio
from turnlog.domain.errors import InvalidRequest
from turnlog.domain.limits import printable

T = TypeVar("T")
AFTER_ANY_ID = "\U0010ffff" * 2


def write_cursor(*place: object) -> str:
    return base64.urlsafe_b64encode(jsonio.dumps(place)).decode().rstrip("=")


def read_cursor(cursor: str | None, *start: Any) -> tuple[Any, ...]:
    """Return the place that a cursor holds, which has the types of `start`, or `start` if there is no cursor."""
    if not cursor:
        return start
    try:
        place = tuple(jsonio.loads(base64.urlsafe_b64decode(cursor + "==")))
    except (ValueError, TypeError, RecursionError):
        place = ()
    if [type(part) for part in place] != [type(part) for part in start] or not all(
        part == printable(part) if isinstance(part, str) else 0 <= part < 2**63 for part in place
    ):
        raise InvalidRequest("The cursor is not one that this route gave. Pass it back as it came, or leave it out.")
    return place


def cut_page(rows: list[T], limit: int, place: Callable[[T], tuple[Any, ...]]) -> tuple[list[T], str | None]:
    """Take a page from rows that were read with one to spare, which shows whether another page follows."""
    return rows[:limit], write_cursor(*place(rows[limit - 1])) if len(rows) > limit else None
