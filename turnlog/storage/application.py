"""The eventsourcing application: loading a conversation's head, and committing a decision on it."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

from eventsourcing.application import Application
from eventsourcing.persistence import EventStore, IntegrityError
from eventsourcing.utils import Environment, EnvType

from turnlog.domain import events as ev
from turnlog.domain.conversation import ConversationAggregate, State
from turnlog.domain.decision import Decision
from turnlog.domain.errors import CorruptLog, quoted
from turnlog.domain.tool_calls import CallRecord
from turnlog.projections.activity import activity_rows
from turnlog.projections.calls import call_from_row, call_to_row, state_from_bytes, state_to_bytes
from turnlog.storage.codec import EventMapper, StoredRow
from turnlog.storage.database import Database, DuplicateRow, Params, Row, Transaction, Write
from turnlog.storage.recorder import NO_LIMIT, Recorder, keys_of
from turnlog.storage.statements import ACTIVITY, ANSWERS, CALLS, Table

# How far the database's clock may be ahead of a guessed time. It may never be behind.
_GUESS_TOLERANCE = 250_000


class Head(NamedTuple):
    """Where a conversation's log ends."""

    state: State = State()
    tip: int = 0
    lease_until: int = 0  # a heartbeat elsewhere may since have moved it later


class Answer(NamedTuple):
    """What a request under an idempotency key was told."""

    key: str
    fingerprint: bytes
    at: int
    json: bytes


class Log(Application[str]):
    """Writes go to the event store directly: `save` would load nothing that `commit` needs, and costs more."""

    def __init__(self, database: Database) -> None:
        self.database = database
        super().__init__()

    def __del__(self) -> None:
        pass  # the database is closed by its owner, and the library's own clean-up fails at interpreter exit

    def construct_env(self, name: str, env: EnvType | None = None) -> Environment:
        return Environment(name, {})  # the host's own eventsourcing settings are not meant for us

    def construct_mapper(self) -> EventMapper:
        return EventMapper()

    def construct_recorder(self) -> Any:
        return Recorder(self.database)  # it keeps no notification log, which would queue all writers

    def construct_event_store(self) -> EventStore[str]:
        return EventStore(self.mapper, self.recorder)

    def load(self, stream: str) -> tuple[Head, int]:
        """Return the head, which is empty for an unknown conversation, and the database's time."""
        now, tip, lease_until, state = self.database.query("select_head", keys_of(stream))[0]
        self.database.note_time(now)
        if tip is None:
            return Head(), now
        try:
            return Head(state_from_bytes(state), tip, lease_until), now
        except (ValueError, TypeError):
            raise CorruptLog(f"The stored state of {quoted(stream)} cannot be read. Run `turnlog rebuild`.") from None

    def commit(self, head: Head, d: Decision, *, guessed_time: bool, answer: Answer | None = None) -> Head | None:
        """Store what was decided on `head`. Returns the new head, or None if that head was out of date."""
        state = d.state
        tip = d.nonce if d.events else head.tip
        params = head_columns(d.stream, state, tip)
        params["lease"] = state.turn.lease if d.renews and state.turn else None
        params["old_tip"] = head.tip
        params["lease_limit"] = head.lease_until if head.state.turn and head.lease_until <= d.now else NO_LIMIT
        params["earliest"] = d.now if guessed_time else 0
        params["latest"] = d.now + _GUESS_TOLERANCE if guessed_time else NO_LIMIT
        if head.state.version == 0:
            statement = "insert_head"
        else:
            statement = "advance_head_and_turn" if d.renews or state.turn != head.state.turn else "advance_head"
        rows = projected_rows(d, d.events)
        if answer is not None:
            rows.append((ANSWERS, [answer]))
        try:
            self.events.put(d.events, write=Write(statement, params, rows))
        except IntegrityError:
            # A write that was sent again, after its connection broke, conflicts with its own first copy.
            if not d.events or self.commit_id(d.stream, state.version) != tip:
                return None
        return Head(state, tip, d.lease_until)

    def read(
        self, stream: str, after: int = 0, until: int | None = None, limit: int | None = None
    ) -> list[ev.DomainEvent]:
        return cast("list[ev.DomainEvent]", list(self.events.get(stream, gt=after, lte=until, limit=limit)))

    def read_in(self, tx: Transaction, stream: str) -> list[ev.DomainEvent]:
        """Read a whole log on a transaction's own connection."""
        rows = tx.query("select_events", keys_of(stream) | {"after": 0, "until": NO_LIMIT, "limit": NO_LIMIT})
        return cast("list[ev.DomainEvent]", [self.mapper.to_domain_event(StoredRow(stream, *row)) for row in rows])

    def messages(self, stream: str, after: int, until: int) -> list[bytes]:
        return [
            row[0] for row in self.database.query("select_messages", keys_of(stream) | {"after": after, "until": until})
        ]

    def commit_id(self, stream: str, version: int) -> int | None:
        rows = self.database.query("select_commit_id", keys_of(stream) | {"version": version})
        return rows[0][0] if rows else None

    def holds(self, stream: str, head: Head) -> bool:
        """Say whether the log still leads up to this head, so that what was read of it belongs together."""
        return self.commit_id(stream, head.state.version) == head.tip

    def event_at(self, stream: str, version: int) -> ev.DomainEvent | None:
        return next(iter(self.read(stream, version - 1, version)), None)

    def call_at(self, stream: str, version: int) -> CallRecord | None:
        rows = self.database.query("select_call", keys_of(stream) | {"version": version})
        return call_from_row(rows[0]) if rows else None

    def calls_with_id(self, stream: str, call_id: str) -> list[CallRecord]:
        rows = self.database.query("select_calls_with_id", keys_of(stream) | {"call_id": call_id})
        return [call_from_row(row) for row in rows]

    def answer(self, stream: str, key: str) -> tuple[bytes, bytes] | None:
        """Return the fingerprint and the answer of the request that first used a key."""
        rows = self.database.query("select_answer", keys_of(stream) | {"key": key})
        return (rows[0][0], rows[0][1]) if rows else None

    def keep_answer(self, stream: str, answer: Answer) -> bool:
        """Store an answer that no one commit gave. Returns False if its key is taken."""
        try:
            with self.database.transaction() as tx:
                tx.insert(ANSWERS, **keys_of(stream), rows=[answer])
        except DuplicateRow:
            return False
        return True


def head_columns(stream: str, state: State, tip: int) -> Params:
    tenant, _, conversation = stream.partition("/")
    return {
        "tenant": tenant,
        "conversation": conversation,
        "version": state.version,
        "tip": tip,
        "created_at": state.created_at,
        "updated_at": state.updated_at,
        "turn_id": state.turn.id if state.turn else None,
        "resumable_for": state.turn.resumable_for if state.turn else 0,
        "state": state_to_bytes(state),
    }


def projected_rows(conversation: ConversationAggregate, events: list[ev.DomainEvent]) -> list[tuple[Table, list[Row]]]:
    """The rows that these events, which the conversation has just folded, add to the projections or change."""
    rows: list[tuple[Table, list[Row]]] = []
    if conversation.changed:
        rows.append((CALLS, [call_to_row(call) for call in conversation.changed.values()]))
    if activity := activity_rows(conversation, events):
        rows.append((ACTIVITY, activity))
    return rows
