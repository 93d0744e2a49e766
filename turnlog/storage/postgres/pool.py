"""Connections to PostgreSQL, and their pool, each with a short way for commits."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg import errors, pq
from psycopg_pool import ConnectionPool

from turnlog.projections.base import Row
from turnlog.storage.database import MOST_SHAPES
from turnlog.storage.postgres.compiler import CompiledStatement
from turnlog.storage.postgres.errors import ConnectionOptions

WAIT_SECONDS = 5
_KEEP_SECONDS = 60  # then the pool sees it again, and may retire it
_IDLE = pq.TransactionStatus.IDLE


class Connection(psycopg.Connection[Row]):
    """Sends a commit through libpq directly. psycopg's adapters would take longer than the rest of an append."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.due_back = 0.0
        self._writes: set[bytes] = set()

    def write(self, compiled: CompiledStatement, values: Sequence[Any]) -> bool:
        """Run a statement whose values are text, integers, bytes or None. Returns whether it gave a row."""
        formats = [type(value) is bytes for value in values]
        raw: list[Any] = [value if value is None or type(value) is bytes else str(value).encode() for value in values]
        name = compiled.prepared_as
        if name not in self._writes:
            if self.prepare_threshold is None or len(self._writes) >= MOST_SHAPES:
                return self._rows(self.pgconn.exec_params(compiled.sql, raw, None, formats)) > 0
            self._rows(self.pgconn.prepare(name, compiled.sql))
            self._writes.add(name)
        try:
            return self._rows(self.pgconn.exec_prepared(name, raw, formats)) > 0
        except errors.InvalidSqlStatementName:
            self._writes.remove(name)  # psycopg deallocates all after a rollback
            return self.write(compiled, values)

    def _rows(self, result: pq.abc.PGresult) -> int:
        if result.status != pq.ExecStatus.FATAL_ERROR:
            return result.ntuples
        if self.closed:
            raise errors.OperationalError(result.error_message.decode(errors="replace"))
        raise errors.error_from_result(result)


class Pool:
    """psycopg's pool, with the last connection kept at hand while nobody waits for one.

    The queue's bookkeeping is a tenth of an append, and it uses its connections in turn, so that none stays warm.
    """

    def __init__(self, options: ConnectionOptions, size: int) -> None:
        self._queue = ConnectionPool(
            connection_class=Connection,
            kwargs=options,
            min_size=1,
            max_size=size,
            timeout=WAIT_SECONDS,
            reconnect_timeout=2,  # give up early, so that the next request tries afresh and not after a long back-off
            name="turnlog",
            open=True,
        )
        self._queue.wait(WAIT_SECONDS)  # a first request that had to wait would open a second connection
        # A list's `pop` and `append` are atomic, so these need no lock.
        self._at_hand: list[Connection] = []
        self._waiting: list[None] = []

    def take(self) -> Connection:
        try:
            return self._at_hand.pop()
        except IndexError:
            self._waiting.append(None)
        try:
            self._release()  # one that came back before we were seen to wait
            connection = self._queue.getconn()
        finally:
            self._waiting.pop()
        connection.due_back = time.monotonic() + _KEEP_SECONDS
        return connection

    def give_back(self, connection: Connection) -> None:
        if self._at_hand or connection.pgconn.transaction_status != _IDLE or time.monotonic() > connection.due_back:
            self._queue.putconn(connection)
            return
        self._at_hand.append(connection)
        if self._waiting or self._queue.closed:
            self._release()

    def check(self) -> None:
        """Replace the idle connections that are broken."""
        self._release()
        self._queue.check()

    def close(self) -> None:
        self._queue.close()
        self._release()

    def _release(self) -> None:
        while True:
            try:
                connection = self._at_hand.pop()
            except IndexError:
                return
            self._queue.putconn(connection)
