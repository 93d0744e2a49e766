"""What a page of messages reads: outlines of events, single events, calls, marks and rewinds."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import NamedTuple, cast

from turnlog.domain import events as ev
from turnlog.domain.tool_calls import CallRecord
from turnlog.projections.base import Row
from turnlog.projections.calls import call_from_row
from turnlog.projections.messages.marks import MarkKind
from turnlog.projections.transcript.branch import Jump
from turnlog.storage.codec import StoredRow, decode
from turnlog.storage.database import NO_LIMIT, keys_of
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries import Queries


class Outline(NamedTuple):
    event: ev.MessageAppended  # without its message
    size: int  # of that message, without its attachments

    @property
    def version(self) -> int:
        return self.event.originator_version


class MessageQueries(Queries):
    def outlines(self, stream: str, versions: range, limit: int, *, backwards: bool = False) -> list[Outline]:
        rows = self._within("select_outlines_backwards" if backwards else "select_outlines", stream, versions, limit)
        events = (decode(StoredRow(stream, version, topic, state, at, None)) for _, version, topic, state, at in rows)
        return [
            Outline(cast("ev.MessageAppended", event), row[0] or 0) for event, row in zip(events, rows, strict=True)
        ]

    def events(self, stream: str, versions: Collection[int]) -> dict[int, ev.DomainEvent]:
        """Read events by version, with a reference in the place of each attachment."""
        found = EventLog(self.database).events_at(stream, versions, attachments=False) if versions else []
        return {event.originator_version: event for event in found}

    def sizes(self, stream: str, versions: Collection[int]) -> dict[int, int]:
        return dict(self._at("select_sizes_at", stream, versions))

    def marks(self, stream: str, versions: Collection[int]) -> dict[tuple[int, MarkKind], int]:
        """For the messages with these versions, the version of the newest event that annotated or withheld each."""
        return {(target, kind): version for target, kind, version in self._at("select_marks_at", stream, versions)}

    def calls(self, stream: str, versions: range) -> list[CallRecord]:
        """The calls that were issued at these versions."""
        return [call_from_row(row) for row in self._within("select_calls_between", stream, versions)]

    def jumps(self, stream: str, versions: range, limit: int = NO_LIMIT, *, backwards: bool = False) -> list[Jump]:
        """The rewinds with these versions, oldest first unless `backwards`."""
        name = "select_rewinds_backwards" if backwards else "select_rewinds_within"
        return _jumps(self._within(name, stream, versions, limit))

    def jumps_into(self, stream: str, targets: range, limit: int) -> list[Jump]:
        """The rewinds that lead to one of these versions: the latest target first, and of those the newest."""
        return _jumps(self._within("select_rewinds_into", stream, targets, limit))

    def targets(self, stream: str, versions: range) -> list[int]:
        """Those of these versions that some rewind leads to."""
        return [version for (version,) in self._within("select_rewind_targets", stream, versions)]

    def _within(self, name: str, stream: str, versions: range, limit: int = NO_LIMIT) -> list[Row]:
        bounds = {"first": versions.start, "last": versions.stop - 1, "limit": limit}
        return self.database.query(name, keys_of(stream) | bounds) if versions else []

    def _at(self, name: str, stream: str, versions: Collection[int]) -> list[Row]:
        return self.database.query(name, keys_of(stream) | {"versions": json.dumps([*versions])}) if versions else []


def _jumps(rows: list[Row]) -> list[Jump]:
    return [Jump(version, to_version, bool(restores)) for version, to_version, restores in rows]
