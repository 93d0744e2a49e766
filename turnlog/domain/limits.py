"""What one request may hold, and what an id may look like."""

from __future__ import annotations

import re
from dataclasses import dataclass

from turnlog.domain.errors import ConfigurationError, InvalidRequest, LimitExceeded, TooLarge, quoted

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# orjson writes 254 levels, a few of which are ours. PostgreSQL's index rows hold about 2,700 bytes.
MOST_DEPTH = 240
_MOST_ID_BYTES = 800


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """Bounds on one request. What passes them is refused before anything is written."""

    max_bytes: int = 32 * 1024 * 1024
    max_depth: int = 128
    max_messages: int = 1000
    max_id_length: int = 200

    def __post_init__(self) -> None:
        if min(self.max_bytes, self.max_depth, self.max_messages, self.max_id_length) < 1:
            raise ConfigurationError("Each limit must be at least 1.")
        if self.max_depth > MOST_DEPTH:
            raise ConfigurationError(f"max_depth can be {MOST_DEPTH} at most.")

    def check_id(self, what: str, value: object) -> None:
        value = check_printable(what, value)
        if len(value) > self.max_id_length:
            raise LimitExceeded(f"The {what} has {len(value)} characters. The limit is {self.max_id_length}.")
        if len(value) > _MOST_ID_BYTES // 4 and len(value.encode()) > _MOST_ID_BYTES:
            raise LimitExceeded(f"The {what} is longer than {_MOST_ID_BYTES} bytes, which no setting allows.")

    def check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise TooLarge(f"The request is larger than the limit of {self.max_bytes} bytes. Send less at a time.")


def check_printable(what: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise InvalidRequest(f"The {what} must be text that is not empty, not {quoted(value)}.")
    if not value.isprintable() and _UNPRINTABLE.search(value):
        raise InvalidRequest(f"The {what} {quoted(value)} holds a control character. Use printable text.")
    return value


def printable(text: str) -> str:
    """Replace what no id may hold, so that the text fits any column, log line or terminal."""
    return text if text.isprintable() else _UNPRINTABLE.sub("\ufffd", text)
