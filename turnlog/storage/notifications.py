"""The notification log: the events of all conversations in one order, for anyone to follow.

A position rises, is never used twice, and no event appears behind one that a reader has seen. On SQLite it is the
event's row id, as commits come one at a time. On PostgreSQL a commit only leaves a row in the outbox. A reader
numbers the rows that it finds there, under a lock that only readers take.
"""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import NamedTuple

from turnlog.domain.errors import PositionLost
from turnlog.storage.codec import StoredRow, stored_topics
from turnlog.storage.database import Database, Transaction, stream_id
from turnlog.storage.event_log import PAGE_BYTES, EventLog
from turnlog.storage.queries.events import EventQueries

STRIDE = 20_000  # positions that one statement looks through
_COMMITS_AT_ONCE, _MOST_ROUNDS = 2000, 25


class Positioned(NamedTuple):
    position: int
    commit_id: int
    row: StoredRow


class NotificationPage(NamedTuple):
    events: list[Positioned]
    position: int  # how far the log has been read; past the last event if nothing after it matched
    end: int  # the newest position in the log


class Mark(NamedTuple):
    """A position and the commit that it holds. Only a restore can put another commit there."""

    position: int = 0
    commit_id: int = 0


class Notifications:
    def __init__(self, database: Database) -> None:
        self._database = database

    def end(self) -> int:
        """Return the newest position, or 0. What has committed by now has one, unless a large backlog is left."""
        for _ in range(_MOST_ROUNDS):
            end, waiting = self._database.query("select_log_end", {})[0]
            if not waiting:
                return int(end)
            with self._database.transaction() as tx:
                end, more = _number_the_outbox(tx)
            if not more:
                break
        return int(end)

    def catch_up(self) -> int:
        """Like `end`, but works through any backlog."""
        end = self.end()
        while self._database.has_outbox and (later := self.end()) > end + _COMMITS_AT_ONCE:
            end = later
        return end

    def mark(self, position: int) -> Mark:
        """Mark the last event up to a position, of any tenant and type."""
        rows = self._database.query("select_log_mark", {"position": position})
        return Mark(*rows[0]) if rows else Mark()

    def require_mark(self, mark: Mark) -> None:
        found = self.mark(mark.position)
        if found.position == mark.position and found != mark:  # an erasure only leaves the position empty
            raise PositionLost(
                f"Position {mark.position} of the log now holds another event: the database was replaced, or restored "
                "from an older backup. Read it again from 0."
            )

    def read(
        self,
        after: int,
        limit: int,
        *,
        until: int | None = None,
        tenant: str | None = None,
        types: Collection[str] = (),
        max_bytes: int = PAGE_BYTES,
        attachments: bool = True,
    ) -> NotificationPage:
        """Read the next events, of one tenant or of all, and of some types or of any. No events means the end."""
        end = self.end()
        last = end if until is None else min(until, end)
        topics = json.dumps([topic for name in types for topic in stored_topics(name)])
        filters = {"tenant": tenant or "", "any_topic": int(not types), "topics": topics}
        while after < last:
            edge = min(last, after + STRIDE)
            bounds = {"after": after, "until": edge, "limit": limit, "room": max_bytes}
            rows = self._database.query("select_log", filters | bounds)
            stored = [StoredRow(stream_id(*row[2:4]), *row[4:]) for row in rows]
            if attachments:
                stored = EventQueries(self._database).with_attachments(stored, max_bytes)
            else:
                stored = EventLog(self._database).unmarked(stored, attachments=False)
            if stored:
                events = [Positioned(row[0], row[1], one) for row, one in zip(rows, stored, strict=False)]
                return NotificationPage(events, events[-1].position, end)
            after = edge
        return NotificationPage([], after, end)


def _number_the_outbox(tx: Transaction) -> tuple[int, bool]:
    """Give the oldest commits their positions. Returns the last position, and whether more commits may wait."""
    (end,) = tx.query("lock_log_end", {})[0]
    commits = tx.query("select_outbox", {"limit": _COMMITS_AT_ONCE})
    rows, erased = [], []
    for _, tenant, conversation, first, last, commit_id in commits:
        for version in range(first, last + 1):
            rows.append((end := end + 1, tenant, conversation, version, commit_id))
        if first < 0:
            erased.append({"tenant": tenant, "conversation": conversation, "position": end})
    if rows:
        names = ("positions", "tenants", "conversations", "versions", "commit_ids")
        tx.execute("insert_log", dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)))
        tx.execute("update_log_end", {"position": end})
    for erasure in erased:
        tx.execute("delete_log_of_erased", erasure)
    return end, len(commits) == _COMMITS_AT_ONCE
