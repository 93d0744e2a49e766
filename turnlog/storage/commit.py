"""What a commit writes: the guarded change to a conversation's head, and the rows that go with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

from turnlog.domain.attachments import take_out
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import CorruptLog, quoted
from turnlog.domain.state import Head
from turnlog.projections.base import Projector, Row, Table
from turnlog.projections.conversations import HEADS
from turnlog.storage.codec import EventMapper, StoredRow
from turnlog.storage.database import NO_LIMIT, Params, Transaction, Write, keys_of
from turnlog.storage.tables import ANSWERS, ATTACHMENTS, EVENTS, OUTBOX

# How far the database's clock may be ahead of a guessed time. It may never be behind.
_GUESS_TOLERANCE = 250_000
OF_REQUEST = 16  # bytes of a fingerprint, which a redaction cuts off


class Answer(NamedTuple):
    """What a request under an idempotency key was told."""

    key: str
    fingerprint: bytes
    at: int
    json: bytes


def head_after(conversation: ConversationAggregate) -> Head:
    """Where the log ends once the aggregate is saved."""
    state, head = conversation.state, conversation.head
    tip = conversation.nonce if conversation.events else head.tip
    return Head(state.copy() if state.recalled else state, tip, conversation.lease_until, head.renewals, head.is_first)


def plan_write(run: Sequence[ConversationAggregate], answers: Sequence[Answer], *, guessed_time: bool) -> Write:
    """Plan the commit of one conversation's aggregates, each made from the head that the one before it left.

    The recorder adds the events.
    """
    first, last, moves_lease = run[0], None, False
    params, projector = _guard(first, guessed_time), cast("Projector", first.projector)
    for conversation in run:
        if conversation is not first:
            projector.extend(cast("Projector", conversation.projector))
        if conversation.events:
            last = conversation
            moves_lease |= conversation.renews or conversation.state.turn != conversation.head.state.turn
    if last is None:
        return Write("check_head", params, [(ANSWERS, list(answers))] if answers else [])

    rows = projector.finish(last.events[-1], last.state)
    params.update(zip(HEADS.columns, rows.pop(HEADS)[0], strict=True))
    params["tip"] = last.nonce
    if answers:
        rows[ANSWERS] = list(answers)
    statement = "advance_head_and_turn" if moves_lease else "advance_head"
    return Write(statement if first.head.state.version else "insert_head", params, list(rows.items()))


def event_rows(events: Sequence[StoredRow], commit_id: int, *, outbox: bool) -> list[tuple[Table, list[Row]]]:
    """The rows that store one commit's events, with their attachments and their way into the notification log."""
    files: dict[str, bytes] = {}
    rows: list[Row] = []
    for event in events:
        state, message = take_out(event.state, files), event.message and take_out(event.message, files)
        rows.append((event.originator_version, commit_id, event.at, event.topic, state, message))
    tables = [(EVENTS, rows)]
    if files:
        tables.append((ATTACHMENTS, list(files.items())))
    if outbox:
        tables.append((OUTBOX, [(events[0].originator_version, events[-1].originator_version, commit_id)]))
    return tables


def commit_in(tx: Transaction, conversation: ConversationAggregate, *, outbox: bool) -> None:
    """Store an aggregate's events inside a transaction that has locked its head."""
    write = plan_write([conversation], (), guessed_time=False)
    stored = [EventMapper().to_stored_event(event) for event in conversation.events]
    write.rows += event_rows(stored, conversation.nonce, outbox=outbox)
    if not tx.write(write):
        raise CorruptLog(f"The stored state of {quoted(conversation.id)} changed under its lock.")


def lapsed_at(head: Head, now: int) -> int | None:
    """When the latest of the leases that have run out did so, if any has."""
    end = _job_lapsed_at(head, now) if head.state.calls else None
    if _turn_has_lapsed(head, now):
        return max(head.lease_until, end or 0)
    return end


def _guard(conversation: ConversationAggregate, guessed_time: bool) -> Params:
    head, now, params = conversation.head, conversation.now, keys_of(conversation.id)
    params["old_tip"] = head.tip
    params["lease_limit"] = head.lease_until if _turn_has_lapsed(head, now) else NO_LIMIT
    params["renewals_limit"] = NO_LIMIT if _job_lapsed_at(head, now) is None else head.renewals
    params["earliest"], params["latest"] = (now, now + _GUESS_TOLERANCE) if guessed_time else (-NO_LIMIT, NO_LIMIT)
    return params


def _turn_has_lapsed(head: Head, now: int) -> bool:
    """A turn that was left has no holder, whose heartbeat could race or have been kept away."""
    return (turn := head.state.turn) is not None and head.lease_until <= now and not turn.was_left


def _job_lapsed_at(head: Head, now: int) -> int | None:
    latest = None
    for call in head.state.calls.values():
        if call.lease is not None and (end := call.lease_until or 0) <= now:
            latest = max(end, latest or 0)
    return latest
