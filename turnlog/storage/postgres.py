"""PostgreSQL through a psycopg pool. No table lock, no NOTIFY and no session state."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from turnlog.domain.errors import ConfigurationError, Unavailable
from turnlog.domain.times import micros
from turnlog.storage.database import Clock, Database, DuplicateRow, Params, Row, Transaction, Write
from turnlog.storage.schema import CREATE_LEDGER, pending
from turnlog.storage.statements import Table, statements

Connection = psycopg.Connection[Row]

_CLOCK = "(date_part('epoch', clock_timestamp()) * 1000000)::bigint"
_MIGRATION_LOCK = int.from_bytes(b"turnlog")
_WAIT_SECONDS = 5
_MOST_ROWS_IN_ONE_STATEMENT = 24
# A dead peer is noticed in seconds, not after the kernel's quarter of an hour. The URL may say otherwise.
_DEFAULTS = {
    "connect_timeout": _WAIT_SECONDS,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "tcp_user_timeout": 20_000,
    "fallback_application_name": "turnlog",
    "client_encoding": "utf8",
}
_AWAY = (errors.OperationalError, errors.InterfaceError, errors.ReadOnlySqlTransaction)


class _Compiled(NamedTuple):
    sql: bytes
    names: tuple[str, ...]


class Postgres(Database):
    dialect = "postgres"

    def __init__(self, url: str, schema: str | None, pool_size: int, clock: Clock | None) -> None:
        try:
            options: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(url), "autocommit": True}
        except (psycopg.Error, ValueError):
            # libpq's own message may quote the password.
            raise ConfigurationError(
                "The PostgreSQL URL cannot be read. Check its options, and percent-encode the password."
            ) from None
        super().__init__(_describe(options), clock)
        self._options = options
        if schema is not None and not re.fullmatch(r"[A-Za-z_][\w-]{0,62}", schema, re.ASCII):
            raise ConfigurationError(
                "A schema's name is up to 63 letters, digits, '_' and '-', and starts with a letter."
            )
        self._schema = schema
        self._compiled: dict[object, _Compiled] = {}
        self._types: dict[str, dict[str, str]] = {}
        with self._translated(), psycopg.connect(**options) as probe:
            # A pooler gives its clients an invented process id. Behind one, a statement that was prepared
            # on one server connection would be missing on the next.
            pooled = probe.execute("SELECT pg_backend_pid()").fetchone() != (probe.info.backend_pid,)
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            kwargs={
                **options,
                "prepare_threshold": None if pooled else 1,
                "cursor_factory": psycopg.RawCursor,
            },
            min_size=1,
            max_size=pool_size,
            timeout=_WAIT_SECONDS,
            reconnect_timeout=2,  # give up early, so that the next request tries afresh and not after a long back-off
            name="turnlog",
            open=True,
        )

    def query(self, name: str, params: Params) -> list[Row]:
        return self._one_statement(*self.bind(name, params)).fetchall()

    def write(self, write: Write) -> bool:
        if sum(len(rows) for _, rows in write.rows) > _MOST_ROWS_IN_ONE_STATEMENT:
            return super().write(write)
        shape = (write.statement, *[(table, len(rows)) for table, rows in write.rows])
        compiled = self._compiled.get(shape) or self._compiled.setdefault(shape, self._compile_write(write))
        values = self._values(compiled, write.params)
        for _, rows in write.rows:
            for row in rows:
                values += row
        return self._one_statement(compiled.sql, values).rowcount > 0

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with self._connection() as connection, connection.transaction():
            # A stricter default would hide, from an erasure, the rows of the write that it waited for.
            connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            yield _Transaction(self, connection)

    def applied_migrations(self) -> set[int]:
        try:
            rows = self._one_statement(self.qualify("SELECT number FROM turnlog_migrations").encode(), [])
        except ConfigurationError as error:
            if isinstance(error.__context__, errors.UndefinedTable | errors.InvalidSchemaName):
                return set()
            raise
        return {number for (number,) in rows}

    def apply_migrations(self) -> list[str]:
        with self._connection() as connection, connection.transaction():
            run = connection.execute
            run("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            run("SELECT pg_advisory_xact_lock($1)", [_MIGRATION_LOCK])
            if self._schema and not run("SELECT FROM pg_namespace WHERE nspname = $1", [self._schema]).rowcount:
                run(f'CREATE SCHEMA "{self._schema}"'.encode())
            run(self.qualify(CREATE_LEDGER).encode())
            ledger = self.qualify("turnlog_migrations")
            missing = pending(self, {number for (number,) in run(f"SELECT number FROM {ledger}".encode())})
            for migration in missing:
                run(self.qualify(migration.sql).encode(), prepare=False)
                run(f"INSERT INTO {ledger} VALUES ($1, $2)".encode(), [migration.number, migration.name])
        return [migration.name for migration in missing]

    def close(self) -> None:
        self._pool.close()

    def qualify(self, sql: str) -> str:
        """Name the schema in full, because a search path is session state."""
        return sql if self._schema is None else re.sub(r"\bturnlog_\w+", rf'"{self._schema}".\g<0>', sql)

    def bind(self, name: str, params: Params) -> tuple[bytes, list[Any]]:
        compiled = self._compiled.get(name) or self._compiled.setdefault(
            name, self._compile(statements("postgres")[name])
        )
        return compiled.sql, self._values(compiled, params)

    def _values(self, compiled: _Compiled, params: Params) -> list[Any]:
        if self.clock:
            params["clock"] = micros(self.clock())
        return [params[name] for name in compiled.names]

    def _compile(self, sql: str) -> _Compiled:
        sql = self.qualify(sql).replace("clock_us()", "CAST(:clock AS BIGINT)" if self.clock else _CLOCK)
        names = tuple(dict.fromkeys(re.findall(r"(?<!:):(\w+)", sql)))
        return _Compiled(re.sub(r"(?<!:):(\w+)", lambda m: f"${names.index(m[1]) + 1}", sql).encode(), names)

    def _compile_write(self, write: Write) -> _Compiled:
        """Chain the inserts behind the guarded head, so that a commit is one round trip."""
        head = self._compile(statements("postgres")[write.statement])
        steps, number = [f"head AS ({head.sql.decode()} RETURNING tenant, conversation)"], len(head.names)
        for index, (table, rows) in enumerate(write.rows):
            types, values = self._column_types(table), []
            for _ in rows:
                values.append(", ".join(f"${number + i}::{types[c]}" for i, c in enumerate(table.columns, start=1)))
                number += len(table.columns)
            source = f"SELECT * FROM head, (VALUES ({'), ('.join(values)})) AS new"
            steps.append(f"rows_{index} AS ({self.qualify(table.insert(source))})")
        return _Compiled(f"WITH {', '.join(steps)} SELECT FROM head".encode(), head.names)

    def _column_types(self, table: Table) -> dict[str, str]:
        if table.name not in self._types:
            sql = b"SELECT attname::text, format_type(atttypid, NULL) FROM pg_attribute WHERE attrelid = $1::regclass"
            self._types[table.name] = dict(self._one_statement(sql, [self.qualify(table.name)]).fetchall())
        return self._types[table.name]

    def _one_statement(self, sql: bytes, values: Sequence[Any]) -> psycopg.Cursor[Row]:
        """Run a statement that is safe to send twice: a read, or a guarded write."""
        for last_try in (False, True):
            connection = None
            try:
                connection = self._pool.getconn()
                return connection.execute(sql, values, binary=True)
            except psycopg.Error as error:
                if last_try or connection is None or not connection.closed:
                    raise self._translate(error)  # noqa: B904
                self._pool.check()  # a restart has broken the idle connections too
            finally:
                if connection is not None:
                    self._pool.putconn(connection)
        raise AssertionError("unreachable")

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        self.now()  # finds a broken connection while it is still safe to take another
        with self._translated(), self._pool.connection() as connection:
            yield connection

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._translate(error)  # noqa: B904

    def _translate(self, error: psycopg.Error) -> Exception:
        cause = "no connection could be had in time" if isinstance(error, PoolTimeout) else self._cause(error)
        translated: Exception
        if isinstance(error, errors.UniqueViolation | errors.SerializationFailure):
            translated = DuplicateRow()
        elif isinstance(error, PoolClosed):
            translated = ConfigurationError("The store is closed. Connect again.")
        elif isinstance(error, errors.InsufficientPrivilege):
            translated = ConfigurationError(
                f"The role lacks a right in {self.description}: {cause}. Run `turnlog migrate` as a role that may "
                "create tables, and grant this one SELECT, INSERT, UPDATE and DELETE on them."
            )
        elif isinstance(error, _AWAY):
            translated = Unavailable(f"Cannot use {self.description}: {cause}.")
        else:
            translated = ConfigurationError(f"Cannot use {self.description}: {cause}.")
        translated.__suppress_context__ = True  # the server's detail can quote a row, and so a message
        return translated

    def _cause(self, error: psycopg.Error) -> str:
        cause = (error.diag.message_primary or str(error)).strip().partition("\n")[0].rstrip(".")
        if _is_misread(self._options):
            return "the URL holds an unescaped '@' or '/'. Percent-encode the password"
        password = self._options.get("password")
        return re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "***", cause) if password else cause


class _Transaction(Transaction):
    def __init__(self, database: Postgres, connection: Connection) -> None:
        self._database = database
        self._connection = connection

    def query(self, name: str, params: Params) -> list[Row]:
        return self._connection.execute(*self._database.bind(name, params), binary=True).fetchall()

    def execute(self, name: str, params: Params) -> int:
        return self._connection.execute(*self._database.bind(name, params)).rowcount

    def insert(self, table: Table, tenant: str, conversation: str, rows: Sequence[Row]) -> None:
        marks = ", ".join(f"${number + 1}" for number in range(len(table.columns) + 2))
        sql = self._database.qualify(table.insert(f"VALUES ({marks})")).encode()
        self._connection.cursor().executemany(sql, [(tenant, conversation, *row) for row in rows])


def _is_misread(options: dict[str, Any]) -> bool:
    """An unescaped password spills into the host, the port or the database's name, which are then secret too."""
    return any("@" in str(options.get(part, ""))[1:] for part in ("host", "port", "dbname"))


def _describe(options: dict[str, Any]) -> str:
    if _is_misread(options):
        return "PostgreSQL"
    place = ":".join(str(options[part]) for part in ("host", "port") if options.get(part)) or "its default address"
    return f"the PostgreSQL database {options.get('dbname', 'of its user')} at {place}"
