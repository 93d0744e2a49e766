"""PostgreSQL through a psycopg pool. No table lock, no NOTIFY and no session state."""

from __future__ import annotations

import copy
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from turnlog.domain import content
from turnlog.domain.errors import ConfigurationError
from turnlog.projections.base import Row, Table
from turnlog.storage.database import Clock, Database, Params, Question, Transaction, Write, wait_to_migrate
from turnlog.storage.postgres import citus
from turnlog.storage.postgres.compiler import Compiler, Query, Statement
from turnlog.storage.postgres.connection import Connection, StatementOutcome, preamble_for
from turnlog.storage.postgres.deadlines import NO_DEADLINES, Deadlines
from turnlog.storage.postgres.errors import ConnectionOptions, MissingTable, describe, translate
from turnlog.storage.postgres.pool import Pool

RESERVED_CONNECTIONS = 2  # at most; the second serves while the first waits for a lock
_MIGRATION_LOCK = int.from_bytes(b"turnlog")
_TRY_LOCK = b"SELECT pg_try_advisory_xact_lock($1)"
# A server whose system has no such timeout, as macOS and Windows have not, answers 0, and logs each try to set it.
_SERVER = (
    b"SELECT pg_backend_pid(), EXISTS (SELECT FROM pg_extension WHERE extname = 'citus'),"
    b" current_setting('server_encoding'), set_config('tcp_user_timeout', '20000', true) <> '0'"
)


class Postgres(Database):
    dialect = "postgres"
    has_outbox = True

    def __init__(self, url: str, schema: str | None, pool_size: int, clock: Clock | None, timeout: float) -> None:
        if schema is not None and not re.fullmatch(r"[A-Za-z_][\w-]{0,62}", schema, re.ASCII):
            raise ConfigurationError("A schema's name is a letter and up to 62 more letters, digits, '_' and '-'.")
        self._deadlines = Deadlines(timeout)
        self._preamble = preamble_for(self._deadlines.for_statement())
        self._options, self._schema = _options(url, self._deadlines), schema
        super().__init__(describe(self._options), clock)
        with self.translated(), Connection.connect(**self._options, prepare_threshold=None) as probe:
            deadline = time.monotonic() + self._deadlines.answer
            ((server,),) = probe.run_alone(self._preamble, [(_SERVER, [])], deadline)
            process, self.has_citus, encoding, self._has_tcp_timeout = server
            is_pooled = process != probe.info.backend_pid  # a pooler gives its clients an invented process id
        if encoding != "UTF8":
            raise ConfigurationError(
                f"turnlog needs a database in UTF8, and {self.description} is in {encoding}. Make one with `createdb "
                "--encoding UTF8 --template template0`, and move any data there with `pg_dump --encoding UTF8`."
            )
        self.sql = Compiler(schema, clock, has_citus=self.has_citus)
        options = self._options | {"prepare_threshold": None if is_pooled else 0}
        self._pools = [Pool(options, size, self._deadlines, self._leave) for size in (pool_size, RESERVED_CONNECTIONS)]
        self._reserved = copy.copy(self)
        self._reserved._reserved = self._reserved
        self._pool, self._reserved._pool = self._pools
        try:
            self.now()  # from which `estimate_now` counts on
        except BaseException:
            self.close()
            raise

    def query(self, name: str, params: Params) -> list[Row]:
        return self.query_all([(name, params)])[0]

    def query_all(self, questions: Sequence[Question]) -> list[list[Row]]:
        return self._alone(lambda _: [self.sql.named(*question) for question in questions])

    def write(self, write: Write) -> bool:
        if self.has_citus:
            with self.transaction() as tx:
                return tx.write(write)
        return bool(self._alone(lambda query: [self.sql.write(write, query)])[0])

    def transaction(self) -> AbstractContextManager[PostgresTransaction]:
        return self._transaction(self._deadlines)

    def reserved(self) -> Postgres:
        return self._reserved

    def applied_migrations(self) -> set[int]:
        sql = self.sql.qualify("SELECT number FROM turnlog_migrations").encode()
        try:
            return {number for (number,) in self._alone(lambda _: [Statement(sql, [])])[0]}
        except MissingTable:
            return set()

    @contextmanager
    def migrating(self) -> Iterator[PostgresTransaction]:
        with self._changing_tables() as tx:
            was_distributed = self.has_citus and citus.is_distributed(tx.rows, self.sql)
            if was_distributed:
                citus.allow_changes(tx.rows)
            yield tx
        if was_distributed:
            self.distribute()  # apart, as Citus cannot copy a table's rows over one connection a worker

    def distribute(self) -> list[str]:
        """Spread the tables over Citus's workers. Returns those that were not spread before."""
        with self._changing_tables() as tx:
            return citus.distribute(tx.rows, self.sql)

    def drop_old_values(self) -> None:
        """The planner's statistics hold samples of each column, which `pg_stats` shows."""
        with self._transaction(NO_DEADLINES) as tx:
            for table, fields in content.TABLES.items():
                if fields.content or fields.digests or "secret" in fields.structure:
                    tx.run_script(f"ANALYZE {table};")

    def close(self) -> None:
        for pool in self._pools:
            pool.close()

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise translate(error, self._options) from None

    def _alone(self, make: Callable[[Query], list[Statement]]) -> list[list[Row]]:
        """Run statements as their own transaction. They are reads or a guarded write, and so safe to send twice."""

        def start(connection: Connection, deadline: float) -> list[list[Row]]:
            def query(sql: bytes, values: Sequence[Any]) -> list[Row]:
                return connection.run_alone(self._preamble, [(sql, values)], deadline)[0]

            return connection.run_alone(self._preamble, make(query), deadline)

        try:
            connection, rows = self._pool.take(start)
        except psycopg.Error as error:
            raise translate(error, self._options) from None
        self._pool.give_back(connection)
        return rows

    @contextmanager
    def _transaction(self, deadlines: Deadlines) -> Iterator[PostgresTransaction]:
        # A stricter default would hide, from an erasure, the rows of the write that it waited for.
        begin = b"BEGIN ISOLATION LEVEL READ COMMITTED; "
        begin += preamble_for(deadlines.for_transaction(has_tcp_timeout=self._has_tcp_timeout))
        with self.translated():
            connection, _ = self._pool.take(lambda taken, deadline: taken.run_script(begin, deadline))
            try:
                yield PostgresTransaction(self.sql, connection, deadlines.answer)
                connection.commit_by(time.monotonic() + deadlines.answer)
            except BaseException as error:
                with suppress(psycopg.Error):
                    connection.run_script(b"ROLLBACK", time.monotonic() + self._deadlines.probe)
                self._pool.give_back(connection, error)
                raise
            self._pool.give_back(connection)

    @contextmanager
    def _changing_tables(self) -> Iterator[PostgresTransaction]:
        with self._transaction(NO_DEADLINES) as tx:
            wait_to_migrate(lambda: tx.rows(_TRY_LOCK, [_MIGRATION_LOCK])[0][0], self.description)
            if self._schema and not tx.rows(b"SELECT 1 FROM pg_namespace WHERE nspname = $1", [self._schema]):
                tx.rows(f'CREATE SCHEMA "{self._schema}"'.encode(), [])
            yield tx

    def _leave(self) -> None:
        """Replace every connection. What broke one, or turned it read-only, has most likely done so to all."""
        for pool in self._pools:
            pool.drain()


