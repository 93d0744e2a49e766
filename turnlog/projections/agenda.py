"""The index of what needs an answer. A conversation that no agent was asked in has no row, and pays nothing."""

from __future__ import annotations

from collections.abc import Iterable

from turnlog.domain import events as ev
from turnlog.domain.state import State
from turnlog.projections.base import Projection, Row, Table

_COLUMNS = ("agent", "due_at", "behind_calls", "given_up_at")


class AgendaProjection(Projection):
    """A lease is no event, so a row is due only once the head shows no live turn. `agenda.sql` joins the two."""

    table = Table("turnlog_agenda", _COLUMNS, key=0, changing=_COLUMNS)

    def rows(self, event: ev.DomainEvent, state: State) -> Iterable[Row]:
        if (agenda := state.agenda) is None:
            return ()
        agent, due_at, behind_calls = agenda.due or (None, None, False)
        return [(agent, due_at, int(behind_calls), agenda.given_up_at or None)]
