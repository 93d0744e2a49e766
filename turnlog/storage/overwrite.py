"""Rewriting stored events in place, with every copy that turnlog keeps of them. Only redaction does this."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.attachments import take_out
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.ids import minted_version
from turnlog.storage import rebuild
from turnlog.storage.application import Conversations
from turnlog.storage.codec import EventMapper, StoredRow, decode
from turnlog.storage.commit import commit_in
from turnlog.storage.database import NO_LIMIT, Database, Params, Transaction, keys_of
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries.search import forget
from turnlog.storage.tables import ATTACHMENTS, ERASURES

_ANSWERS_AT_ONCE = 50


class Overwrite(ABC):
    """What becomes of each kind of copy in one conversation. Where nothing changes, an equal value is returned."""

    replacement = ""  # see `Redacted.replacement`

    @abstractmethod
    def events(self, before: list[ev.DomainEvent]) -> list[ev.DomainEvent]:
        """It is given the whole log in order: a response's events together, and the others one by one."""

    @abstractmethod
    def answer(self, value: Any) -> Any:
        """The JSON of an idempotency record."""

    @abstractmethod
    def taints(self, chunks: list[Any]) -> bool:
        """Say whether the chunks of the turn that is running must go."""

    @abstractmethod
    def record(self, conversation: ConversationAggregate) -> None:
        """Add the events that go with the change, if there was one."""


def overwrite(
    database: Database, app: Conversations, stream: str, change: Overwrite, receipt_id: str, actor: str
) -> int:
    """Rewrite one conversation in one transaction. Returns how many events changed."""
    keys = keys_of(stream)
    with database.transaction() as tx, rebuild.holding(tx, stream) as locked:
        if locked is None:
            return 0
        log = EventLog(tx)
        head, now = log.load(stream)
        versions = _overwrite_events(tx, stream, change)
        _overwrite_answers(tx, keys, change)
        _drop_chunks(tx, keys, head.state.turn.id if head.state.turn else "", change)
        if versions:
            forget(tx, stream)
            conversation = app.repository.at_head(stream, head, now, actor)
            change.record(conversation)
            conversation.emit(
                ev.Redacted,
                receipt_id=receipt_id,
                versions=tuple(versions),
                actor=actor,
                replacement=change.replacement,
            )
            commit_in(tx, conversation, outbox=database.has_outbox)
            rebuild.store(tx, stream, rebuild.project(map(decode, log.all_rows(stream, attachments=False))))
        tx.insert(ERASURES, **keys, rows=[(receipt_id, now, actor, len(versions), "redaction")])
    return len(versions)


def _overwrite_events(tx: Transaction, stream: str, change: Overwrite) -> list[int]:
    keys, versions, in_use = keys_of(stream), [], set[str]()
    for row, before, after in _changed(EventLog(tx).all_rows(stream), change):
        files: dict[str, bytes] = {}
        row = row if after == before else EventMapper().to_stored_event(after)
        cells = {"state": take_out(row.state, files), "message": row.message and take_out(row.message, files)}
        in_use |= files.keys()
        if after != before:
            versions.append(row.originator_version)
            tx.execute("overwrite_event", keys | cells | {"version": row.originator_version, "topic": row.topic})
            tx.insert(ATTACHMENTS, **keys, rows=list(files.items()))
    tx.execute("delete_other_attachments", keys | {"digests": json.dumps(list(in_use))})
    return versions


def _changed(
    rows: Iterable[StoredRow], change: Overwrite
) -> Iterator[tuple[StoredRow, ev.DomainEvent, ev.DomainEvent]]:
    """Yield each row with its event, as it is and as it is to be."""
    held: list[StoredRow] = []
    events: list[ev.DomainEvent] = []
    for row in rows:
        event = decode(row)
        if not (isinstance(event, ev.ToolCallIssued) or (isinstance(event, ev.MessageAppended) and event.continues)):
            yield from zip(held, events, change.events(events), strict=True)
            held, events = [], []
        held.append(row)
        events.append(event)
    yield from zip(held, events, change.events(events), strict=True)


def _overwrite_answers(tx: Transaction, keys: Params, change: Overwrite) -> None:
    """The records stay, or a request that is sent again would store its text anew."""
    key = ""
    while rows := tx.query("select_answers", keys | {"after": key, "limit": _ANSWERS_AT_ONCE}):
        for key, data in rows:
            if (after := change.answer(before := jsonio.loads(data))) != before:
                tx.execute("overwrite_answer", keys | {"key": key, "answer": jsonio.dumps(after)})


def _drop_chunks(tx: Transaction, keys: Params, turn_id: str, change: Overwrite) -> None:
    """A text may be spread over chunks, so none is mended. Those of a running turn keep their numbers, as null."""
    turn = minted_version(turn_id) or 0
    tx.execute("delete_old_chunks", keys | {"live": turn, "cutoff": NO_LIMIT})
    chunks = tx.query("select_chunks", keys | {"turn": turn, "after": 0, "limit": NO_LIMIT})
    if change.taints([jsonio.loads(data) for _, data in chunks]):
        tx.execute("blank_chunks", keys | {"turn": turn, "data": b"null"})
