"""A connection on which no wait is unbounded.

Statements go through libpq directly. A statement outside a transaction is sent in one pipeline with the server's
timeouts, which then last for that statement alone. That takes no session state and no further round trip. psycopg's
own pipeline can do the same, but adds more than a tenth to the cost of an append.
"""

from __future__ import annotations

import time
from collections.abc import Generator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import psycopg
from psycopg import adapt, errors, pq
from psycopg.abc import Transformer
from psycopg.pq.abc import PGresult
from psycopg.waiting import Ready, Wait

from turnlog.projections.base import Row
from turnlog.storage.postgres.errors import Unanswered

MOST_PREPARED = 256  # statements on one connection
_AS_BINARY, _AS_FITS = adapt.PyFormat.BINARY, adapt.PyFormat.AUTO


class StatementOutcome(NamedTuple):
    rows: list[Row]
    changed: int


class Connection(psycopg.Connection[Row]):
    """Each method takes a `deadline` on the monotonic clock. When that passes, the connection is closed."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._names: dict[tuple[bytes, tuple[int, ...] | None], bytes] = {}

    def run(self, sql: bytes, values: Sequence[Any], deadline: float) -> StatementOutcome:
        """Run a statement inside a transaction."""
        adapter, params = self._dump(values)
        if (name := self._names.get((sql, adapter.types))) is None:
            # The server does not count a client as idle between a statement's text and its values. So the text goes
            # first and alone, and a client that freezes while it sends large values loses its locks.
            self.pgconn.send_prepare(name := self._next_name(), sql, adapter.types)
            _check(self._results(deadline))
            self._keep(name, sql, adapter)
        self.pgconn.send_query_prepared(name, params, adapter.formats, pq.Format.BINARY)
        return _outcome(adapter, self._results(deadline))

    def run_alone(self, preamble: bytes, sql: bytes, values: Sequence[Any], deadline: float) -> StatementOutcome:
        """Run a statement behind a preamble, as one transaction and in one round trip."""
        if (preamble, ()) not in self._names and self._next_name():
            self.run(preamble, (), deadline)
        (adapter, params), pgconn = self._dump(values), self.pgconn
        pgconn.enter_pipeline_mode()
        if preamble_name := self._names.get((preamble, ())):
            pgconn.send_query_prepared(preamble_name, None)
        else:
            pgconn.send_query_params(preamble, None)
        if is_new := (name := self._names.get((sql, adapter.types), b"")) == b"":
            pgconn.send_prepare(name := self._next_name(), sql, adapter.types)
        pgconn.send_query_prepared(name, params, adapter.formats, pq.Format.BINARY)
        pgconn.pipeline_sync()
        results = self._results(deadline)
        if is_new and results[1].status == pq.ExecStatus.COMMAND_OK:
            self._keep(name, sql, adapter)
        return _outcome(adapter, results)

    def run_script(self, sql: bytes, deadline: float) -> None:
        """Run statements that have no parameters."""
        self.pgconn.send_query(sql)
        _check(self._results(deadline))

    def commit_by(self, deadline: float) -> None:
        if self.pgconn.transaction_status == pq.TransactionStatus.INERROR:  # COMMIT would roll back, and succeed
            raise errors.InFailedSqlTransaction("a statement of the transaction had failed")
        self.run_script(b"COMMIT", deadline)

    @cached_property
    def _adapter(self) -> Transformer:
        """It keeps the converter that it has found for each type."""
        return adapt.Transformer(self)

    def _dump(self, values: Sequence[Any]) -> tuple[Transformer, Sequence[Any]]:
        # As text, an array of payloads would be escaped, and double in size.
        formats = [_AS_BINARY if type(value) is list and value else _AS_FITS for value in values]
        return self._adapter, self._adapter.dump_sequence(values, formats)

    def _next_name(self) -> bytes:
        """An empty name keeps nothing. Behind a pooler, the next transaction may get another server connection."""
        keeps = self.prepare_threshold is not None and len(self._names) < MOST_PREPARED
        return b"turnlog_%d" % len(self._names) if keeps else b""

    def _keep(self, name: bytes, sql: bytes, adapter: Transformer) -> None:
        if name:
            self._names[sql, adapter.types] = name

    def _results(self, deadline: float) -> list[PGresult]:
        try:
            return self.wait(self._exchange(deadline))
        except BaseException:
            self.close()  # an answer may still come, and would be taken for that of the next statement
            raise

    def _exchange(self, deadline: float) -> Generator[Wait, Ready | int, list[PGresult]]:
        """Send what is queued and read its results. psycopg wakes this when the socket is ready, and every 0.1 s."""
        pgconn, results = self.pgconn, list[PGresult]()
        while True:
            while (unsent := pgconn.flush()) or pgconn.is_busy():
                if (yield Wait.RW if unsent else Wait.R):
                    pgconn.consume_input()
                elif time.monotonic() > deadline:
                    raise Unanswered("it did not answer in time")
            result = pgconn.get_result()
            if self.closed:
                raise errors.OperationalError("the connection was lost")
            if result is None:
                if not pgconn.pipeline_status:
                    return results
            elif result.status == pq.ExecStatus.PIPELINE_SYNC:
                pgconn.exit_pipeline_mode()
                return results
            else:
                results.append(result)


def preamble_for(settings: Mapping[str, int]) -> bytes:
    """A statement that makes the settings hold until its transaction ends."""
    calls = (f"set_config('{name}', '{value}', true)" for name, value in settings.items())
    return f"SELECT {', '.join(calls)}".encode()


def _check(results: list[PGresult]) -> None:
    for result in results:
        if result.status == pq.ExecStatus.FATAL_ERROR:
            raise errors.error_from_result(result)


def _outcome(adapter: Transformer, results: list[PGresult]) -> StatementOutcome:
    _check(results)
    adapter.set_pgresult(result := results[-1])
    rows = adapter.load_rows(0, result.ntuples, tuple)
    adapter.set_pgresult(None)  # or an idle connection would hold its last answer in memory
    return StatementOutcome(rows, result.command_tuples or 0)
