"""Our statements in PostgreSQL's terms: numbered parameters, the schema's name, and a commit as one statement."""

from __future__ import annotations

import re
from collections.abc import Callable
from hashlib import blake2b
from typing import NamedTuple

from turnlog.projections.base import Table
from turnlog.storage.database import Shape, Write
from turnlog.storage.statements import PARAMETER, statements
from turnlog.storage.tables import insert_sql

_CLOCK = "(date_part('epoch', clock_timestamp()) * 1000000)::bigint"


class CompiledStatement(NamedTuple):
    sql: bytes
    names: tuple[str, ...]  # of its first parameters
    prepared_as: bytes


class Compiler:
    def __init__(self, schema: str | None, column_types: Callable[[str], dict[str, str]], *, given_clock: bool) -> None:
        self._schema = schema
        self._column_types = column_types
        self._clock = "CAST(:clock AS BIGINT)" if given_clock else _CLOCK
        self._compiled: dict[object, CompiledStatement] = {}

    def qualify(self, sql: str) -> str:
        """Name the schema in full, because a search path is session state."""
        return sql if self._schema is None else re.sub(r"\bturnlog_\w+", rf'"{self._schema}".\g<0>', sql)

    def named(self, name: str) -> CompiledStatement:
        if name not in self._compiled:
            sql = statements("postgres")[name].replace("clock_us()", self._clock)
            names = tuple(dict.fromkeys(PARAMETER.findall(sql)))
            sql = PARAMETER.sub(lambda found: f"${names.index(found[1]) + 1}", self.qualify(sql))
            self._compiled[name] = self._finish(sql, names)
        return self._compiled[name]

    def write(self, shape: Shape, write: Write) -> CompiledStatement:
        """Chain the inserts behind the guarded head, so that a commit is one round trip."""
        if (compiled := self._compiled.get(shape)) is None:
            head = self.named(write.statement)
            steps, used = [f"head AS ({head.sql.decode()} RETURNING tenant, conversation)"], len(head.names)
            for index, (table, rows) in enumerate(write.rows):
                steps.append(f"rows_{index} AS ({self._insert(table, len(rows), used)})")
                used += len(rows) * len(table.columns)
            compiled = self._compiled[shape] = self._finish(f"WITH {', '.join(steps)} SELECT FROM head", head.names)
        return compiled

    def _insert(self, table: Table, rows: int, used: int) -> str:
        types, width = self._column_types(self.qualify(table.name)), len(table.columns)
        values = [
            ", ".join(f"${used + row * width + i}::{types[name]}" for i, name in enumerate(table.columns, start=1))
            for row in range(rows)
        ]
        return self.qualify(insert_sql(table, f"SELECT * FROM head, (VALUES ({'), ('.join(values)})) AS new"))

    def _finish(self, sql: str, names: tuple[str, ...]) -> CompiledStatement:
        return CompiledStatement(
            sql.encode(), names, b"turnlog_" + blake2b(sql.encode(), digest_size=8).hexdigest().encode()
        )
