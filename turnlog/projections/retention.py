"""The index of holds, expiries and deferred overwrites. A conversation that never had one has no row."""

from __future__ import annotations

from collections.abc import Iterable

from turnlog.domain import events as ev
from turnlog.domain.retention import RETENTION_EVENTS
from turnlog.domain.state import State
from turnlog.projections.base import Projection, Row, Table

_COLUMNS = ("held_at", "expires_at", "deferred")


class RetentionProjection(Projection):
    table = Table("turnlog_retention", _COLUMNS, key=0, changing=_COLUMNS)
    follows = (*RETENTION_EVENTS, ev.Forked)
    copied_by_forks = False

    def rows(self, event: ev.DomainEvent, state: State) -> Iterable[Row]:
        kept = state.retention
        if kept.deferred or not isinstance(event, ev.Forked):
            yield (kept.held_at, kept.expires_at, kept.deferred)
