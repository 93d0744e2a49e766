"""What a projection is, and how events are fed to one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

from turnlog.domain import events as ev
from turnlog.domain.state import State

Row = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Table:
    """A table whose rows each belong to one conversation. In SQL, `tenant` and `conversation` precede `columns`."""

    name: str
    columns: tuple[str, ...]
    key: int = 1  # how many of the first columns tell one conversation's rows apart
    changing: tuple[str, ...] = ()  # what a later row with the same key overwrites
    keeps_first: bool = False  # a later row with the same key is ignored. With neither of the two, it is an error.

    def merged(self, first: Row, later: Row) -> Row:
        """What the database makes of two rows with one key."""
        if not (self.changing or self.keeps_first):
            raise ValueError(f"{self.name} was given two rows with one key, and declares nothing as changing")
        cells = zip(self.columns, first, later, strict=True)
        return tuple(new if column in self.changing else old for column, old, new in cells)


class Projection(Protocol):
    """A pure function from events to rows. It may not read the database or a clock."""

    table: Table
    # The events that it is called for. With none listed, it is called once, for the last event of a commit.
    follows: tuple[type[ev.DomainEvent], ...] = ()
    copied_by_forks: bool = True  # if not, a fork has no rows for the events that it copied

    def rows(self, event: Any, state: State) -> Iterable[Row]:
        """Return the rows that the event adds or changes. `state` is the conversation's just after it."""


class Projector:
    """Collects the rows that a run of one conversation's events leaves in each table."""

    def __init__(self, projections: Sequence[Projection]) -> None:
        self._projections: tuple[Any, ...] = tuple(projections)
        self._followers = _followers(self._projections)
        self._rows: dict[Table, dict[Row, Row]] = {}

    def take(self, event: ev.DomainEvent, state: State) -> None:
        if type(event) is ev.Forked:
            for projection in self._projections:
                if not projection.copied_by_forks:
                    self._rows.pop(projection.table, None)
        for projection in self._followers[type(event)]:
            for row in projection.rows(event, state):
                self._add(projection.table, row)

    def extend(self, later: Projector) -> None:
        """Add the rows of the events that come next."""
        for table, rows in later._rows.items():
            for row in rows.values():
                self._add(table, row)

    def finish(self, last: ev.DomainEvent, state: State) -> dict[Table, list[Row]]:
        tables = {}
        for projection in self._followers[None]:
            if rows := list(projection.rows(last, state)):
                tables[projection.table] = rows
        for table, held in self._rows.items():
            tables[table] = list(held.values())
        return tables

    def _add(self, table: Table, row: Row) -> None:
        held, key = self._rows.setdefault(table, {}), row[: table.key]
        held[key] = table.merged(held[key], row) if key in held else row


@cache
def _followers(projections: tuple[Any, ...]) -> dict[Any, list[Projection]]:
    """The projections that follow each type of event, and under None, those that follow a commit's end."""
    of_events = {kind: [p for p in projections if issubclass(kind, p.follows)] for kind in ev.EVENT_TYPES.values()}
    return {None: [p for p in projections if not p.follows], **of_events}
