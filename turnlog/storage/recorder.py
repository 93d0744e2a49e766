"""eventsourcing's recorder on our tables: events and their projections commit as one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from eventsourcing.persistence import AggregateRecorder, IntegrityError, StoredEvent

from turnlog.storage.codec import StoredRow
from turnlog.storage.database import Database, DuplicateRow, Params, Row, Write
from turnlog.storage.statements import EVENTS

NO_LIMIT = 2**62


def stream_id(tenant: str, conversation: str) -> str:
    """Name a conversation's log. A tenant holds no slash, so the name can be split again."""
    return f"{tenant}/{conversation}"


def keys_of(stream: UUID | str) -> Params:
    tenant, _, conversation = str(stream).partition("/")
    return {"tenant": tenant, "conversation": conversation}


class Recorder(AggregateRecorder):
    def __init__(self, database: Database) -> None:
        self._database = database

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> None:
        """Insert the events, as part of the `write` that moves their conversation's head if one is given."""
        write: Write | None = kwargs.get("write")
        try:
            if write is None:
                with self._database.transaction() as tx:
                    for event in stored_events:
                        tx.insert(EVENTS, **keys_of(event.originator_id), rows=[_row(event, 0)])
                return
            if stored_events:
                tip = write.params["tip"]
                write.rows.append((EVENTS, [_row(event, tip) for event in stored_events]))
            if self._database.write(write):
                return
        except DuplicateRow:
            pass
        raise IntegrityError

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> list[StoredEvent]:
        params = keys_of(originator_id) | {
            "after": -1 if gt is None else gt,
            "until": NO_LIMIT if lte is None else lte,
            "limit": NO_LIMIT if limit is None else limit,
        }
        rows = self._database.query("select_events_backwards" if desc else "select_events", params)
        return [StoredRow(originator_id, *row) if row[3] else StoredEvent(originator_id, *row[:3]) for row in rows]


def _row(event: StoredEvent, commit_id: int) -> Row:
    at, message = (event.at, event.message) if isinstance(event, StoredRow) else (0, None)
    return (event.originator_version, commit_id, at, event.topic, event.state, message)
