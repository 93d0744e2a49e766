"""The SQL of both databases, written once.

Queries live in `sql/*.sql`, each under a `-- name:` line, with `:named` parameters. Three marks are filled
in: `clock_us()` is the database's time, `call_columns()` lists a call's columns, and `/*sqlite … */` or
`/*postgres … */` is text for that dialect alone. Inserts of whole rows are made from the tables below.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from turnlog.projections.activity import ACTIVITY_COLUMNS
from turnlog.projections.calls import CALL_COLUMNS

PARAMETER = re.compile(r"(?<!:):(\w+)")


@dataclass(frozen=True, eq=False)
class Table:
    """A table whose rows belong to one conversation: they begin with `tenant` and `conversation`."""

    name: str
    columns: tuple[str, ...]
    on_conflict: str = ""

    def insert(self, source: str) -> str:
        return f"INSERT INTO {self.name} (tenant, conversation, {', '.join(self.columns)}) {source} {self.on_conflict}"


_CALL_CHANGES = ", ".join(f"{column} = excluded.{column}" for column in CALL_COLUMNS[CALL_COLUMNS.index("state") :])

EVENTS = Table("turnlog_events", ("version", "commit_id", "at", "topic", "state", "message"))
CALLS = Table(
    "turnlog_calls", CALL_COLUMNS, f"ON CONFLICT (tenant, conversation, version) DO UPDATE SET {_CALL_CHANGES}"
)
ACTIVITY = Table("turnlog_activity", ACTIVITY_COLUMNS)
ANSWERS = Table("turnlog_idempotency", ("key", "fingerprint", "at", "answer"))
ERASURES = Table("turnlog_erasures", ("receipt_id", "at", "actor", "events"))
HEADS = Table("turnlog_conversations", ())

# The tables that `log.projected_rows` fills, and that `verify` and `rebuild` therefore cover.
PROJECTED = (CALLS, ACTIVITY)
# What an erasure deletes. The head goes first, as its lock holds writers off.
ERASED = (HEADS, EVENTS, *PROJECTED, ANSWERS)


@cache
def statements(dialect: str) -> dict[str, str]:
    found = {}
    for file in files(__package__).joinpath("sql").iterdir():
        if file.name.endswith(".sql"):
            _, *pairs = re.split(r"^-- name: (\w+)$", file.read_text("utf-8"), flags=re.MULTILINE)
            found.update({name: _for_dialect(sql, dialect) for name, sql in zip(pairs[::2], pairs[1::2], strict=True)})
    where = "WHERE tenant = :tenant AND conversation = :conversation"
    found.update({f"delete_{table.name}": f"DELETE FROM {table.name} {where}" for table in ERASED})
    found.update({f"all_{t.name}": f"SELECT {', '.join(t.columns)} FROM {t.name} {where}" for t in PROJECTED})
    return found


def _for_dialect(sql: str, dialect: str) -> str:
    sql = re.sub(r"^--.*$", "", sql, flags=re.MULTILINE)
    sql = re.sub(r"/\*(sqlite|postgres)\s(.*?)\*/", lambda m: m[2] if m[1] == dialect else "", sql, flags=re.DOTALL)
    return sql.replace("call_columns()", ", ".join(CALL_COLUMNS)).strip()
