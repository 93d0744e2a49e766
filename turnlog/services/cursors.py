"""A place in a list or a feed, as text that a client hands back."""

from __future__ import annotations

import base64
from typing import Any

from turnlog.domain import jsonio
from turnlog.domain.errors import InvalidRequest
from turnlog.domain.limits import printable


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
