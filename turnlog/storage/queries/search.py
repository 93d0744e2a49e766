"""The search index: FTS5 on SQLite, and a `tsvector` under GIN on PostgreSQL."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from turnlog.domain import events as ev
from turnlog.domain.errors import CorruptLog
from turnlog.domain.state import Head, State
from turnlog.projections.base import Row
from turnlog.projections.conversations import read_snapshot
from turnlog.storage.codec import StoredRow, decode
from turnlog.storage.database import Params, Transaction, keys_of, stream_id
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries import Queries
from turnlog.storage.statements import statements

TITLE = 0  # the version under which a conversation's title is indexed
_MERGE_PAGES = 2000
_SAMPLE, _LONGEST_WALK = 500, 20_000  # entries


class IndexPlace(NamedTuple):
    """How far a tenant's follower has read the notification log."""

    position: int = 0
    round: int = 0


class IndexProgress(NamedTuple):
    """How far a conversation is indexed, and under which owner's term."""

    version: int
    owner: str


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


class IndexQuery(NamedTuple):
    required: Sequence[Sequence[str]]  # an entry must have one term of each of these lists
    excluded: Sequence[str] = ()  # and none of these


class IndexMatch(NamedTuple):
    recency: int
    conversation: str
    version: int


class Candidate(NamedTuple):
    state: State  # of its conversation
    has_rewinds: bool
    size: int  # of its message, and of the edit that withheld that
    plain: ev.DomainEvent | None  # its event, if that is small and was not withheld


def forget(tx: Transaction, stream: str) -> None:
    """Take a conversation out of the index. Call it under the head's lock, as its text is erased or overwritten.

    What remains of the conversation is indexed again when the follower reads its `Redacted` or `MessagesReplaced`.
    """
    keys = keys_of(stream)
    tx.execute("delete_search_progress", keys)
    tx.execute("delete_search_entries", keys)


def store_entries(
    tx: Transaction,
    tenant: str,
    entries: Sequence[tuple[str, IndexEntry]],
    progress: Sequence[tuple[str, IndexProgress]],
) -> None:
    """Each item goes with the id of its conversation."""
    if entries:
        tx.execute("insert_search_entries", {"tenant": tenant, "entries": json.dumps([(id, *e) for id, e in entries])})
    tx.execute("put_search_progress", {"tenant": tenant, "progress": json.dumps([(id, *p) for id, p in progress])})


class SearchQueries(Queries):
    def place(self, tenant: str) -> IndexPlace | None:
        """None if the tenant has never searched."""
        rows = self.database.query("select_search_place", {"tenant": tenant})
        return IndexPlace(*rows[0]) if rows else None

    def progress(self, tenant: str, conversations: Iterable[str]) -> dict[str, tuple[Head, IndexProgress | None]]:
        """The heads of those conversations that exist and can be read, without their calls."""
        params, found = {"tenant": tenant, "conversations": json.dumps(list(conversations))}, {}
        for conversation, tip, snapshot, reached, owner in self.database.query("select_search_progress", params):
            with suppress(ValueError, TypeError):
                head = Head(read_snapshot(snapshot)[0], tip)
                found[conversation] = (head, None if reached is None else IndexProgress(reached, owner))
        return found

    def tenants(self) -> list[str]:
        return [tenant for (tenant,) in self.database.query("select_searching_tenants", {})]

    def switch_on(self, tenant: str) -> None:
        with self.database.transaction() as tx:
            if self._has_fts5:
                tx.run_script(statements("sqlite")["create_search_terms"])
            tx.execute("start_search", {"tenant": tenant})

    def write(self, tenant: str, place: IndexPlace, updates: Sequence[IndexUpdate], position: int) -> bool:
        """Store a batch, and move the follower to `position`. Returns False if any of it must be read again."""
        with self.database.transaction() as tx:
            if not tx.execute("claim_search_round", {"tenant": tenant, "round": place.round}):
                return False
            entries, progress, whole = [], [], True
            for update in updates:
                if not _still_holds(tx, update):
                    position, whole = min(position, update.position - 1), False
                    continue
                keys = keys_of(update.stream)
                if update.afresh:
                    tx.execute("delete_search_entries", keys)
                for version in update.outdated:
                    tx.execute("delete_search_entry", keys | {"version": version})
                progress.append((keys["conversation"], update.progress))
                entries += [(keys["conversation"], entry) for entry in update.entries]
            store_entries(tx, tenant, entries, [*progress, ("", IndexProgress(position, ""))])
        return whole

    def matches(self, tenant: str, terms: IndexQuery, before: IndexMatch, limit: int) -> list[IndexMatch]:
        """Find the newest entries that have these terms."""
        required = (f"( {' | '.join(either)} )" for either in terms.required)
        condition = " & ".join([*required, *(f"! {term}" for term in terms.excluded)])
        params = before._asdict() | {"tenant": tenant, "condition": condition, "limit": limit}
        rows = [] if self._has_fts5 else self._recent_matches(params, limit)
        if len(rows) < limit:
            rows = self.database.query("select_search_matches", params)
        return [IndexMatch(*row) for row in rows]

    def candidates(self, tenant: str, matches: Sequence[IndexMatch]) -> dict[tuple[str, int], Candidate]:
        """Read what matches point to, by conversation and version. What is gone or damaged is left out."""
        params, found = {"tenant": tenant, "matches": json.dumps([match[1:] for match in matches])}, {}
        rows = self.database.query("select_search_candidates", params | {"count": len(matches)}) if matches else []
        for conversation, version, snapshot, has_rewinds, size, *event in rows:
            with suppress(ValueError, TypeError, CorruptLog):
                stored = [StoredRow(stream_id(tenant, conversation), *event)]
                (row,) = EventLog(self.database).unmarked(stored, attachments=False)
                found[conversation, version] = Candidate(
                    read_snapshot(snapshot)[0], bool(has_rewinds), size, decode(row) if row.message else None
                )
        return found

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

    def _recent_matches(self, params: Params, limit: int) -> list[Row]:
        """Walk the newest entries, and walk on if the words turn out to be common enough to fill a page that way."""
        rows = self.database.query("select_recent_search_matches", params | {"among": _SAMPLE})
        if 1 < len(rows) < limit:
            return self.database.query("select_recent_search_matches", params | {"among": _LONGEST_WALK})
        return rows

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
