"""Making a conversation's projections again from its events, and comparing them with what is stored."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from turnlog.domain import events as ev
from turnlog.domain.state import State
from turnlog.projections import PROJECTIONS
from turnlog.projections.base import Projector, Row, Table
from turnlog.projections.conversations import HEADS
from turnlog.projections.transcript.saved import RENDERINGS
from turnlog.storage.database import Database, Transaction, keys_of, stream_id
from turnlog.storage.event_log import EventLog
from turnlog.storage.tables import projected_tables

_BRIEF = 50_000  # microseconds


@dataclass
class Projected:
    """What a conversation's events say."""

    state: State = field(default_factory=State)
    rows: dict[Table, list[Row]] = field(default_factory=dict)


def project(events: Iterable[ev.DomainEvent]) -> Projected:
    state, projector, event = State(), Projector(PROJECTIONS), None
    for event in events:
        state.evolve(event)
        projector.take(event, state)
    return Projected() if event is None else Projected(state, projector.finish(event, state))


def count_conversations(source: Database | Transaction) -> int:
    return int(source.query("count_conversations", {})[0][0])


def streams(source: Database | Transaction) -> Iterator[str]:
    """Yield every conversation of every tenant that any table knows."""
    place = ("", "")
    while rows := source.query("next_streams", {"tenant": place[0], "conversation": place[1]}):
        place = min(rows)
        yield stream_id(*place)


@contextmanager
def holding(tx: Transaction, stream: str) -> Iterator[tuple[int, int] | None]:
    """Hold the conversation's writers off until the transaction ends. Yields its version and its tip.

    Heartbeats are held off too, so the time inside the block is added to the leases that were running.
    """
    keys = keys_of(stream)
    rows = tx.query("lock_head", keys)
    (locked_at,) = tx.query("select_clock", {})[0]
    yield (rows[0][0], rows[0][1]) if rows else None
    if (held := tx.query("select_clock", {})[0][0] - locked_at) > _BRIEF:
        span = keys | {"since": locked_at, "held": held}
        tx.execute("postpone_turn", span)
        if tx.execute("postpone_jobs", span):
            tx.execute("count_renewal", keys)


def stored_rows(tx: Transaction, stream: str) -> dict[Table, list[Row]]:
    return {table: tx.query(f"all_{table.name}", keys_of(stream)) for table in projected_tables()}


def store(tx: Transaction, stream: str, projected: Projected) -> None:
    """Mend the rows that differ from what the events say. A lease that is running stays as it is.

    Saved renderings are deleted, since the events may have been rewritten.
    """
    keys = keys_of(stream)
    tx.execute(f"delete_{RENDERINGS.name}", keys)
    for table, stored in stored_rows(tx, stream).items():
        rows = projected.rows.get(table, [])
        if table is HEADS and rows:
            tip = EventLog(tx).commit_id(stream, projected.state.version) or 0
            tx.execute("replace_head", keys | dict(zip(HEADS.columns, rows[0], strict=True)) | {"tip": tip})
            continue
        wrong, right = set(stored) - set(rows), set(stored) & set(rows)
        if wrong and not right:
            tx.execute(f"delete_{table.name}", keys)
        for row in wrong if right else ():
            tx.execute(f"delete_one_{table.name}", keys | dict(zip(table.columns[: table.key], row, strict=False)))
        if missing := [row for row in rows if row not in right]:
            tx.insert(table, keys["tenant"], keys["conversation"], missing)
