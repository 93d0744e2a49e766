"""The SQL of both databases, written once.

Queries live in `sql/*.sql`, each under a `-- name:` line, with `:named` parameters. These marks are filled in:

- `clock_us()` is the database's time.
- `call_columns()` lists the columns that `call_from_row` reads, and `call_columns(k)` does so for the alias `k`.
- `name()` is the text that stands under that name, for what several statements share.
- `listed(:name)` is a table of texts, in the column `value`, from a parameter that holds a JSON array.
- `/*sqlite … */` and `/*postgres … */` hold text for that dialect alone.
- `/*encrypted … */` holds text for the form of a statement that an encrypted store uses, named with `UNDER_KEY`.

The statements that read, insert or delete a conversation's whole rows are made from its tables' declarations.
"""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files

from turnlog.projections.calls import CALL_COLUMNS
from turnlog.storage.tables import erased_tables, projected_tables

PARAMETER = re.compile(r"(?<!:):(\w+)")
UNDER_KEY = "_under_key"
_ENCRYPTED = re.compile(r"/\*encrypted\s(.*?)\*/")
_LISTED = {"sqlite": r"json_each(\1)", "postgres": r"json_array_elements_text(CAST(\1 AS text)::json)"}


@cache
def statements(dialect: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for file in files(__package__).joinpath("sql").iterdir():
        if file.name.endswith(".sql"):
            _, *pairs = re.split(r"^-- name: (\w+)$", file.read_text("utf-8"), flags=re.MULTILINE)
            assert not found.keys() & set(pairs[::2]), f"{file.name} repeats the name of another file's statement"
            found.update({name: _for_dialect(sql, dialect) for name, sql in zip(pairs[::2], pairs[1::2], strict=True)})

    def inlined(sql: str) -> str:
        return re.sub(r"(\w+)\(\)", lambda mark: inlined(found[mark[1]]) if mark[1] in found else mark[0], sql)

    found = {name: inlined(sql) for name, sql in found.items()}
    for name, sql in list(found.items()):
        if _ENCRYPTED.search(sql):
            found[name], found[name + UNDER_KEY] = _ENCRYPTED.sub("", sql), _ENCRYPTED.sub(r"\1", sql)
    where = "WHERE tenant = :tenant AND conversation = :conversation"
    for table in erased_tables():
        found[f"delete_{table.name}"] = f"DELETE FROM {table.name} {where}"
    for table in projected_tables():
        key = "".join(f" AND {column} = :{column}" for column in table.columns[: table.key])
        found[f"delete_one_{table.name}"] = f"DELETE FROM {table.name} {where}{key}"
        found[f"all_{table.name}"] = f"SELECT {', '.join(table.columns)} FROM {table.name} {where}"
    found["next_streams"] = _next_streams([table.name for table in projected_tables()])
    return found


def _next_streams(tables: list[str]) -> str:
    """The next conversation that each table knows, so that rows without events are found too."""
    after = "WHERE (tenant, conversation) > (:tenant, :conversation)"
    sources = [f"turnlog_events {after} AND version > 0", *(f"{table} {after}" for table in tables)]
    firsts = (f"SELECT tenant, conversation FROM {source} ORDER BY tenant, conversation LIMIT 1" for source in sources)
    return " UNION ALL ".join(f"SELECT * FROM ({first}) AS first" for first in firsts)


def _for_dialect(sql: str, dialect: str) -> str:
    sql = re.sub(r"^--.*$", "", sql, flags=re.MULTILINE)
    sql = re.sub(r"/\*(sqlite|postgres)\s(.*?)\*/", lambda m: m[2] if m[1] == dialect else "", sql, flags=re.DOTALL)
    sql = re.sub(r"listed\((:\w+)\)", _LISTED[dialect], sql)
    sql = re.sub(r"call_columns\((\w+)\)", lambda m: ", ".join(f"{m[1]}.{column}" for column in CALL_COLUMNS), sql)
    return sql.replace("call_columns()", ", ".join(CALL_COLUMNS)).strip()
