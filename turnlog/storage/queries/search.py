"""The search index: FTS5 on SQLite, and a `tsvector` under GIN on PostgreSQL."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from turnlog.domain.state import Head
from turnlog.storage.database import Transaction, keys_of, stream_id
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries import Queries
from turnlog.storage.statements import statements

TITLE = 0  # the version under which a conversation's title is indexed
_MERGE_PAGES = 200


class IndexProgress(NamedTuple):
    reached: int = 0  # a conversation's version, or a tenant's position in the notification log
    owner: str = ""
    round: int = 0


class IndexEntry(NamedTuple):
    version: int
    source: int  # the version of the event that it was made from
    at: int
    terms: str


class IndexUpdate(NamedTuple):
    """What a stretch of one conversation's log changes in the index."""

    stream: str
    head: Head  # as it was before anything else was read
    position: int  # the follower may not pass this notification unless the update is written
    progress: IndexProgress
    afresh: bool  # all of the conversation's entries go first
    outdated: list[int]  # else, the entries with these versions do
    entries: list[IndexEntry]


class IndexMatch(NamedTuple):
    recency: int
    conversation: str
    version: int


def forget(tx: Transaction, stream: str) -> None:
    """Take a conversation out of the index. Call it in the transaction that erases or overwrites any of its text.

    What remains of the conversation is indexed again when the follower reads its `Redacted` or `MessagesReplaced`.
    """
    keys = keys_of(stream)
    tx.query("lock_head_against_search", keys)
    tx.execute("delete_search_progress", keys)
    tx.execute("delete_search_entries", keys)


class SearchQueries(Queries):
    def progress(self, stream: str) -> IndexProgress | None:
        rows = self.database.query("select_search_progress", keys_of(stream))
        return IndexProgress(*rows[0]) if rows else None

    def place(self, tenant: str) -> IndexProgress | None:
        """How far the tenant's follower has read, or None if the tenant has never searched."""
        return self.progress(stream_id(tenant, ""))

    def tenants(self) -> list[str]:
        return [tenant for (tenant,) in self.database.query("select_searching_tenants", {})]

    def switch_on(self, tenant: str) -> None:
        with self.database.transaction() as tx:
            if self._has_fts5:
                tx.run_script(statements("sqlite")["create_search_terms"])
            tx.execute("start_search", {"tenant": tenant})

    def write(self, tenant: str, place: IndexProgress, updates: Sequence[IndexUpdate], position: int) -> bool:
        """Store a batch, and move the follower to `position`. Returns False if any of it must be read again."""
        with self.database.transaction() as tx:
            if not tx.execute("claim_search_round", {"tenant": tenant, "round": place.round}):
                return False
            entries, whole = [], True
            for update in updates:
                if not _still_holds(tx, update):
                    position, whole = min(position, update.position - 1), False
                    continue
                keys = keys_of(update.stream)
                if update.afresh:
                    tx.execute("delete_search_entries", keys)
                for version in update.outdated:
                    tx.execute("delete_search_entry", keys | {"version": version})
                tx.execute("put_search_progress", keys | update.progress._asdict())
                entries += [(keys["conversation"], *entry) for entry in update.entries]
            if entries:
                tx.execute("insert_search_entries", {"tenant": tenant, "entries": json.dumps(entries)})
            tx.execute("put_search_progress", {"tenant": tenant, "conversation": "", "reached": position, "owner": ""})
        return whole

    def matches(self, tenant: str, terms: Sequence[str], before: IndexMatch, limit: int) -> list[IndexMatch]:
        """Find the newest entries that have all these terms."""
        params = before._asdict() | {"tenant": tenant, "terms": " ".join(terms), "limit": limit}
        rows = [] if self._has_fts5 else self.database.query("select_recent_search_matches", params)
        if len(rows) < limit:
            rows = self.database.query("select_search_matches", params)
        return [IndexMatch(*row) for row in rows]

    def drop_deleted_terms(self) -> bool:
        """Do a little of the merge that clears deleted terms out of FTS5's pages. Returns whether more is left."""
        if not self._has_fts5 or not any(self.database.query("select_search_merge", {})[0][:2]):
            return False
        with self.database.transaction() as tx:
            due, running, changes = tx.query("select_search_merge", {})[0]
            tx.execute("merge_search_terms", {"pages": _MERGE_PAGES if running else -_MERGE_PAGES})
            worked = tx.query("select_search_merge", {})[0][2] > changes + 1  # FTS5's own way to tell
            tx.execute("update_search_merge", {"due": int(due and running), "running": int(worked)})
        return bool(worked or (due and running))

    @property
    def _has_fts5(self) -> bool:
        return self.database.dialect == "sqlite"


def _still_holds(tx: Transaction, update: IndexUpdate) -> bool:
    """Hold `forget` off until the commit, and say whether it has not run since the update's text was read."""
    keys, head = keys_of(update.stream), update.head
    if not (locked := tx.query("share_head_for_search", keys)):
        return False
    return locked[0][0] == head.tip or (
        EventLog(tx).holds(update.stream, head)
        and not tx.query("select_rewrite_since", keys | {"version": head.state.version})
    )
