"""Verifying the log and its projections, and making the projections again. Both are safe beside live writers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from turnlog.domain import events as ev
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import CorruptLog
from turnlog.projections.transcript.result import Rendering
from turnlog.projections.transcript.timeline import Timeline
from turnlog.services.engine import Engine
from turnlog.services.maintenance.audit import audit
from turnlog.storage.application import head_columns, projected_rows
from turnlog.storage.database import Transaction
from turnlog.storage.recorder import keys_of, stream_id
from turnlog.storage.statements import HEADS, PROJECTED

_HEAD_COLUMNS = ("version", "tip", "created_at", "updated_at", "turn_id", "resumable_for", "state")


def count_conversations(engine: Engine) -> int:
    return int(engine.database.query("count_conversations", {})[0][0])


def streams(engine: Engine) -> Iterator[str]:
    """Yield every conversation of every tenant that any table knows."""
    place = ("", "")
    while rows := engine.database.query("next_stream", {"tenant": place[0], "conversation": place[1]}):
        place = rows[0]
        yield stream_id(*place)


def verify(engine: Engine, stream: str) -> list[str]:
    """Return each way in which a conversation breaks a promise, or its projections differ from its events."""
    keys = keys_of(stream)
    try:
        with engine.database.transaction() as tx:
            heads = tx.query("lock_head", keys)
            events, tip = _read(engine, tx, stream)
            stored = {table: Counter(tx.query(f"all_{table.name}", keys)) for table in PROJECTED}
    except CorruptLog as error:
        return [error.detail]
    if faults := list(audit(events)):
        return faults
    if not events:
        return ["it has projections and no events"] if heads or any(stored.values()) else []

    conversation = ConversationAggregate.replay(events)
    expected = head_columns(stream, conversation.state, tip)
    if not heads:
        faults.append(f"its row in {HEADS.name} is missing")
    elif heads[0][0] > conversation.version:
        faults.append(f"its log ends at event {conversation.version}, but once reached {heads[0][0]}: events are lost")
    elif wrong := [name for name, value in zip(_HEAD_COLUMNS, heads[0], strict=False) if value != expected[name]]:
        faults.append(f"its row in {HEADS.name} differs from the events in: {', '.join(wrong)}")
    made = {table: Counter(rows) for table, rows in projected_rows(conversation, events)}
    for table in PROJECTED:
        rows = made.get(table, Counter())
        if differing := {row[0] for row in (rows - stored[table]) + (stored[table] - rows)}:
            faults.append(f"{len(differing)} of its rows in {table.name} differ from the events")
    return faults + _transcript_faults(conversation, events)


def rebuild(engine: Engine, stream: str) -> None:
    """Replace a conversation's projections by what its events say. A live lease stays as it is."""
    keys = keys_of(stream)
    with engine.database.transaction() as tx:
        tx.query("lock_head", keys)
        events, tip = _read(engine, tx, stream)
        if fault := next(audit(events), None):
            raise CorruptLog(f"Its log is damaged, and was left alone: {fault}.")
        conversation = ConversationAggregate.replay(events)
        if events:
            lease = conversation.turn.lease if conversation.turn else None
            tx.execute("replace_head", head_columns(stream, conversation.state, tip) | {"lease": lease})
        else:
            tx.execute(f"delete_{HEADS.name}", keys)
        for table in PROJECTED:
            tx.execute(f"delete_{table.name}", keys)
        for table, rows in projected_rows(conversation, events):
            tx.insert(table, keys["tenant"], keys["conversation"], rows)
    engine.forget(stream)


def _read(engine: Engine, tx: Transaction, stream: str) -> tuple[list[ev.DomainEvent], int]:
    events = engine.log.read_in(tx, stream)
    if not events:
        return [], 0
    return events, tx.query("select_commit_id", keys_of(stream) | {"version": events[-1].originator_version})[0][0]


def _transcript_faults(conversation: ConversationAggregate, events: list[ev.DomainEvent]) -> list[str]:
    """Render the transcript the long way, in the format of the newest message."""
    stored = [event for event in events if isinstance(event, ev.WithMessage) and event.message is not None]
    if conversation.open_calls or not stored:
        return []
    try:
        rendered = Rendering(stored[-1].format, None).catch_up(Timeline(events).steps()).messages
    except Exception as error:  # damage can take any shape, and must not stop the run
        return [f"its transcript cannot be rendered ({type(error).__name__})"]
    if conversation.verbatim is not None and rendered != [event.message for event in stored]:
        return ["its stored messages are marked as its transcript, but render otherwise"]
    return []