class PostgresTransaction(Transaction):
    def __init__(self, sql: Compiler, connection: Connection, seconds: float) -> None:
        self._sql = sql
        self._connection = connection
        self._seconds = seconds  # for each statement

    def query(self, name: str, params: Params) -> list[Row]:
        return self.rows(*self._sql.named(name, params))

    def execute(self, name: str, params: Params) -> int:
        return self._run(*self._sql.named(name, params)).changed

    def insert(self, table: Table, tenant: str, conversation: str, rows: Sequence[Row]) -> None:
        for statement in self._sql.inserts(table, tenant, conversation, rows, self.rows):
            self._run(*statement)

    def write(self, write: Write) -> bool:
        if self._sql.has_citus:
            return super().write(write)  # Citus hands each of these statements to one worker, but not their chain
        return bool(self.rows(*self._sql.write(write, self.rows)))

    def run_script(self, sql: str) -> None:
        self._connection.run_script(self._sql.qualify(sql).encode(), time.monotonic() + self._seconds)

    def rows(self, sql: bytes, values: Sequence[Any]) -> list[Row]:
        return self._run(sql, values).rows

    def _run(self, sql: bytes, values: Sequence[Any]) -> StatementOutcome:
        return self._connection.run(sql, values, time.monotonic() + self._seconds)


def _options(url: str, deadlines: Deadlines) -> ConnectionOptions:
    try:
        given = conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        # libpq's own message may quote the password.
        raise ConfigurationError(
            "The PostgreSQL URL cannot be read. Check its options, and percent-encode the password."
        ) from None
    defaults: ConnectionOptions = {
        "connect_timeout": deadlines.connect,
        # With these a dead peer is noticed even in a migration, which has no deadline.
        "keepalives_idle": 10,
        "keepalives_interval": 2,
        "tcp_user_timeout": 20_000,
        "fallback_application_name": "turnlog",
    }
    if "," in str(given.get("host") or given.get("hostaddr")):
        defaults["target_session_attrs"] = "read-write"  # of several hosts, the primary
    return defaults | given | {"autocommit": True, "client_encoding": "utf8"}
