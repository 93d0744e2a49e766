"""Inside turnlog a time is a whole number of microseconds since 1970, on the database's clock."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def micros(seconds: float) -> int:
    return round(seconds * SECOND)


def to_datetime(time: int) -> datetime:
    return _EPOCH + _MICROSECOND * time


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND
