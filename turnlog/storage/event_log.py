"""Reading one conversation's log: its head, its events, its calls and its idempotency records."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.attachments import marks_in, put_back
from turnlog.domain.errors import CorruptLog, quoted
from turnlog.domain.ids import minted_version
from turnlog.domain.ports import Notice
from turnlog.domain.state import Head, State
from turnlog.domain.tool_calls import CallRecord
from turnlog.domain.turns import answer_text
from turnlog.projections.base import Row
from turnlog.projections.calls import call_from_row
from turnlog.projections.conversations import read_snapshot
from turnlog.projections.transcript.branch import Branch
from turnlog.projections.transcript.transcript_index import jump_in
from turnlog.storage.codec import StoredRow, decode
from turnlog.storage.database import (
    NO_LIMIT,
    UNDECRYPTED,
    WHY_UNDECRYPTED,
    Queryable,
    Question,
    keys_of,
    require_decrypted,
)
from turnlog.storage.queries.transcript_index import ask_jumps

PAGE_EVENTS = 1000
PAGE_BYTES = 4 * 1024 * 1024  # a page ends with the event that passes this


class EventLog:
    """It reads through a database, or inside a transaction. It is the `Past` that the rules ask."""

    def __init__(self, source: Queryable) -> None:
        self._query = source.query

    def load(self, stream: str) -> tuple[Head, int]:
        """Return the head, which is empty for an unknown conversation, and the database's time."""
        return head_in(stream, self._query("select_head", keys_of(stream)))

    def read(
        self,
        stream: str,
        after: int = 0,
        until: int | None = None,
        limit: int | None = None,
        *,
        attachments: bool = True,
    ) -> list[ev.DomainEvent]:
        """Read the events with versions above `after` and up to `until`. See `rows` for `attachments`."""
        return [decode(row) for row in self.rows(stream, after, until, limit, attachments=attachments)]

    def rows(
        self,
        stream: str,
        after: int = 0,
        until: int | None = None,
        limit: int | None = None,
        *,
        backwards: bool = False,
        max_bytes: int | None = None,
        attachments: bool = True,
    ) -> list[StoredRow]:
        """`backwards` begins with the newest. The last row is the one that passes `max_bytes`. Without
        `attachments`, a short reference stands in the place of each.
        """
        if max_bytes is None:
            found = self._query(*ask_events(stream, after, until, limit, backwards=backwards))
        else:
            found = self._query(*ask_page(stream, after, until, limit, max_bytes, backwards=backwards))
        rows = [StoredRow(stream, *row) for row in found]
        if max_bytes is not None and attachments:
            rows = rows[: fitting(map(whole_size, rows), max_bytes)]
        return self.unmarked(rows, attachments=attachments)

    def all_rows(
        self, stream: str, until: int | None = None, *, after: int = 0, attachments: bool = True
    ) -> Iterator[StoredRow]:
        """Yield a whole log, with no more than a page of it in memory."""
        while page := self.rows(stream, after, until, PAGE_EVENTS, max_bytes=PAGE_BYTES, attachments=attachments):
            yield from page
            after = page[-1].originator_version

    def unmarked(self, rows: list[StoredRow], *, attachments: bool = True) -> list[StoredRow]:
        """Make stored rows JSON again, with references to their attachments, or with those of one conversation."""
        marked = {at: marks for at, row in enumerate(rows) if (marks := marks_in(row.state) + marks_in(row.message))}
        digests = {mark.digest for marks in marked.values() for mark in marks} if attachments else ()
        files = self.files(str(rows[0].originator_id), digests) if digests else {}
        for at in marked:
            rows[at] = with_files(rows[at], files)
        return rows

    def messages(self, stream: str, runs: Iterable[Sequence[int]]) -> dict[int, bytes]:
        """Read just the messages in some runs of versions, unparsed. Each run is its first and its last version."""
        found: dict[int, bytes] = {}
        for question in ask_messages(stream, runs):
            found.update(self._query(*question))
        if marked := {version: message for version, message in found.items() if 0 in message}:
            files = self.files(stream, {mark.digest for message in marked.values() for mark in marks_in(message)})
            found.update({version: put_back(message, files) for version, message in marked.items()})
        return found

    def files(self, stream: str, digests: Iterable[str]) -> dict[str, bytes]:
        return dict(self._query("select_attachments", keys_of(stream) | {"digests": json.dumps(list(digests))}))

    def missing_attachments(self, stream: str) -> int:
        rows = self._query(*ask_events(stream, 0))
        marked = {mark.digest for _, _, state, _, message in rows for mark in marks_in(state) + marks_in(message)}
        return len(marked - {digest for (digest,) in self._query("select_attachment_digests", keys_of(stream))})

    def commit_id(self, stream: str, version: int) -> int | None:
        rows = self._query(*ask_commit_id(stream, version))
        return rows[0][0] if rows else None

    def holds(self, stream: str, head: Head) -> bool:
        """Say whether the log still leads up to this head, so that what was read of it belongs together."""
        return self.commit_id(stream, head.state.version) == head.tip

    def is_unchanged(self, stream: str, version: int, tip: int) -> bool:
        """Say whether the log still leads up to this commit, and nothing has been redacted since."""
        return bool(self._query("select_unchanged", keys_of(stream) | {"version": version, "tip": tip}))

    def replacing_versions(self, stream: str) -> set[int]:
        """The versions of its `MessagesReplaced` events."""
        return {version for version, _, _ in self._query("select_landmarks", keys_of(stream) | {"kind": "replaced"})}

    def event_at(self, stream: str, version: int) -> ev.DomainEvent | None:
        return next(iter(self.read(stream, version - 1, version)), None)

    def events_at(self, stream: str, versions: Iterable[int], *, attachments: bool = True) -> list[ev.DomainEvent]:
        """Read those of the events with these versions that exist, oldest first."""
        found = self._query("select_events_at", keys_of(stream) | {"versions": json.dumps(list(versions))})
        rows = self.unmarked([StoredRow(stream, *row) for row in found], attachments=attachments)
        return [decode(row) for row in rows]

    def call_at(self, stream: str, version: int) -> CallRecord | None:
        rows = self._query("select_call", keys_of(stream) | {"version": version})
        return call_from_row(rows[0]) if rows else None

    def calls_at(self, stream: str, versions: list[int]) -> list[CallRecord]:
        params = keys_of(stream) | {"versions": json.dumps(versions)}
        return [call_from_row(row) for row in self._query("select_calls_at", params)] if versions else []

    def calls_with_ids(self, stream: str, call_ids: Iterable[str]) -> list[CallRecord]:
        rows = self._query("select_calls_with_ids", keys_of(stream) | {"call_ids": json.dumps(list(call_ids))})
        return [call_from_row(row) for row in rows]

    def unclosed_calls(self, stream: str) -> list[CallRecord]:
        return [call_from_row(row) for row in self._query("select_unclosed_calls", keys_of(stream))]

    def branch(self, stream: str, version: int) -> Branch:
        return Branch(jump_in(*row) for row in self._query(*ask_jumps(stream, version)))

    def acts(self, stream: str, wanted: Callable[[int], bool]) -> list[CallRecord]:
        found = self._query("select_landmarks", keys_of(stream) | {"kind": "act"})
        return self.calls_at(stream, [version for version, message, _ in found if wanted(message)])

    def notices(self, stream: str) -> list[Notice]:
        return [Notice(*row) for row in self._query("select_landmarks", keys_of(stream) | {"kind": "notice"})]

    def published_text(self, stream: str, turn_id: str, after: int) -> str:
        rows = self._query("select_chunks_since", keys_of(stream) | {"turn": minted_version(turn_id), "after": after})
        return answer_text(jsonio.loads(data) for _, data in rows)

    def answer(self, stream: str, key: str) -> tuple[bytes, bytes] | None:
        """Return the fingerprint and the answer of the request that first used an idempotency key."""
        rows = self._query("select_answer", keys_of(stream) | {"key": key})
        return (rows[0][0], rows[0][1]) if rows else None


def ask_events(
    stream: str, after: int, until: int | None = None, limit: int | None = None, *, backwards: bool = False
) -> Question:
    name = "select_events_backwards" if backwards else "select_events"
    return name, keys_of(stream) | {"after": after, "until": _or_all(until), "limit": _or_all(limit)}


def ask_page(
    stream: str, after: int, until: int | None, limit: int | None, max_bytes: int, *, backwards: bool = False
) -> Question:
    _, params = ask_events(stream, after, until, limit)
    return "select_page_backwards" if backwards else "select_page", params | {"room": max_bytes}


def ask_messages(stream: str, runs: Iterable[Sequence[int]]) -> list[Question]:
    return [("select_messages", keys_of(stream) | {"first": first, "last": last}) for first, last in runs]


def ask_commit_id(stream: str, version: int) -> Question:
    return "select_commit_id", keys_of(stream) | {"version": version}


def head_in(stream: str, rows: list[Row]) -> tuple[Head, int]:
    """Read the answer to `select_head`."""
    now, tip, lease_until, renewals, snapshot = rows[0][:5]
    if tip is None:
        return Head(is_first=bool(rows[0][-1])), now
    state = state_in(stream, snapshot, (row[5:] for row in rows if row[5] is not None))
    return Head(state, tip, lease_until, renewals), now


def state_in(stream: str, snapshot: bytes, calls: Iterable[Row] = ()) -> State:
    try:
        state, _ = read_snapshot(snapshot)
        for call in sorted(map(call_from_row, calls)):
            state.put(call)
    except (ValueError, TypeError, CorruptLog):
        raise unreadable_state(stream, snapshot) from None
    return state


def unreadable_state(stream: str, snapshot: bytes) -> CorruptLog:
    require_decrypted(stream, snapshot)
    cause = WHY_UNDECRYPTED if snapshot == UNDECRYPTED else "cannot be read"
    return CorruptLog(f"The stored state of {quoted(stream)} {cause}. Run `turnlog rebuild`.")


def fitting(sizes: Iterable[int], max_bytes: int) -> int:
    """Count the items up to and including the one that passes the limit."""
    totals = list(accumulate(sizes))
    return min(len(totals), 1 + sum(total < max_bytes for total in totals))


def with_files(row: StoredRow, files: Mapping[str, bytes]) -> StoredRow:
    return replace(row, state=put_back(row.state, files), message=row.message and put_back(row.message, files))


def whole_size(row: StoredRow) -> int:
    marks = marks_in(row.state) + marks_in(row.message)
    return len(row.state) + len(row.message or b"") + sum(mark.size * 4 // 3 for mark in marks)


def _or_all(bound: int | None) -> int:
    return NO_LIMIT if bound is None else bound
