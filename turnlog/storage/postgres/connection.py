"""A connection on which no wait is unbounded.

Statements go through libpq directly. A statement outside a transaction is sent in one pipeline with the server's
timeouts, which then last for that statement alone. That takes no session state and no further round trip. psycopg's
own pipeline can do the same, but adds more than a tenth to the cost of an append.
"""

from __future__ import annotations

import time
from collections.abc import Generator, Mapping, Sequence
from functools import cached_property
from itertools import count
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
_Key = tuple[bytes, tuple[int, ...] | None]  # a statement, and the types of its values


class StatementOutcome(NamedTuple):
    rows: list[Row]
    changed: int


class Connection(psycopg.Connection[Row]):
    """Each method takes a `deadline` on the monotonic clock. When that passes, the connection is closed."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._names: dict[_Key, bytes] = {}
        self._numbers = count()

    def run(self, sql: bytes, values: Sequence[Any], deadline: float) -> StatementOutcome:
        """Run a statement inside a transaction."""
        params, types, formats = self._dump(values)
        if (name := self._names.get(key := (sql, types))) is None:
            # The server does not count a client as idle between a statement's text and its values. So the text goes
            # first and alone, and a client that freezes while it sends large values loses its locks.
            self.pgconn.send_prepare(name := self._name(key), sql, types)
            try:
                _check(self._results(deadline))
            except psycopg.Error:
                self._names.pop(key, None)
                raise
        self.pgconn.send_query_prepared(name, params, formats, pq.Format.BINARY)
        _check(results := self._results(deadline))
        return StatementOutcome(self._rows(results[-1]), results[-1].command_tuples or 0)

    def run_alone(
        self, preamble: bytes, statements: Sequence[tuple[bytes, Sequence[Any]]], deadline: float
    ) -> list[list[Row]]:
        """Run statements behind a preamble, as one transaction and in one round trip."""
        dumped = [(sql, self._dump(values)) for sql, values in ((preamble, ()), *statements)]
        pgconn, sent = self.pgconn, list[_Key | None]()  # for each result, the statement that it prepares
        pgconn.enter_pipeline_mode()
        for sql, (params, types, formats) in dumped:
            if (name := self._names.get(key := (sql, types))) is None:
                pgconn.send_prepare(name := self._name(key), sql, types)
                sent.append(key)
            pgconn.send_query_prepared(name, params, formats, pq.Format.BINARY)
            sent.append(None)
        pgconn.pipeline_sync()
        results = list(zip(sent, self._results(deadline), strict=False))
        for prepared, result in results:
            if prepared and result.status != pq.ExecStatus.COMMAND_OK:
                self._names.pop(prepared, None)
        _check([result for _, result in results])
        _, *answers = (result for prepared, result in results if not prepared)
        return [self._rows(answer) for answer in answers]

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

    def _dump(self, values: Sequence[Any]) -> tuple[Sequence[Any], tuple[int, ...] | None, list[pq.Format] | None]:
        """Return the values as they are sent, with their types and formats."""
        # As text, an array of payloads would be escaped, and double in size.
        formats = [_AS_BINARY if type(value) is list and value else _AS_FITS for value in values]
        return self._adapter.dump_sequence(values, formats), self._adapter.types, self._adapter.formats

    def _rows(self, result: PGresult) -> list[Row]:
        self._adapter.set_pgresult(result)
        rows = self._adapter.load_rows(0, result.ntuples, tuple)
        self._adapter.set_pgresult(None)  # or an idle connection would hold its last answer in memory
        return rows

    def _name(self, key: _Key) -> bytes:
        """An empty name keeps nothing. Behind a pooler, the next transaction may get another server connection."""
        if self.prepare_threshold is None or len(self._names) >= MOST_PREPARED:
            return b""
        return self._names.setdefault(key, b"turnlog_%d" % next(self._numbers))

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
