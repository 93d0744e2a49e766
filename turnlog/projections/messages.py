"""Which events are messages for people, and what their ids are."""

from __future__ import annotations

import re
from collections.abc import Iterable

from turnlog.domain import events as ev
from turnlog.formats import get_format

_ID = re.compile("msg_([1-9][0-9]{0,14})")


def message_id(version: int) -> str:
    """Name the message that begins at a version. So a fork and an export keep the ids, and no row need hold them."""
    return f"msg_{version}"


def message_version(id: str) -> int | None:
    match = _ID.fullmatch(id)
    return int(match[1]) if match else None


def begins_message(event: ev.DomainEvent | None) -> bool:
    """People see a response as one message, also where its format stores it as several."""
    return isinstance(event, ev.MessageAppended) and not (event.continues and get_format(event.format).spans_messages)


def message_ids(events: Iterable[ev.DomainEvent]) -> list[str]:
    return [message_id(event.originator_version) for event in events if begins_message(event)]
