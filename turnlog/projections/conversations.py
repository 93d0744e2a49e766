"""One row for each conversation: its state, and the columns that lists and sweeps go by.

This row is also the aggregate's snapshot, and the guard of every write. Storage adds the columns for the guard and
the lease, which no event holds.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.agenda import Agenda
from turnlog.domain.descent import Descent
from turnlog.domain.retention import Retention
from turnlog.domain.state import Details, State
from turnlog.domain.turns import TurnRecord
from turnlog.projections.base import Projection, Row, Table

_COLUMNS = (
    "version",
    "created_at",
    "updated_at",
    "last_message_at",
    "held_from",
    "turn_id",
    "lease",
    "grace",
    "cancelled",
    "snapshot",
)
HEADS = Table("turnlog_conversations", _COLUMNS, key=0, changing=_COLUMNS)
_NO_TURN = (None, 0, 0, 0)
# Fields of format 2. The upgrade replays the conversations that used the first four, and nothing needs the others.
_OF_FORMAT_2 = ("source", "source_since", "parent_since", "forked_at", "last_input", "verbatim")


class ConversationsProjection(Projection):
    table = HEADS

    def rows(self, event: ev.DomainEvent, state: State) -> Iterable[Row]:
        turn = state.turn
        lease = _NO_TURN if turn is None else (turn.id, turn.lease, turn.resumable_for, int(turn.cancelled))
        held_from = min(state.calls.values()).version if state.calls else None
        times = (state.created_at, state.updated_at, state.last_message_at)
        return [(state.version, *times, held_from, *lease, write_snapshot(state))]


def write_snapshot(state: State) -> bytes:
    """The calls have a table of their own, so the snapshot only counts the open ones."""
    fields, (owner, title, metadata, parent) = vars(state).copy(), state.details
    fields["turn"] = state.turn and state.turn._asdict()
    fields["details"] = {"owner": owner, "title": title, "metadata": metadata, "parent": parent}
    fields["open_calls"] = len(state.open_calls) if state.calls else 0
    del fields["calls"], fields["recalled"], fields["descent"], fields["agenda"], fields["retention"]
    if any(state.descent):
        fields["descent"] = state.descent.as_json()
    if state.agenda is not None:
        fields["agenda"] = state.agenda.as_json()
    if any(state.retention):
        fields["retention"] = state.retention._asdict()
    return jsonio.dumps(fields)


def read_snapshot(data: bytes) -> tuple[State, int]:
    """Return the state without its calls, and how many are open. Raises `ValueError` or `TypeError`."""
    fields: dict[str, Any] = dict(jsonio.loads(data))
    fields["turn"] = fields.get("turn") and TurnRecord(**fields["turn"])
    fields["details"] = Details(**fields.get("details", {}))
    if descent := fields.get("descent"):
        fields["descent"] = Descent.read(**descent)
    if "agenda" in fields:
        fields["agenda"] = Agenda.read(fields["agenda"])
    if "retention" in fields:
        fields["retention"] = Retention(**fields["retention"])
    open_calls = fields.pop("open_calls", 0)
    for name in _OF_FORMAT_2:
        fields.pop(name, None)
    return State(**fields), open_calls
