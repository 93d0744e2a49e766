"""A commit as one SQLite statement.

SQLite cannot chain inserts behind an update, but a trigger can. So each shape of write gets a temporary view, whose
trigger does the work. No Python then runs, or waits for the interpreter's lock, while the file is locked.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

from turnlog.storage.database import Params, Write
from turnlog.storage.statements import PARAMETER


class CompiledTrigger(NamedTuple):
    setup: tuple[str, str]
    sql: str
    first_values: Callable[[Params], tuple[Any, ...]]  # those of the rows follow


def compile_write(view: str, head: str, write: Write) -> CompiledTrigger:
    """`head` is the SQL of the write's guarded statement. If its guard fails, the whole raises `IntegrityError`."""
    names = list(dict.fromkeys(PARAMETER.findall(head)))
    steps = [PARAMETER.sub(r"NEW.\1", head), "SELECT RAISE(ABORT, 'stale') WHERE changes() = 0"]
    columns, numbers = list(names), count()
    for table, rows in write.rows:
        cells = [[f"cell_{next(numbers)}" for _ in table.columns] for _ in rows]
        columns += [cell for row in cells for cell in row]
        steps += [table.insert(f"VALUES (NEW.tenant, NEW.conversation, NEW.{', NEW.'.join(row)})") for row in cells]
    setup = (
        f"CREATE TEMP VIEW {view} ({', '.join(columns)}) AS SELECT {', '.join(['NULL'] * len(columns))}",
        f"CREATE TEMP TRIGGER {view}_does INSTEAD OF INSERT ON {view} BEGIN {'; '.join(steps)}; END",
    )
    return CompiledTrigger(setup, f"INSERT INTO {view} VALUES ({', '.join('?' * len(columns))})", itemgetter(*names))
