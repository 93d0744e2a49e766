"""psycopg's pool, made to leave a server that is gone, frozen or read-only."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import TypeVar

import psycopg
from psycopg import errors, pq
from psycopg_pool import ConnectionPool, PoolTimeout

from turnlog.storage.postgres.connection import Connection
from turnlog.storage.postgres.deadlines import Deadlines
from turnlog.storage.postgres.errors import ConnectionOptions, Unanswered

R = TypeVar("R")
Start = Callable[[Connection, float], R]  # given a connection and its deadline
_RECONNECT_SECONDS = 1.0


class Pool:
    """Opens its first connection when one is first asked for.

    Once a deadline has passed while no connection was answered, callers fail at once, and one of them at a time asks
    whether the database is back. Otherwise each request that had queued for a thread would wait anew.
    """

    def __init__(
        self, options: ConnectionOptions, size: int, deadlines: Deadlines, on_stale: Callable[[], None]
    ) -> None:
        self._connections = ConnectionPool(
            connection_class=Connection,
            kwargs=options,
            min_size=0,
            max_size=size,
            reconnect_timeout=0,  # its own tries back off for minutes. `_wait` tries again for as long as it waits.
            name="turnlog",
            open=True,
        )
        self._deadlines = deadlines
        self._on_stale = on_stale
        self._answered_at = 0.0
        self._is_silent = False
        self._probing = threading.Lock()

    def take(self, start: Start[R]) -> tuple[Connection, R]:
        """Take a connection and do the first work on it, which must be safe to do twice. Then call `give_back`."""
        if self._is_silent:
            self._probe()
        return self._start(start, time.monotonic() + self._deadlines.answer, again=True)

    def give_back(self, connection: Connection, error: BaseException | None = None) -> bool:
        """Returns whether the error shows that new connections are needed, which may reach another server."""
        is_stale = isinstance(error, errors.ReadOnlySqlTransaction) or (
            isinstance(error, psycopg.Error) and connection.closed
        )
        if isinstance(error, Unanswered):
            self._note_silence()
        elif not connection.closed:
            self._answered_at = time.monotonic()
        if is_stale:
            self._on_stale()
        if connection.pgconn.transaction_status != pq.TransactionStatus.IDLE:
            connection.close()  # the pool would roll it back, with no deadline
        self._connections.putconn(connection)
        return is_stale

    def drain(self) -> None:
        self._connections.drain()

    def close(self) -> None:
        self._connections.close(timeout=1)

    def _start(self, start: Start[R], deadline: float, *, again: bool) -> tuple[Connection, R]:
        connection = self._wait(deadline)
        try:
            return connection, start(connection, deadline)
        except BaseException as error:
            if not (self.give_back(connection, error) and again and time.monotonic() < deadline):
                raise
        return self._start(start, deadline, again=False)

    def _wait(self, deadline: float) -> Connection:
        while True:
            try:
                return self._connections.getconn(min(_RECONNECT_SECONDS, deadline - time.monotonic()))
            except PoolTimeout:
                if time.monotonic() >= deadline:
                    self._note_silence()
                    raise

    def _note_silence(self) -> None:
        self._is_silent = time.monotonic() > self._answered_at + self._deadlines.probe

    def _probe(self) -> None:
        if not self._probing.acquire(blocking=False):
            raise Unanswered("it has stopped answering")
        try:
            deadline = time.monotonic() + self._deadlines.probe
            connection, _ = self._start(lambda taken, by: taken.run_script(b"SELECT", by), deadline, again=True)
            self.give_back(connection)
            self._is_silent = False
        finally:
            self._probing.release()
