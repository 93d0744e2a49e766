"""Our statements in PostgreSQL's terms: numbered parameters, the schema's name, and a commit as one statement."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from turnlog.domain.times import micros
from turnlog.projections.base import Row, Table
from turnlog.storage.database import Clock, Params, Write
from turnlog.storage.statements import PARAMETER, statements
from turnlog.storage.tables import insert_sql

Query = Callable[[bytes, Sequence[Any]], list[Row]]  # runs SQL on the connection that the statement is meant for

_MOST_LISTED = 8  # rows of one table. More are sent as one array for each column.
_MOST_INSERTED, _MOST_ON_CITUS = 1000, 50  # rows in one INSERT of a transaction
_GIVEN_KEYS = "(SELECT $1::text, $2::text) AS head"
_MOST_SHAPES = 1000  # of commits, whose SQL is kept
_COLUMN_TYPES = b"SELECT attname::text, format_type(atttypid, NULL) FROM pg_attribute WHERE attrelid = $1::regclass"


class Statement(NamedTuple):
    sql: bytes
    values: list[Any]


class Compiler:
    def __init__(self, schema: str | None, clock: Clock | None, *, has_citus: bool) -> None:
        self.has_citus = has_citus
        self._schema = schema
        self._clock = clock
        # Citus refuses a function in an UPDATE if its value can change during the statement.
        now = "statement_timestamp()" if has_citus else "clock_timestamp()"
        self._clock_sql = "CAST(:clock AS BIGINT)" if clock else f"(date_part('epoch', {now}) * 1000000)::bigint"
        self._named: dict[str, tuple[bytes, tuple[str, ...]]] = {}
        self._writes: dict[object, bytes] = {}
        self._column_types: dict[Table, dict[str, str]] = {}

    def qualify(self, sql: str) -> str:
        """Name the schema in full, because a search path is session state."""
        return sql if self._schema is None else re.sub(r"\bturnlog_\w+", rf'"{self._schema}".\g<0>', sql)

    def named(self, name: str, params: Params) -> Statement:
        if name not in self._named:
            text = statements("postgres")[name].replace("clock_us()", self._clock_sql)
            names = tuple(dict.fromkeys(PARAMETER.findall(text)))
            text = PARAMETER.sub(lambda found: f"${names.index(found[1]) + 1}", self.qualify(text))
            self._named[name] = text.encode(), names
        sql, names = self._named[name]
        if self._clock:
            params["clock"] = micros(self._clock())
        return Statement(sql, [params[name] for name in names])

    def write(self, write: Write, query: Query) -> Statement:
        """Chain the inserts behind the guarded head. The statement gives a row if the guard held.

        The server takes no lock until it has the whole statement, so a writer that freezes holds nobody up.
        """
        head, values = self.named(write.statement, write.params)
        shape = (write.statement, *[(table, min(len(rows), _MOST_LISTED + 1)) for table, rows in write.rows])
        if (sql := self._writes.get(shape)) is None:
            steps, used = [f"head AS ({head.decode()} RETURNING tenant, conversation)"], len(values)
            for index, (table, rows) in enumerate(write.rows):
                steps.append(f"rows_{index} AS ({self._insert(table, 'head', len(rows), used, query)})")
                used += len(_cells(rows))
            sql = f"WITH {', '.join(steps)} SELECT 1 FROM head".encode()
            if len(self._writes) < _MOST_SHAPES:
                self._writes[shape] = sql
        for _, rows in write.rows:
            values += _cells(rows)
        return Statement(sql, _untyped(values))

    def inserts(
        self, table: Table, tenant: str, conversation: str, rows: Sequence[Row], query: Query
    ) -> Iterator[Statement]:
        at_once = _MOST_ON_CITUS if self.has_citus else _MOST_INSERTED
        for start in range(0, len(rows), at_once):
            some = rows[start : start + at_once]
            if self.has_citus:  # it would copy the rows of a SELECT, which is slow and hides the kind of an error
                numbers = (range(row * len(some[0]) + 3, (row + 1) * len(some[0]) + 3) for row in range(len(some)))
                listed = ", ".join(f"($1, $2{''.join(f', ${n}' for n in row)})" for row in numbers)
                sql, cells = self.qualify(insert_sql(table, f"VALUES {listed}")), list(chain(*some))
            else:
                sql, cells = self._insert(table, _GIVEN_KEYS, len(some), 2, query), _cells(some)
            yield Statement(sql.encode(), _untyped([tenant, conversation, *cells]))

    def _insert(self, table: Table, head: str, rows: int, used: int, query: Query) -> str:
        if table not in self._column_types:
            self._column_types[table] = dict(query(_COLUMN_TYPES, [self.qualify(table.name)]))
        types = [self._column_types[table][column] for column in table.columns]

        def marks(first: int, suffix: str = "") -> str:
            return ", ".join(f"${number}::{kind}{suffix}" for number, kind in enumerate(types, first + 1))

        if rows > _MOST_LISTED:
            source = f"unnest({marks(used, '[]')})"
        else:
            source = f"(VALUES ({'), ('.join(marks(used + row * len(types)) for row in range(rows))}))"
        return self.qualify(insert_sql(table, f"SELECT * FROM {head}, {source} AS new"))


def _cells(rows: Sequence[Row]) -> list[Any]:
    if len(rows) > _MOST_LISTED:
        return [list(column) for column in zip(*rows, strict=True)]
    return list(chain(*rows))


def _untyped(values: list[Any]) -> list[Any]:
    """As text, an integer has one type whatever its size, so one prepared statement serves all values."""
    return [str(value) if type(value) is int else value for value in values]
