"""PostgreSQL through a psycopg pool. No table lock, no NOTIFY and no session state."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from turnlog.domain.errors import ConfigurationError
from turnlog.domain.times import micros
from turnlog.projections.base import Row, Table
from turnlog.storage.database import Clock, Database, Params, Transaction, Write
from turnlog.storage.postgres.compiler import CompiledStatement, Compiler
from turnlog.storage.postgres.errors import ConnectionOptions, MissingTable, describe, translate
from turnlog.storage.postgres.pool import WAIT_SECONDS, Connection, Pool
from turnlog.storage.tables import insert_sql

R = TypeVar("R")

_MIGRATION_LOCK = int.from_bytes(b"turnlog")
# A dead peer is noticed in seconds, not after the kernel's quarter of an hour. The URL may say otherwise.
_DEFAULTS = {
    "connect_timeout": WAIT_SECONDS,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "tcp_user_timeout": 20_000,
    "fallback_application_name": "turnlog",
}
_FIXED = {"autocommit": True, "client_encoding": "utf8", "cursor_factory": psycopg.RawCursor}


class Postgres(Database):
    dialect = "postgres"
    has_outbox = True

    def __init__(self, url: str, schema: str | None, pool_size: int, clock: Clock | None) -> None:
        try:
            options: ConnectionOptions = {**_DEFAULTS, **conninfo_to_dict(url), **_FIXED}
        except (psycopg.Error, ValueError):
            # libpq's own message may quote the password.
            raise ConfigurationError(
                "The PostgreSQL URL cannot be read. Check its options, and percent-encode the password."
            ) from None
        if schema is not None and not re.fullmatch(r"[A-Za-z_][\w-]{0,62}", schema, re.ASCII):
            raise ConfigurationError("A schema's name is a letter and up to 62 more letters, digits, '_' and '-'.")
        super().__init__(describe(options), clock)
        self._options, self._schema = options, schema
        self.sql = Compiler(schema, cache(self._column_types), given_clock=clock is not None)
        with self._translated(), psycopg.connect(**options) as probe:
            # A pooler gives its clients an invented process id. Behind one, a statement that was prepared
            # on one server connection would be missing on the next.
            pooled = probe.execute("SELECT pg_backend_pid()").fetchone() != (probe.info.backend_pid,)
        with self._translated():
            self._pool = Pool({**options, "prepare_threshold": None if pooled else 1}, pool_size)

    def query(self, name: str, params: Params) -> list[Row]:
        compiled = self.sql.named(name)
        return self._read(compiled.sql, self.values(compiled, params))

    def write(self, write: Write) -> bool:
        if (shape := write.shape()) is None:
            with self.transaction() as tx:
                return tx.write(write)
        compiled = self.sql.write(shape, write)
        values = write.with_cells(self.values(compiled, write.params))
        return self._repeatable(lambda connection: connection.write(compiled, values))

    @contextmanager
    def transaction(self) -> Iterator[_Transaction]:
        self.now()  # finds a broken connection while it is still safe to take another
        with self._translated():
            connection = self._pool.take()
            try:
                with connection.transaction():
                    # A stricter default would hide, from an erasure, the rows of the write that it waited for.
                    connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
                    yield _Transaction(self, connection)
            finally:
                self._pool.give_back(connection)

    def applied_migrations(self) -> set[int]:
        try:
            rows = self._read(self.sql.qualify("SELECT number FROM turnlog_migrations").encode(), [])
        except MissingTable:
            return set()
        return {number for (number,) in rows}

    @contextmanager
    def migrating(self) -> Iterator[_Transaction]:
        with self.transaction() as tx:
            run = tx.connection.execute
            run("SELECT pg_advisory_xact_lock($1)", [_MIGRATION_LOCK])
            if self._schema and not run("SELECT FROM pg_namespace WHERE nspname = $1", [self._schema]).rowcount:
                run(f'CREATE SCHEMA "{self._schema}"'.encode())
            yield tx

    def close(self) -> None:
        self._pool.close()

    def values(self, compiled: CompiledStatement, params: Params) -> list[Any]:
        if self.clock:
            params["clock"] = micros(self.clock())
        return [params[name] for name in compiled.names]

    def _column_types(self, table: str) -> dict[str, str]:
        sql = b"SELECT attname::text, format_type(atttypid, NULL) FROM pg_attribute WHERE attrelid = $1::regclass"
        return dict(self._read(sql, [table]))

    def _read(self, sql: bytes, values: Sequence[Any]) -> list[Row]:
        return self._repeatable(lambda connection: connection.execute(sql, values, binary=True).fetchall())

    def _repeatable(self, work: Callable[[Connection], R], *, again: bool = True) -> R:
        """Do what is safe to do twice, a read or a guarded write, and do it again if its connection broke."""
        try:
            connection = self._pool.take()
        except psycopg.Error as error:
            raise translate(error, self._options) from None
        try:
            return work(connection)
        except psycopg.Error as error:
            if not (again and connection.closed):
                raise translate(error, self._options) from None
        finally:
            self._pool.give_back(connection)
        self._pool.check()  # a restart has broken the idle connections too
        return self._repeatable(work, again=False)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise translate(error, self._options) from None


class _Transaction(Transaction):
    def __init__(self, database: Postgres, connection: Connection) -> None:
        self.connection = connection
        self._database = database

    def query(self, name: str, params: Params) -> list[Row]:
        return self._run(name, params).fetchall()

    def execute(self, name: str, params: Params) -> int:
        return self._run(name, params).rowcount

    def insert(self, table: Table, tenant: str, conversation: str, rows: Sequence[Row]) -> None:
        marks = ", ".join(f"${number + 1}" for number in range(len(table.columns) + 2))
        sql = self._database.sql.qualify(insert_sql(table, f"VALUES ({marks})")).encode()
        self.connection.cursor().executemany(sql, [(tenant, conversation, *row) for row in rows])

    def run_script(self, sql: str) -> None:
        self.connection.execute(self._database.sql.qualify(sql).encode(), prepare=False)

    def _run(self, name: str, params: Params) -> psycopg.Cursor[Row]:
        compiled = self._database.sql.named(name)
        return self.connection.execute(compiled.sql, self._database.values(compiled, params), binary=True)
