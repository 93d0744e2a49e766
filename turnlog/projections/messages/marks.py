"""Which events are messages for people, what their ids are, and which of them were marked later.

A message has no row of its own, so an append writes nothing here.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Literal

from turnlog.domain import events as ev
from turnlog.domain.state import State
from turnlog.domain.texts import RECOVERY_NOTE
from turnlog.formats import get_format
from turnlog.projections.base import Projection, Row, Table

MarkKind = Literal["annotated", "withheld"]
_NOTE = re.compile(rb'"(content|text)":"' + re.escape(RECOVERY_NOTE.encode()))
_ID = re.compile("msg_([1-9][0-9]{0,14})")


class MessageMarksProjection(Projection):
    """Points from a message to the newest event that annotated it, and to the newest that withheld it."""

    table = Table("turnlog_message_marks", ("message_version", "kind", "version"), key=2, changing=("version",))
    follows = (ev.MessageAnnotated, ev.MessagesReplaced)

    def rows(self, event: ev.MessageAnnotated | ev.MessagesReplaced, state: State) -> Iterable[Row]:
        if isinstance(event, ev.MessageAnnotated):
            yield (message_version(event.message_id) or 0, "annotated", event.originator_version)
        elif event.cause == "withheld":
            yield from ((entry["version"], "withheld", event.originator_version) for entry in event.replacements)


def message_id(version: int) -> str:
    """Name the message that begins at a version. So a fork and an export keep the ids, and no row need hold them."""
    return f"msg_{version}"


def message_version(id: str) -> int | None:
    match = _ID.fullmatch(id)
    return int(match[1]) if match else None


def begins_message(event: ev.DomainEvent | None) -> bool:
    """People see a response as one message, also where its format stores it as several."""
    return isinstance(event, ev.MessageAppended) and not (event.continues and get_format(event.format).spans_messages)


def is_notice(event: ev.MessageAppended) -> bool:
    """Say whether turnlog wrote it. A runner's recovery note is stored as a user's message, which its turn appends."""
    is_own = event.role == "user" and event.turn_id is not None and not event.queued_version
    return event.notice or (is_own and _NOTE.search(event.message or b"", 0, 100) is not None)


def message_ids(events: Iterable[ev.DomainEvent]) -> list[str]:
    return [message_id(event.originator_version) for event in events if begins_message(event)]


class RewindsProjection(Projection):
    table = Table("turnlog_rewinds", ("version", "to_version", "restores"))
    follows = (ev.Rewound,)

    def rows(self, event: ev.Rewound, state: State) -> Iterable[Row]:
        yield (event.originator_version, event.to_version, int(event.restores))
