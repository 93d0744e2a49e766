"""One row for each tool call, as it is now. What queries filter on has a column, and the rest is JSON."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.errors import CorruptLog
from turnlog.domain.state import State
from turnlog.domain.tool_calls import CallRecord, idempotency_key
from turnlog.projections.base import Projection, Row, Table

_FIXED = ("version", "call_id", "name")
_FIELDS = (*_FIXED, "state", "turn_id", "reason", "outcome", "since", "closed_at", "lease", "claim_id")
_COLUMNS = (*_FIELDS, "held", "unsettled", "known", "settled_at", "due_at", "grace", "rest")
CALLS = Table("turnlog_calls", (*_COLUMNS, "key_prefix"), changing=_COLUMNS[len(_FIXED) :])
# A job's heartbeats write `renewed_at`, which the projection leaves alone.
CALL_COLUMNS = (*_FIELDS, "renewed_at", "rest")
_REST = [
    (index, name, CallRecord._field_defaults.get(name))
    for index, name in enumerate(CallRecord._fields)
    if name not in (*CALL_COLUMNS, "arguments")
]
_fields_of = attrgetter(*_FIELDS)


class CallsProjection(Projection):
    table = CALLS
    follows = (
        ev.ToolCallIssued,
        ev.ToolCallStarted,
        ev.ToolCallReleased,
        ev.CallApproved,
        ev.ChildCalled,
        ev.RetryScheduled,
        ev.EffectPublished,
        ev.WithOutput,
        ev.TurnBegan,
        ev.TurnLeft,
        ev.Forked,
    )

    def rows(self, event: Any, state: State) -> Iterable[Row]:
        stream = event.originator_id
        if type(event) is ev.TurnBegan:
            return [_row(stream, state.call(key)) for key in event.adopted]
        if type(event) is ev.TurnLeft:
            return [_row(stream, call) for call in state.running_in(event.turn_id)]
        if type(event) is ev.Forked:
            return [_row(stream, call) for call in (*state.calls.values(), *state.recalled.values())]
        return [_row(stream, state.call(event.key))]


def call_from_row(row: Sequence[Any]) -> CallRecord:
    """Read the values of `CALL_COLUMNS`."""
    try:
        rest = jsonio.loads(row[len(CALL_COLUMNS) - 1])
    except ValueError:
        raise CorruptLog("A stored call was changed, or its key is lost. `turnlog verify` names it.") from None
    call = CallRecord(**dict(zip(CALL_COLUMNS[:-1], row, strict=False)), **rest)
    return call._replace(children=tuple(call.children)) if call.children else call


def key_prefix(key: str) -> int:
    """An idempotency key's first 60 bits. They find its call, and keep small an index that has every call."""
    return int(key[:15], 16)


def _row(stream: str, call: CallRecord) -> Row:
    rest = {name: call[index] for index, name, default in _REST if call[index] != default}
    grace = call.resumable_for if call.lease is not None and call.closed_at is None else 0
    settled_at = None if call.inherited else call.settled_at  # a settlement is listed once, where it can be corrected
    standing = (int(call.is_held), int(call.is_unsettled), call.known, settled_at, _due_at(call), grace)
    return (*_fields_of(call), *standing, jsonio.dumps(rest), key_prefix(idempotency_key(stream, call)))


def _due_at(call: CallRecord) -> int | None:
    """When a sweep should first look at the call, if that goes by a time of its own."""
    if call.lease is not None:
        return max(call.since + call.lease, call.retry_at or 0)
    return call.expires_at if call.state in ("waiting", "detached") else call.retry_at
