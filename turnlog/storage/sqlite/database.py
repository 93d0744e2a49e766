"""SQLite in WAL mode: one writing connection, and as many reading ones as are in use at once."""

from __future__ import annotations

import os
import random
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count
from types import NoneType, TracebackType

from turnlog.domain.errors import ConfigurationError, Unavailable
from turnlog.domain.times import micros
from turnlog.storage.database import (
    CLOSED,
    MOST_SHAPES,
    Clock,
    Database,
    DuplicateRow,
    Params,
    Row,
    Shape,
    Transaction,
    Write,
)
from turnlog.storage.schema import CREATE_LEDGER, pending
from turnlog.storage.sqlite.triggers import CompiledTrigger, compile_write
from turnlog.storage.statements import Table, statements

_OLDEST = (3, 37)  # the first with STRICT tables
_BUSY_SECONDS = 30
_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.008
_MEMORY = ":memory:"

# To bind bytes or None, sqlite3 looks for an adapter, and raises and drops an exception when it finds none.
# These give each value back as it is, and spare an append about ten such exceptions.
sqlite3.adapters.setdefault((bytes, sqlite3.PrepareProtocol), bytes)
sqlite3.adapters.setdefault((NoneType, sqlite3.PrepareProtocol), {}.get)


class SQLite(Database):
    dialect = "sqlite"

    def __init__(self, path: str, clock: Clock | None) -> None:
        super().__init__(f"the SQLite file {path}", clock)
        if sqlite3.sqlite_version_info < _OLDEST:
            raise ConfigurationError(f"turnlog needs SQLite 3.37 or newer. This Python has {sqlite3.sqlite_version}.")
        self._path = path if path == _MEMORY else os.path.abspath(path)
        self._sql = {name: sql.replace("clock_us()", ":clock") for name, sql in statements(self.dialect).items()}
        self._readers: list[sqlite3.Connection] = []
        self._writes: dict[Shape, CompiledTrigger] = {}
        self._views = count()
        self._closed = False
        try:
            self._writer = _Writer(self, self._connect())
            self._writer.run_when_free("PRAGMA journal_mode = WAL")
            self._writer.connection.execute("PRAGMA busy_timeout = 0")
        except sqlite3.Error as error:
            foreign = getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_NOTADB
            mend = "Name another file" if foreign else "Check that its folder exists and can be written to"
            raise ConfigurationError(f"Cannot open {self.description}: {error}. {mend}.") from None

    def query(self, name: str, params: Params) -> list[Row]:
        params["clock"] = self.estimate_now()
        return self._read(self._sql[name], params)

    def write(self, write: Write) -> bool:
        # A lease starts when the file's lock is held, so that a slow heartbeat cannot shorten a later one's.
        shape = None if write.params["lease"] is not None else write.shape()
        if shape is None or (shape not in self._writes and len(self._writes) >= MOST_SHAPES):
            return super().write(write)
        writer, tries, began = self._writer, 0, time.monotonic()
        with writer.lock:
            while True:
                try:
                    compiled = self._writes.get(shape) or self._compile(shape, write)
                    write.params["clock"] = self.estimate_now()
                    writer.cursor.execute(compiled.sql, write.with_cells(list(compiled.first_values(write.params))))
                    return True
                except sqlite3.IntegrityError:
                    return False
                except sqlite3.Error as error:
                    if not _waited(error, tries := tries + 1, began):
                        raise self.unavailable(error) from None

    def transaction(self) -> _Writer:
        return self._writer

    def estimate_now(self) -> int:
        # All who share the file share the host, so the host's clock is the database's.
        return micros(self.clock()) if self.clock else time.time_ns() // 1000

    def applied_migrations(self) -> set[int]:
        if not self._read("SELECT 1 FROM sqlite_schema WHERE name = 'turnlog_migrations'", {}):
            return set()
        return {number for (number,) in self._read("SELECT number FROM turnlog_migrations", {})}

    def apply_migrations(self) -> list[str]:
        with self._writer as tx:
            run = tx.connection.execute
            run(CREATE_LEDGER)
            missing = pending(self, {number for (number,) in run("SELECT number FROM turnlog_migrations")})
            for migration in missing:
                for statement in _split(migration.sql):  # executescript would commit, and so drop the lock
                    run(statement)
                run("INSERT INTO turnlog_migrations VALUES (?, ?)", (migration.number, migration.name))
        return [migration.name for migration in missing]

    def scrub(self) -> None:
        # A reading connection waits for others in SQLite's own way, holding new writers off meanwhile.
        deadline = time.monotonic() + _BUSY_SECONDS
        while self._read("PRAGMA wal_checkpoint(TRUNCATE)", {})[0][0]:
            if time.monotonic() > deadline:
                raise Unavailable(f"The rows are deleted, but the WAL of {self.description} is still in use. Retry.")
            time.sleep(_LONGEST_PAUSE)

    def close(self) -> None:
        with self._writer.lock:
            self._closed = True
            while self._readers:
                self._readers.pop().close()
            self._writer.connection.close()

    def unavailable(self, error: sqlite3.Error) -> Exception:
        if self._closed:
            return ConfigurationError(CLOSED)
        return Unavailable(f"Cannot use {self.description}: {error}.")

    def _compile(self, shape: Shape, write: Write) -> CompiledTrigger:
        compiled = compile_write(f"commit_{next(self._views)}", self._sql[write.statement], write)
        for statement in compiled.setup:
            self._writer.cursor.execute(statement)
        self._writes[shape] = compiled
        return compiled

    def _read(self, sql: str, params: Params) -> list[Row]:
        try:
            if self._path == _MEMORY or self._closed:
                with self._writer.lock:
                    return self._writer.connection.execute(sql, params).fetchall()
            try:
                connection = self._readers.pop()
            except IndexError:
                connection = self._connect()
            try:
                return connection.execute(sql, params).fetchall()
            finally:
                self._readers.append(connection)
        except sqlite3.Error as error:
            raise self.unavailable(error) from None

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA synchronous = FULL")
        # Always on, since a page that splits leaves copies of rows that a later erasure could not find.
        connection.execute("PRAGMA secure_delete = ON")
        return connection


