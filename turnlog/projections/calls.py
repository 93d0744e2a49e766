"""The stored shape of the two table projections: a conversation's state, and its calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from turnlog.domain import jsonio
from turnlog.domain.conversation import State, TurnRecord
from turnlog.domain.tool_calls import CallRecord

# The first fields of a call are columns, for queries to filter on. The rest is one JSON array.
_COLUMNS = CallRecord._fields[: CallRecord._fields.index("key")]
CALL_COLUMNS = (*_COLUMNS, "due_at", "rest")


def call_to_row(call: CallRecord) -> tuple[Any, ...]:
    due_at = call.expires_at if call.state == "waiting" else call.retry_at
    return (*call[: len(_COLUMNS)], due_at, jsonio.dumps(call[len(_COLUMNS) : -1]))


def call_from_row(row: Sequence[Any]) -> CallRecord:
    return CallRecord(*row[: len(_COLUMNS)], *jsonio.loads(row[len(_COLUMNS) + 1]))


def state_to_bytes(state: State) -> bytes:
    calls = [call[:-1] for call in state.calls.values()]
    return jsonio.dumps((state.version, state.turn and tuple(state.turn), calls, *state[3:]))


def state_from_bytes(data: bytes) -> State:
    version, turn, calls, *rest = jsonio.loads(data)
    records = (CallRecord(*fields) for fields in calls)
    return State(version, turn and TurnRecord(*turn), {call.key: call for call in records}, *rest)
