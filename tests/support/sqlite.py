"""An SQLite file as SQL. Python's own `iterdump` cannot restore a full-text index."""

import sqlite3
from contextlib import closing


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        kinds = {row[1]: row[2] for row in connection.execute("PRAGMA main.table_list")}
        schema = connection.execute("SELECT type, name, sql FROM sqlite_schema WHERE sql NOT NULL").fetchall()
        lines = [
            f"{sql};" for _, name, sql in schema if kinds.get(name) in ("table", "virtual") and name[:7] != "sqlite_"
        ]
        for name in [name for kind, name, _ in schema if kind == "table" and kinds[name] != "virtual"]:
            values = " || ', ' || ".join(f"quote({row[1]})" for row in connection.execute(f"PRAGMA table_info({name})"))
            rows = connection.execute(f"SELECT {values} FROM {name}")
            lines += [f"DELETE FROM {name};", *(f"INSERT INTO {name} VALUES ({row});" for (row,) in rows)]
        lines += [f"{sql};" for kind, _, sql in schema if kind != "table"]
    return "\n".join(["BEGIN;", *lines, "COMMIT;\n"])
