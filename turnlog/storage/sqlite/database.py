"""SQLite in WAL mode: one writing connection, and as many reading ones as are in use at once."""

from __future__ import annotations

import os
import random
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from types import TracebackType

from turnlog.domain.errors import ConfigurationError, Unavailable
from turnlog.domain.times import micros
from turnlog.projections.base import Row, Table
from turnlog.storage.database import (
    CLOSED,
    IN_CLEAR,
    NO_KEY,
    Clock,
    Database,
    DuplicateRow,
    Params,
    Transaction,
    Write,
    wait_to_migrate,
)
from turnlog.storage.group_commit import GroupCommit, Ticket
from turnlog.storage.sqlite.wal import WalFile
from turnlog.storage.statements import statements
from turnlog.storage.tables import insert_sql

_OLDEST = (3, 37)  # the first with STRICT tables
_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.008
_MEMORY = ":memory:"

_BATCH_SECONDS = 0.05  # then a batch commits, so that heartbeats and other processes get the file's lock

# SQLite checkpoints at 4 MB, but starts the WAL afresh only at a moment when no read uses it, which may never come.
LARGEST_WAL = 16 * 2**20  # bytes. Past this, a write waits for such a moment.
_WAIT_FOR_READS = 1.0  # seconds


class SQLite(Database):
    dialect = "sqlite"

    def __init__(self, path: str, clock: Clock | None, timeout: float) -> None:
        super().__init__(f"the SQLite file {path}", clock)
        self.patience = 0.8 * timeout  # seconds for which it waits for the write lock
        if sqlite3.sqlite_version_info < _OLDEST:
            raise ConfigurationError(f"turnlog needs SQLite 3.37 or newer. This Python has {sqlite3.sqlite_version}.")
        self._path = path if path == _MEMORY else os.path.abspath(path)
        self.location = os.path.realpath(path)
        self._sql = {name: sql.replace("clock_us()", ":clock") for name, sql in statements(self.dialect).items()}
        self._readers: list[sqlite3.Connection] = []
        self._alone = threading.Lock()  # held by a write that met no other. Those that come meanwhile commit together.
        self._writes = GroupCommit(self._commit_together)
        self._closed = False
        try:
            self._writer = self._open_writer()
        except (sqlite3.Error, OSError) as error:
            foreign = getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_NOTADB
            mend = "Name another file" if foreign else "Check that its folder exists and can be written to"
            raise ConfigurationError(f"Cannot open {self.description}: {error}. {mend}.") from None

    def query(self, name: str, params: Params) -> list[Row]:
        params["clock"] = self.estimate_now()
        return self._read(self._sql[name], params)

    def write(self, write: Write) -> bool:
        if self._writes.is_busy(None) or not self._alone.acquire(blocking=False):
            return bool(self._writes.submit(None, write))
        try:
            with self._writer as tx:
                return tx.write(write)
        finally:
            self._alone.release()

    def transaction(self) -> _Writer:
        return self._writer

    def estimate_now(self) -> int:
        # All who share the file share the host, so the host's clock is the database's.
        return micros(self.clock()) if self.clock else time.time_ns() // 1000

    def applied_migrations(self) -> set[int]:
        if not self._read("SELECT 1 FROM sqlite_schema WHERE name = 'turnlog_migrations'", {}):
            return set()
        return {number for (number,) in self._read("SELECT number FROM turnlog_migrations", {})}

    def migrating(self) -> _Writer:
        return _Migration(self, self._writer.connection, self._writer.wal, self._writer.lock)

    def scrub(self) -> None:
        if not self._writer.empty_wal(time.monotonic() + self.patience):
            raise Unavailable(f"The rows are deleted, but the WAL of {self.description} is still in use. Retry.")

    def drop_old_values(self) -> None:
        """Pages that another program wrote, as for a backup, can hold copies of rows that no delete overwrites."""
        self._writer.vacuum(time.monotonic() + self.patience)

    def close(self) -> None:
        with self._writer.lock:
            self._closed = True
            while self._readers:
                self._readers.pop().close()
            if self._writer.wal:
                self._writer.wal.close()
            self._writer.connection.close()  # it checkpoints only if it can shut all other connections out

    def unavailable(self, error: Exception) -> Exception:
        if self._closed:
            return ConfigurationError(CLOSED)
        return Unavailable(f"Cannot use {self.description}: {error}.")

    def _open_writer(self) -> _Writer:
        writer = _Writer(self, connection := self._connect(), None, threading.RLock())
        writer.run_when_free("PRAGMA journal_mode = WAL", time.monotonic() + self.patience)
        connection.execute("SELECT count(*) FROM sqlite_schema").fetchall()  # the first read creates the WAL
        if connection.execute("PRAGMA journal_mode").fetchone() == ("wal",):
            # SQLite's name for the file, with links resolved.
            (path,) = connection.execute("SELECT CAST(file AS BLOB) FROM pragma_database_list").fetchone()
            writer.wal = WalFile(path + b"-wal")
        connection.execute("PRAGMA busy_timeout = 0")
        return writer

    def _commit_together(self, batch: list[Ticket[Write]]) -> None:
        """Let the writes that have queued, of any conversations, share a transaction and so one sync."""
        tickets, is_open = list(batch), True
        while tickets:
            results: list[bool] = []
            try:
                with self._writer as tx:
                    if is_open:  # to those that came while it waited for the lock
                        batch += self._writes.take_all(None)
                        tickets, is_open = list(batch), False
                    deadline = time.monotonic() + _BATCH_SECONDS
                    for ticket in tickets:
                        results.append(tx.write(ticket.work))
                        if time.monotonic() > deadline:
                            break
            except DuplicateRow as error:
                tickets.pop(len(results)).finish(error=error)  # it fails alone, and the others are written again
                continue
            for ticket, result in zip(tickets, results, strict=False):
                ticket.finish(result)
            tickets = tickets[len(results) :]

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
        connection = sqlite3.connect(self._path, timeout=self.patience, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # without it, macOS leaves a commit in the drive's cache
        # Always on, since a page that splits leaves copies of rows that a later erasure could not find.
        connection.execute("PRAGMA secure_delete = ON")
        return connection


class _Writer(Transaction):
    """The connection for all writes and checkpoints. Entering it begins a transaction, for one thread at a time."""

    def __init__(
        self, database: SQLite, connection: sqlite3.Connection, wal: WalFile | None, lock: threading.RLock
    ) -> None:
        self.connection = connection
        self.wal = wal  # None in memory
        self.lock = lock
        self._next_in_line = threading.Lock()
        self._database = database
        self._stuck_size = 0  # of the WAL, when a long read last kept it from being emptied

    def __enter__(self) -> _Writer:
        self._acquire(deadline := time.monotonic() + self._database.patience)
        try:
            self._begin(deadline)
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
            self._release()
        if isinstance(error, sqlite3.IntegrityError) and str(error) == IN_CLEAR:
            raise ConfigurationError(
                f"Nothing was stored: {self._database.description} is encrypted. {NO_KEY}"
            ) from None
        if isinstance(error, sqlite3.IntegrityError):
            raise DuplicateRow from None
        if isinstance(error, sqlite3.Error):
            raise self._database.unavailable(error) from None

    def run_when_free(self, sql: str, deadline: float) -> None:
        if not (self._ran(sql) or _retry(lambda: self._ran(sql), deadline)):
            self.connection.execute(sql)  # once more, for SQLite's own error

    def empty_wal(self, deadline: float) -> bool:
        """Move the WAL's pages to the database and truncate it. Returns False if reads still use it at the deadline."""
        with self._outside_transaction(deadline):
            return self._truncate_wal(deadline)

    def vacuum(self, deadline: float) -> None:
        with self._outside_transaction(deadline):
            self.run_when_free("VACUUM", deadline)

    def query(self, name: str, params: Params) -> list[Row]:
        return self._run(name, params).fetchall()

    def execute(self, name: str, params: Params) -> int:
        return self._run(name, params).rowcount

    def insert(self, table: Table, tenant: str, conversation: str, rows: Sequence[Row]) -> None:
        self.connection.executemany(_insert(table), [(tenant, conversation, *row) for row in rows])

    def run_script(self, sql: str) -> None:
        for statement in _split(sql):  # executescript would commit, and so drop the lock
            self.connection.execute(statement)

    def _run(self, name: str, params: Params) -> sqlite3.Cursor:
        params["clock"] = self._database.estimate_now()
        return self.connection.execute(self._database._sql[name], params)

    @contextmanager
    def _outside_transaction(self, deadline: float) -> Iterator[None]:
        self._acquire(deadline)
        try:
            self._lock_wal(deadline)
            yield
        except sqlite3.Error as error:
            raise self._database.unavailable(error) from None
        finally:
            self._release()

    def _begin(self, deadline: float) -> None:
        self._lock_wal(deadline)
        self._bound_wal(deadline)
        self.run_when_free("BEGIN IMMEDIATE", deadline)  # another program may have SQLite's own lock

    def _ran(self, sql: str) -> bool:
        try:
            self.connection.execute(sql)
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            return False
        return True

    def _acquire(self, deadline: float) -> None:
        """Take the lock behind whoever waits for it. A lock alone lets a busy thread pass a heartbeat each time."""
        if self._next_in_line.acquire(False) or self._next_in_line.acquire(timeout=_left(deadline)):
            try:
                if self.lock.acquire(False) or self.lock.acquire(timeout=_left(deadline)):
                    return
            finally:
                self._next_in_line.release()
        raise self._locked()

    def _release(self) -> None:
        try:
            if self.wal:
                self.wal.unlock()
        finally:
            self.lock.release()

    def _lock_wal(self, deadline: float) -> None:
        if not (self._try_to_lock_wal() or _retry(self._try_to_lock_wal, deadline)):
            raise self._locked()

    def _try_to_lock_wal(self) -> bool:
        if self.wal and self.wal.closed:
            raise ConfigurationError(CLOSED)
        try:
            return not self.wal or self.wal.try_lock()
        except OSError as error:
            raise self._database.unavailable(error) from None

    def _locked(self) -> Unavailable:
        return Unavailable(f"Another write kept {self._database.description} locked for too long.")

    def _bound_wal(self, deadline: float) -> None:
        """A read that outlasts the wait, such as a backup, delays one write each time that the WAL doubles."""
        size = self.wal.size() if self.wal else 0
        if size <= LARGEST_WAL:
            self._stuck_size = 0
        elif not self._stuck_size <= size < 2 * self._stuck_size:
            self._stuck_size = size
            self._truncate_wal(min(deadline, time.monotonic() + _WAIT_FOR_READS))

    def _truncate_wal(self, deadline: float) -> bool:
        """It starts over at each try. SQLite's own wait is for one reader's slot, which new reads can keep in use."""
        return _retry(lambda: not self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0], deadline)


class _Migration(_Writer):
    def _begin(self, deadline: float) -> None:
        wait_to_migrate(self._try_to_lock_wal, self._database.description)
        wait_to_migrate(lambda: self._ran("BEGIN IMMEDIATE"), self._database.description)


def _left(deadline: float) -> float:
    return max(0, deadline - time.monotonic())


def _retry(attempt: Callable[[], bool], deadline: float) -> bool:
    """While another process has a lock, try again in short steps.

    SQLite's own wait backs off to 100 ms, so a busy process would keep others out for seconds, heartbeats too.
    """
    tries = 0
    while not attempt():
        if time.monotonic() > deadline:
            return False
        time.sleep(random.uniform(0, min(_LONGEST_PAUSE, _FIRST_PAUSE * (tries := tries + 1))))
    return True


@cache
def _insert(table: Table) -> str:
    return insert_sql(table, f"VALUES (?, ?{', ?' * len(table.columns)})")


def _split(script: str) -> Iterator[str]:
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
