"""Events for lists and pages. Each read ends by bytes, and takes one round trip, or two if it has attachments."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from turnlog.domain.attachments import marks_in
from turnlog.domain.errors import CorruptLog
from turnlog.domain.state import State
from turnlog.projections.base import Row
from turnlog.storage.codec import StoredRow
from turnlog.storage.database import NO_LIMIT, UNDECRYPTED, keys_of, stream_id
from turnlog.storage.event_log import PAGE_BYTES, EventLog, ask_commit_id, fitting, state_in, whole_size, with_files
from turnlog.storage.queries import Later, Queries


class StoredPage(NamedTuple):
    rows: list[StoredRow]  # as they are stored. `with_attachments` makes them JSON again
    commit_ids: list[int]


class EventQueries(Queries):
    def state(self, stream: str) -> Later[State | None]:
        """A conversation's state without its calls, or None if there is no such conversation."""
        return self._later("select_state", keys_of(stream), lambda rows: state_in(stream, rows[0][0]) if rows else None)

    def commit_id(self, stream: str, version: int) -> Later[int]:
        """0 if there is no such event."""
        return self._later(*ask_commit_id(stream, version), lambda rows: rows[0][0] if rows else 0)

    def page(self, stream: str, after: int, limit: int, max_bytes: int, until: int = NO_LIMIT) -> Later[StoredPage]:
        def read(rows: list[Row]) -> StoredPage:
            return StoredPage([StoredRow(stream, *row[1:]) for row in rows], [row[0] for row in rows])

        bounds = {"after": after, "until": until, "limit": limit, "room": max_bytes}
        return self._later("select_event_page", keys_of(stream) | bounds, read)

    def with_attachments(self, rows: list[StoredRow], max_bytes: int) -> list[StoredRow]:
        """Put the attachments back, into the rows up to the one that then passes `max_bytes`."""
        rows = rows[: fitting(map(whole_size, rows), max_bytes)]
        digests: dict[str, set[str]] = defaultdict(set)
        for row in rows:
            for mark in marks_in(row.state) + marks_in(row.message):
                digests[str(row.originator_id)].add(mark.digest)
        files: dict[str, Later[dict[str, bytes]]] = {
            stream: self._later("select_attachments", keys_of(stream) | {"digests": json.dumps([*wanted])}, dict)
            for stream, wanted in digests.items()
        }
        try:
            return [with_files(row, own()) if (own := files.get(str(row.originator_id))) else row for row in rows]
        except CorruptLog:  # only whoever parses the row with the damaged file is to fail
            if len(rows) == 1:
                return [replace(rows[0], state=UNDECRYPTED)]
            return [one for row in rows for one in EventQueries(self.database).with_attachments([row], max_bytes)]

    def among(self, tenant: str, wanted: Sequence[tuple[str, int]], *, attachments: bool) -> Iterator[StoredRow | None]:
        """Yield an event for each conversation's id and version, or None if it is gone. One page is held at a time."""
        done = 0
        while rest := wanted[done:]:
            listed = json.dumps([(*key, place) for place, key in enumerate(rest)])
            params = {"tenant": tenant, "wanted": listed, "count": len(rest), "room": PAGE_BYTES}
            found = sorted(self.database.query("select_events_among", params))
            rows = [StoredRow(stream_id(tenant, id), *event) for _, _, id, *event in found]
            is_full = any(row[1] for row in found)
            if attachments:
                rows = self.with_attachments(rows, PAGE_BYTES)
            else:
                rows = EventLog(self.database).unmarked(rows, attachments=False)
            by_place = {one[0]: row for one, row in zip(found, rows, strict=False)}
            count = max(by_place) + 1 if is_full or len(rows) < len(found) else len(rest)
            yield from map(by_place.get, range(count))
            done += count
