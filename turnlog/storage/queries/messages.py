"""What a page of messages reads: outlines of events, single events, calls, marks and rewinds."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, cast

from turnlog.domain import events as ev
from turnlog.domain.tool_calls import CallRecord
from turnlog.projections.base import Row
from turnlog.projections.calls import call_from_row
from turnlog.projections.messages.marks import MarkKind
from turnlog.projections.transcript.branch import Jump
from turnlog.storage.codec import StoredRow, decode
from turnlog.storage.database import NO_LIMIT, Params, keys_of
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries import Later
from turnlog.storage.queries.events import EventQueries


class Outline(NamedTuple):
    event: ev.MessageAppended  # without its message
    size: int  # of that message, without its attachments
    withheld_by: int | None  # the version of the newest edit that withheld it

    @property
    def version(self) -> int:
        return self.event.originator_version


class MarkedEvents(NamedTuple):
    events: dict[int, ev.DomainEvent]  # by version, with a reference in the place of each attachment
    groups: int  # how many of those asked for are here


class MessageQueries(EventQueries):
    def outlines(
        self, stream: str, spans: Sequence[range], limit: int, *, backwards: bool = False
    ) -> Later[list[Outline]]:
        """The first messages in some ranges of versions, or the last."""
        name = "select_outlines_backwards" if backwards else "select_outlines"
        return self._later(name, _within(stream, spans, limit), lambda rows: [_outline(stream, row) for row in rows])

    def outlined_calls(
        self, stream: str, spans: Sequence[range], limit: int, *, backwards: bool = False
    ) -> Later[list[CallRecord]]:
        """The calls of the messages that `outlines` gives, oldest first."""
        name = "select_outlined_calls_backwards" if backwards else "select_outlined_calls"
        return self._later(name, _within(stream, spans, limit) | {"no_limit": NO_LIMIT}, _calls)

    def firsts(self, stream: str, spans: Iterable[range]) -> Later[dict[int, Outline]]:
        """The first message in each range that has one, by the range's start."""
        params = _within(stream, spans, NO_LIMIT) | {"each": 1}
        return self._later("select_outlines", params, lambda rows: {row[0]: _outline(stream, row) for row in rows})

    def marked_events(
        self, stream: str, groups: Sequence[Iterable[int]], max_bytes: int = NO_LIMIT
    ) -> Later[MarkedEvents]:
        """The events at some groups of versions, with the newest that annotated or withheld each.

        The last group that is read is the one that passes `max_bytes`.
        """

        def read(rows: list[Row]) -> MarkedEvents:
            stored = [StoredRow(stream, *row[2:]) for row in rows if row[2] is not None]
            events = map(decode, EventLog(self.database).unmarked(stored, attachments=False))
            count = min((place for place, fits, *_ in rows if not fits), default=len(groups))
            return MarkedEvents({event.originator_version: event for event in events}, count)

        places = {version: place for place in reversed(range(len(groups))) for version in groups[place]}
        return self._later("select_contents", keys_of(stream) | {"places": json.dumps(places), "room": max_bytes}, read)

    def calls_at(self, stream: str, versions: Iterable[int]) -> Later[list[CallRecord]]:
        return self._later("select_calls_at", keys_of(stream) | {"versions": json.dumps([*versions])}, _calls)

    def jumps(self, stream: str, versions: range, limit: int = NO_LIMIT) -> Later[list[Jump]]:
        """The newest of the rewinds with these versions, oldest first."""
        params = keys_of(stream) | {"first": versions.start, "last": versions.stop - 1, "limit": limit}
        return self._later("select_rewinds_backwards", params, _jumps)

    def marks(self, stream: str, versions: Collection[int]) -> dict[tuple[int, MarkKind], int]:
        """For the messages with these versions, the version of the newest event that annotated or withheld each."""
        params = keys_of(stream) | {"versions": json.dumps([*versions])}
        rows = self.database.query("select_marks_at", params) if versions else []
        return {(target, kind): version for target, kind, version in rows}

    def was_withheld_later(self, stream: str, queued: int) -> bool:
        """Say whether a message of the inbox was withheld once a turn had appended it."""
        versions = [row[0] for row in self.database.query("select_withheld_after", keys_of(stream) | {"after": queued})]
        events = EventLog(self.database).events_at(stream, versions, attachments=False) if versions else []
        return any(isinstance(event, ev.MessageAppended) and event.queued_version == queued for event in events)

    def calls(self, stream: str, versions: range) -> list[CallRecord]:
        """The calls that were issued at these versions."""
        params = keys_of(stream) | {"first": versions.start, "last": versions.stop - 1}
        return _calls(self.database.query("select_calls_between", params)) if versions else []


def _within(stream: str, spans: Iterable[range], limit: int) -> Params:
    listed = json.dumps({span.start: span.stop - 1 for span in spans})
    return keys_of(stream) | {"spans": listed, "each": limit, "limit": limit}


def _outline(stream: str, row: Row) -> Outline:
    _, size, withheld_by, version, topic, state, at = row
    event = decode(StoredRow(stream, version, topic, state, at, None))
    return Outline(cast("ev.MessageAppended", event), size or 0, withheld_by)


def _calls(rows: list[Row]) -> list[CallRecord]:
    return sorted(map(call_from_row, rows))


def _jumps(rows: list[Row]) -> list[Jump]:
    return [Jump(version, to_version, bool(restores)) for version, to_version, restores in reversed(rows)]
