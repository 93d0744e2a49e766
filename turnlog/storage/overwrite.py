"""Rewriting stored events in place, with every copy that turnlog keeps of them. Only redaction does this."""

from __future__ import annotations

import json
import secrets
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.attachments import take_out
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.ids import minted_version
from turnlog.domain.turns import TurnRecord
from turnlog.storage import rebuild
from turnlog.storage.application import Conversations
from turnlog.storage.codec import EventMapper, StoredRow, decode
from turnlog.storage.commit import OF_REQUEST
from turnlog.storage.database import NO_LIMIT, Params, Transaction, keys_of
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries.erasure import StoredReceipt
from turnlog.storage.queries.search import forget
from turnlog.storage.tables import ANSWERS, ATTACHMENTS, CHUNKS, ERASURES

_ANSWERS_AT_ONCE = 50
_OVERWRITTEN_ANSWERS = replace(ANSWERS, changing=("fingerprint", "answer"))
_OVERWRITTEN_CHUNKS = replace(CHUNKS, changing=("data",))


class Overwrite(ABC):
    """What becomes of each kind of copy in one conversation. Where nothing changes, an equal value is returned."""

    replacement = ""  # see `Redacted.replacement`
    ends_any_turn = False  # even where the log did not hold the text, since a turn may be streaming it

    @abstractmethod
    def events(self, before: list[ev.DomainEvent]) -> list[ev.DomainEvent]:
        """It is given the whole log in order: a response's events together, and the others one by one."""

    @abstractmethod
    def answer(self, value: Any) -> Any:
        """The JSON of an idempotency record."""

    @abstractmethod
    def record(self, conversation: ConversationAggregate) -> None:
        """Add the events that go with the change, if there was one."""


@dataclass(frozen=True)
class Redactor:
    """Who redacts, in which turn of their own, and under which receipt."""

    actor: str
    turn_id: str | None = None
    receipt_id: str = field(default_factory=lambda: secrets.token_hex(12))


def overwrite(
    app: Conversations, tx: Transaction, conversation: ConversationAggregate, change: Overwrite, by: Redactor
) -> int:
    """Rewrite a conversation that was loaded under `rebuild.holding`. Returns how many events changed."""
    stream = conversation.id
    keys = keys_of(stream)
    versions = _overwrite_events(tx, stream, change)
    _overwrite_answers(tx, keys, change)
    if versions or change.ends_any_turn:
        _drop_chunks(tx, keys, conversation.state.turn)
        conversation.end_for_redaction(by.turn_id)
    if versions:
        forget(tx, stream)
        change.record(conversation)
        conversation.emit(
            ev.Redacted,
            receipt_id=by.receipt_id,
            versions=tuple(versions),
            actor=by.actor,
            replacement=change.replacement,
        )
    app.save_held(tx, conversation)
    if versions:
        rebuild.store(tx, stream, rebuild.project(map(decode, EventLog(tx).all_rows(stream, attachments=False))))
    receipt = StoredReceipt(by.receipt_id, conversation.now, by.actor, len(versions), "redaction")
    tx.insert(ERASURES, **keys, rows=[receipt])
    return len(versions)


def rehearse(tx: Transaction, stream: str, change: Overwrite) -> Iterator[ev.DomainEvent]:
    """Yield the events that would be overwritten, and store nothing."""
    return (before for _, before, after in _changed(EventLog(tx).all_rows(stream), change) if after != before)


def _overwrite_events(tx: Transaction, stream: str, change: Overwrite) -> list[int]:
    keys, versions, in_use = keys_of(stream), [], set[str]()
    for row, before, after in _changed(EventLog(tx).all_rows(stream), change):
        files: dict[str, bytes] = {}
        row = row if after == before else EventMapper().to_stored_event(after)
        cells = {"state": take_out(row.state, files), "message": row.message and take_out(row.message, files)}
        in_use |= files.keys()
        if after != before:
            versions.append(row.originator_version)
            tx.execute(
                "overwrite_event", keys | cells | {"version": row.originator_version, "topic": row.topic, "at": row.at}
            )
            tx.insert(ATTACHMENTS, **keys, rows=list(files.items()))
    tx.execute("delete_other_attachments", keys | {"digests": json.dumps(list(in_use))})
    return versions


def _changed(
    rows: Iterable[StoredRow], change: Overwrite
) -> Iterator[tuple[StoredRow, ev.DomainEvent, ev.DomainEvent]]:
    """Yield each row with its event, as it is and as it is to be."""
    held: deque[StoredRow] = deque()

    def decoded(row: StoredRow) -> ev.DomainEvent:
        held.append(row)
        return decode(row)

    for events in by_response(map(decoded, rows)):
        for before, after in zip(events, change.events(events), strict=True):
            yield held.popleft(), before, after


def by_response(events: Iterable[ev.DomainEvent]) -> Iterator[list[ev.DomainEvent]]:
    """Group a log as `Overwrite.events` takes it."""
    held: list[ev.DomainEvent] = []
    for event in events:
        if held and not _is_of_one_response(held[0], event):
            yield held
            held = []
        held.append(event)
    yield held


def _is_of_one_response(first: ev.DomainEvent, event: ev.DomainEvent) -> bool:
    """A response may have been appended item by item, under one id."""
    if not isinstance(event, ev.MessageAppended):
        return isinstance(event, ev.ToolCallIssued)
    given = first.response_id if isinstance(first, ev.MessageAppended) else None
    return event.continues or (given is not None and given == event.response_id)


def _overwrite_answers(tx: Transaction, keys: Params, change: Overwrite) -> None:
    """The records stay, or a request that is sent again would store its text anew."""
    key = ""
    while rows := tx.query("select_answers", keys | {"after": key, "limit": _ANSWERS_AT_ONCE}):
        changed = []
        for key, fingerprint, at, data in rows:
            after = change.answer(before := jsonio.loads(data))
            # A fingerprint begins with a digest of its whole request, from which a short text could be guessed.
            rest = fingerprint[OF_REQUEST:] if len(fingerprint) >= OF_REQUEST else fingerprint
            if (rest, after) != (fingerprint, before):
                changed.append((key, rest, at, data if after == before else jsonio.dumps(after)))
        tx.insert(_OVERWRITTEN_ANSWERS, **keys, rows=changed)


def _drop_chunks(tx: Transaction, keys: Params, turn: TurnRecord | None) -> None:
    """A text may be spread over chunks, or half published, so none is kept. The last turn's keep their numbers."""
    live = (minted_version(turn.id) if turn else None) or 0
    tx.execute("delete_old_chunks", keys | {"live": live, "cutoff": NO_LIMIT})
    (count,) = tx.query("count_chunks", keys | {"turn": live})[0]
    tx.insert(_OVERWRITTEN_CHUNKS, **keys, rows=[(live, number + 1, 0, 0, b"null") for number in range(count)])
