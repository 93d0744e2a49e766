"""What the store needs of a database, and how a URL becomes one."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar

from turnlog.domain.errors import ConfigurationError
from turnlog.domain.times import micros
from turnlog.storage.statements import Table

Clock = Callable[[], float]
Row = tuple[Any, ...]
Params = dict[str, Any]
Shape = tuple[Any, ...]

CLOSED = "The store is closed. Connect again."
MOST_SHAPES = 64  # that one connection keeps prepared
_MOST_ROWS = 24  # in one statement


class DuplicateRow(Exception):
    """An insert met a row with the same key."""


@dataclass(slots=True)
class Write:
    """A guarded change to a conversation's head, and the rows that commit with it or not at all."""

    statement: str
    params: Params  # with `tenant` and `conversation`
    rows: list[tuple[Table, list[Row]]]

    def shape(self) -> Shape | None:
        """What decides the SQL that commits this in one statement, or None if it has too many rows for one."""
        shape: Shape = (self.statement,)
        total = 0
        for table, rows in self.rows:
            shape += (table, len(rows))
            total += len(rows)
        return shape if total <= _MOST_ROWS else None

    def with_cells(self, values: list[Any]) -> list[Any]:
        """Add the values of every row to those of the head."""
        for _, rows in self.rows:
            for row in rows:
                values += row
        return values


class Transaction(ABC):
    @abstractmethod
    def query(self, name: str, params: Params) -> list[Row]: ...

    @abstractmethod
    def execute(self, name: str, params: Params) -> int:
        """Run a named statement, and return how many rows it changed."""

    @abstractmethod
    def insert(self, table: Table, tenant: str, conversation: str, rows: Sequence[Row]) -> None: ...


class Database(ABC):
    """Safe to share between threads. Every method raises `Unavailable` while the database is away."""

    dialect: ClassVar[str]

    def __init__(self, description: str, clock: Clock | None) -> None:
        self.description = description  # fit for a log: it holds no password
        self.clock = clock  # stands in for the database's own, in tests
        self._offset = 0

    @abstractmethod
    def query(self, name: str, params: Params) -> list[Row]:
        """Run a named statement that only reads."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[Transaction]: ...

    @abstractmethod
    def applied_migrations(self) -> set[int]: ...

    @abstractmethod
    def apply_migrations(self) -> list[str]:
        """Under a lock, apply those that are missing, and return their names."""

    @abstractmethod
    def close(self) -> None: ...

    def write(self, write: Write) -> bool:
        """Commit the write, unless its guard fails."""
        tenant, conversation = write.params["tenant"], write.params["conversation"]
        with self.transaction() as tx:
            if not tx.execute(write.statement, write.params):
                return False
            for table, rows in write.rows:
                tx.insert(table, tenant, conversation, rows)
        return True

    def scrub(self) -> None:  # noqa: B027
        """After an erasure, clear deleted rows out of the database's files, where that can be done."""

    def now(self) -> int:
        return self.note_time(self.query("select_clock", {})[0][0])

    def note_time(self, now: int) -> int:
        self._offset = now - time.monotonic_ns() // 1000
        return now

    def estimate_now(self) -> int:
        """Guess the database's time from its last reading. A write that relies on this must have it checked."""
        return micros(self.clock()) if self.clock else time.monotonic_ns() // 1000 + self._offset


def open_database(url: str, *, schema: str | None = None, pool_size: int = 10, clock: Clock | None = None) -> Database:
    scheme, found, rest = url.partition("://")
    if scheme == "sqlite" and rest.startswith("/") and len(rest) > 1:
        if schema is not None:
            raise ConfigurationError("A schema can be named only for PostgreSQL.")
        if "?" in rest:  # it would become part of the file's name, and so open another database than was meant
            raise ConfigurationError("An SQLite URL takes no options. Leave out the '?' and what follows it.")
        from turnlog.storage.sqlite.database import SQLite

        return SQLite(rest[1:], clock)
    if scheme in ("postgresql", "postgres") or (not found and "=" in url):
        from turnlog.storage.postgres.database import Postgres

        return Postgres(url, schema, pool_size, clock)
    if found and scheme.startswith(("sqlite+", "postgresql+")):
        raise ConfigurationError(f"The database URL names a driver. Begin it with {scheme.partition('+')[0]}:// alone.")
    raise ConfigurationError(
        "The database URL is not one that turnlog reads. Use sqlite:///relative.db, sqlite:////absolute.db "
        "or postgresql://user@host/database."
    )
