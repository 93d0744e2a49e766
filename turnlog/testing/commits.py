"""Counting a trial's commits, and cutting a store off from its database at one of them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal, NamedTuple, TypeVar, cast

from turnlog.domain.errors import Unavailable
from turnlog.projections.base import Row, Table
from turnlog.services.commit.pending_command import PendingCommand
from turnlog.services.engine import Engine
from turnlog.storage.codec import type_name
from turnlog.storage.database import Database, Params, Transaction, Write
from turnlog.storage.tables import EVENTS

R = TypeVar("R")
Side = Literal["before", "after"]
_TOPIC = EVENTS.columns.index("topic")


class CrashPoint(NamedTuple):
    side: Side
    commit: int  # the first is 1


class Commits:
    """Those of one trial that store events. Heartbeats and chunks come when they will, and so are no steps."""

    def __init__(self, crash_at: CrashPoint | None, most: int) -> None:
        self.lock = threading.RLock()  # held by every write, so that none is under way when a crash comes
        self.count = 0
        self.story: list[str] = []  # a line for each commit, and one for the crash
        self.crash: str | None = None
        self.are_too_many = False
        self._crash_at, self._most = crash_at, most

    def is_fatal(self, side: Side, what: str) -> bool:
        """Hear of a commit that is about to be made or has been, and say whether its process dies there."""
        number = self.count + 1
        if side == "after":
            self.count = number
            self.story.append(f"{number:>4}  {what}")
        elif number > self._most:
            self.are_too_many = True
            return True
        if self.crash is not None or self._crash_at != (side, number):
            return False
        self.crash = f"{side} commit {number} ({what})"
        self.story.append("      -- the crash --")
        return True


class MortalDatabase(Database):
    """One process's way to a shared database. Once the process has died, it stores nothing."""

    def __init__(self, shared: Database, commits: Commits, on_death: Callable[[], object] = lambda: None) -> None:
        super().__init__(shared.description, shared.clock)
        vars(self).update(dialect=shared.dialect, has_outbox=shared.has_outbox)
        self.is_dead = False
        self.has_committed = False
        self.spares_first = False  # its first commit is no step
        self._shared, self._commits, self._on_death = shared, commits, on_death

    def die(self) -> None:
        with self._commits.lock:
            self.is_dead = True
        self._on_death()

    def query(self, name: str, params: Params) -> list[Row]:
        self._require_life()
        return self._shared.query(name, params)

    def write(self, write: Write) -> bool:
        with self._commits.lock:
            self._pass("before", what := _describe(write.params.get("conversation"), write.rows))
            if is_stored := self._shared.write(write):
                self._pass("after", what)
            return is_stored

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with self._commits.lock:
            self._require_life()
            with self._shared.transaction() as shared:
                yield cast("Transaction", tx := _NotingTransaction(shared))
                self._pass("before", what := "; ".join(filter(None, tx.described)))
            self._pass("after", what)

    def applied_migrations(self) -> set[int]:
        return self._shared.applied_migrations()

    def migrating(self) -> AbstractContextManager[Transaction]:
        return self._shared.migrating()

    def close(self) -> None:
        """The shared database outlives its processes."""

    def _pass(self, side: Side, what: str) -> None:
        self._require_life()
        if not what:
            return
        is_spared = self.spares_first and not self.has_committed
        self.has_committed |= side == "after"
        if is_spared and side == "after":
            self._commits.story.append(f"      {what}")
        elif not is_spared and self._commits.is_fatal(side, what):
            self.die()
            self._require_life()

    def _require_life(self) -> None:
        if self.is_dead:
            raise Unavailable("The test has crashed this process.")


class UngroupedEngine(Engine):
    """Commands that wait together would share a commit by chance, and so hide the step between them."""

    def run(self, work: PendingCommand[R]) -> R:
        work.shares = False
        return super().run(work)


class _NotingTransaction:
    def __init__(self, shared: Transaction) -> None:
        self.described: list[str] = []
        self._shared = shared

    def write(self, write: Write) -> bool:
        if is_stored := self._shared.write(write):
            self.described.append(_describe(write.params["conversation"], write.rows))
        return is_stored

    def __getattr__(self, name: str) -> Any:
        return getattr(self._shared, name)


def _describe(conversation: object, tables: Sequence[tuple[Table, Sequence[Row]]]) -> str:
    """Name a write's events. One without events gets no words."""
    types = [type_name(row[_TOPIC]) for table, rows in tables if table is EVENTS for row in rows]
    return f"{', '.join(dict.fromkeys(types))} in {conversation!r}" if types else ""
