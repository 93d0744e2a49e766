"""The follower that keeps a tenant's search index. Searches and the reaper run it, each for a bounded time.

The notification log tells it which conversations have changed. It reads each of those from where it left off, and
then writes a batch of them in one short transaction. That transaction checks that no erasure or redaction has come
in between, so text that is gone from the log cannot come back in the index.
"""

from __future__ import annotations

import time
from contextlib import suppress
from itertools import takewhile

from turnlog.domain import events as ev
from turnlog.domain.errors import CorruptLog
from turnlog.domain.state import Head
from turnlog.services.reads.message_contents import Contents
from turnlog.services.search.terms import entry_terms, owner_term
from turnlog.services.search.texts import OUTPUTS, is_searched, text_at
from turnlog.services.search.words import words_in
from turnlog.storage.codec import decode
from turnlog.storage.database import Database, keys_of, stream_id
from turnlog.storage.event_log import PAGE_BYTES, EventLog
from turnlog.storage.notifications import STRIDE, Notifications
from turnlog.storage.queries.messages import MessageQueries
from turnlog.storage.queries.search import TITLE, IndexEntry, IndexPlace, IndexProgress, IndexUpdate, SearchQueries

BATCH = 500  # events
_CHANGES = (ev.MessageAppended, *OUTPUTS, ev.ConversationUpdated, ev.MessagesReplaced, ev.Redacted)
_FOLLOWED = [event_type.__name__ for event_type in _CHANGES]
_PAUSE = 0.01  # before reading a batch again


def keep_up(database: Database, seconds: float = 5) -> None:
    """The reaper's share. The tenants that are furthest behind come first."""
    deadline = time.monotonic() + seconds
    for tenant in takewhile(lambda _: time.monotonic() < deadline, SearchQueries(database).tenants()):
        Indexer(database, tenant).catch_up(deadline - time.monotonic())
    drop_deleted_terms(database, deadline - time.monotonic())


def drop_deleted_terms(database: Database, seconds: float = 10) -> None:
    """Clear the digests of deleted words out of SQLite's pages. The reaper finishes what takes longer."""
    queries, deadline = SearchQueries(database), time.monotonic() + seconds
    has_index = bool(queries.tenants())
    while has_index and queries.drop_deleted_terms() and time.monotonic() < deadline:
        pass


class Indexer:
    def __init__(self, database: Database, tenant: str) -> None:
        self._tenant = tenant
        self._log = EventLog(database)
        self._notifications = Notifications(database)
        self._messages = MessageQueries(database)
        self._index = SearchQueries(database)

    def catch_up(self, seconds: float) -> bool:
        """Index what has been committed by now, and say whether the time was enough. It switches the index on."""
        deadline, end = time.monotonic() + seconds, self._notifications.end()
        if (place := self._index.place(self._tenant)) is None:
            self._index.switch_on(self._tenant)
            place = IndexPlace()
        while place.position < end:
            if not self._index.write(self._tenant, place, *self.read_batch(place.position, end)):
                time.sleep(_PAUSE)
            place = self._index.place(self._tenant) or place
            if time.monotonic() >= deadline:
                break
        return place.position >= end

    def read_batch(self, after: int, end: int) -> tuple[list[IndexUpdate], int]:
        """Return the next updates, and the position that the follower has reached once they are written."""
        page = self._notifications.read(
            after, BATCH, until=min(end, after + STRIDE), tenant=self._tenant, types=_FOLLOWED, attachments=False
        )
        first: dict[str, int] = {}  # each conversation's first position
        last: dict[str, int] = {}  # and its last version
        for position, _, row in page.events:
            first.setdefault(id := keys_of(str(row.originator_id))["conversation"], position)
            last[id] = row.originator_version

        known = self._index.progress(self._tenant, first) if first else {}
        updates: list[IndexUpdate] = []
        entries = size = 0
        for id, position in first.items():
            if entries > BATCH or size > PAGE_BYTES:
                return updates, position - 1
            if id in known and (update := self._read(stream_id(self._tenant, id), position, *known[id])):
                updates.append(update)
                entries += len(update.entries)
                size += sum(len(entry.terms) for entry in update.entries)
                if update.progress.version < min(last[id], update.head.state.version):
                    return updates, position - 1
        return updates, page.position

    def _read(self, stream: str, position: int, head: Head, progress: IndexProgress | None) -> IndexUpdate | None:
        """Read on in one conversation. With a new owner, all of it is indexed again."""
        owner = head.state.details.owner
        afresh = progress is not None and progress.owner != owner_term(self._tenant, owner)
        after = 0 if progress is None or afresh else progress.version
        if after >= head.state.version:
            return None
        try:
            rows = self._log.rows(stream, after, head.state.version, BATCH, max_bytes=PAGE_BYTES, attachments=False)
        except CorruptLog:  # a row that does not decrypt must not keep the other conversations out of the index
            return None
        if not rows:
            return None

        texts: dict[int, tuple[ev.DomainEvent, str]] = {}  # by the entry's version
        for row in rows:
            with suppress(CorruptLog):  # `verify` reports it, and the other events can still be found
                texts |= self._texts(decode(row))
        entries = [
            IndexEntry(version, source.originator_version, source.at, entry_terms(self._tenant, owner, words))
            for version, (source, text) in texts.items()
            if (words := words_in(text))
        ]
        outdated = [version for version in texts if version <= after] if after else []
        reached = IndexProgress(rows[-1].originator_version, owner_term(self._tenant, owner))
        return IndexUpdate(stream, head, position, reached, afresh, outdated, entries)

    def _texts(self, event: ev.DomainEvent) -> dict[int, tuple[ev.DomainEvent, str]]:
        """The entries that an event makes or changes, each with the event that dates it, and its text."""
        if isinstance(event, ev.ConversationUpdated):
            return {TITLE: (event, event.title or "")}
        if isinstance(event, ev.MessagesReplaced):
            versions = [replacement["version"] for replacement in event.replacements]
            contents = Contents.read(self._messages, event.originator_id, versions)
        else:
            contents = Contents({event.originator_version: event})
        return {v: (held, text_at(contents, v)) for v, held in contents.events.items() if is_searched(held)}
