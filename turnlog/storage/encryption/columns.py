"""Which cells are encrypted, and the place that each is bound to. It follows from `domain/content.py`."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from turnlog.domain.content import TABLES
from turnlog.projections.transcript.saved import RENDERINGS
from turnlog.storage.statements import statements
from turnlog.storage.tables import EVENTS, erased_tables, projected_tables

# Statements look rows up by these digests, so they are keyed. Any other is encrypted as content is.
LOOKED_UP = frozenset({"digest", "labels", "terms"})


class Column(NamedTuple):
    name: str
    place: tuple[str, ...]  # the columns that tell its row from the conversation's others
    is_projected: bool  # `rebuild` can mend it, and so must be able to read past it


def _columns() -> dict[str, dict[str, Column]]:
    found, projected = {}, (*projected_tables(), RENDERINGS)
    for table in (EVENTS, *erased_tables()):
        kinds, key = TABLES.get(table.name), table.columns[: table.key]
        names = [name for name in (*kinds.content, *kinds.digests) if name not in LOOKED_UP] if kinds else []
        found[table.name] = {name: Column(name, key, table in projected) for name in names}
    found[EVENTS.name]["state"] = Column("state", ("version", "topic", "at"), False)  # these give it its meaning
    return found


BY_TABLE = _columns()
BY_NAME = {name: column for columns in BY_TABLE.values() for name, column in columns.items()}


@cache
def result_names(dialect: str, statement: str) -> tuple[str, ...]:
    """Name the columns that a statement gives, by its outermost SELECT."""
    sql, removed = statements(dialect)[statement], 1
    while removed:
        sql, removed = re.subn(r"\([^()]*\)", " ", sql)
    listed = re.search(r"\bSELECT\b(.*?)(?:\bFROM\b|$)", sql, re.DOTALL)
    return tuple((re.findall(r"\w+", item) or [""])[-1] for item in listed[1].split(",")) if listed else ()


@cache
def encrypted_results(dialect: str, statement: str) -> tuple[tuple[int, Column], ...]:
    """Give each encrypted column of a statement's result, with its index. A call has a `state` too, and no `topic`."""
    names = result_names(dialect, statement)
    held = [(index, name) for index, name in enumerate(names) if name != "state" or "topic" in names]
    return tuple((index, BY_NAME[name]) for index, name in held if name in BY_NAME)