class _Writer(Transaction):
    """The writing connection. Entering it begins a transaction, for one thread at a time."""

    def __init__(self, database: SQLite, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.cursor = connection.cursor()
        self.lock = threading.RLock()
        self._database = database

    def __enter__(self) -> _Writer:
        self.lock.acquire()
        try:
            self.run_when_free("BEGIN IMMEDIATE")
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            try:
                if error is None:
                    self.connection.execute("COMMIT")
            finally:
                if self.connection.in_transaction:
                    self.connection.execute("ROLLBACK")
        except sqlite3.Error as failure:
            error = error or failure
        finally:
            self.lock.release()
        if isinstance(error, sqlite3.IntegrityError):
            raise DuplicateRow from None
        if isinstance(error, sqlite3.Error):
            raise self._database.unavailable(error) from None

    def run_when_free(self, sql: str) -> None:
        tries, began = 0, time.monotonic()
        while True:
            try:
                self.connection.execute(sql)
                return
            except sqlite3.Error as error:
                if not _waited(error, tries := tries + 1, began):
                    raise

    def query(self, name: str, params: Params) -> list[Row]:
        return self._run(name, params).fetchall()

    def execute(self, name: str, params: Params) -> int:
        return self._run(name, params).rowcount

    def insert(self, table: Table, tenant: str, conversation: str, rows: Sequence[Row]) -> None:
        self.connection.executemany(_insert(table), [(tenant, conversation, *row) for row in rows])

    def _run(self, name: str, params: Params) -> sqlite3.Cursor:
        params["clock"] = self._database.estimate_now()
        return self.connection.execute(self._database._sql[name], params)


def _waited(error: sqlite3.Error, tries: int, began: float) -> bool:
    """If another process has the file's write lock, wait a short step, and say to try again.

    SQLite's own wait backs off to 100 ms, so a busy process would keep others out for seconds, heartbeats too.
    """
    if getattr(error, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > began + _BUSY_SECONDS:
        return False
    time.sleep(random.uniform(0, min(_LONGEST_PAUSE, _FIRST_PAUSE * tries)))
    return True


@cache
def _insert(table: Table) -> str:
    return table.insert(f"VALUES (?, ?{', ?' * len(table.columns)})")


def _split(script: str) -> Iterator[str]:
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
