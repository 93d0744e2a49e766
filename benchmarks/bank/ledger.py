"""A mock bank, in a SQLite file of its own. It shares no code and no transaction with turnlog."""

import secrets
import sqlite3
from contextlib import closing


class Bank:
    def __init__(self, path):
        self.path = path
        self._run("CREATE TABLE IF NOT EXISTS charges (key TEXT PRIMARY KEY, reference TEXT, id TEXT)")

    def charge(self, key, reference, before_commit=lambda: None):
        """Return the charge's id. A key is charged once, however often it is sent. A reference has no such guard."""
        insert = "INSERT OR IGNORE INTO charges VALUES (?, ?, ?)"
        self._run(insert, key, reference, f"ch_{secrets.token_hex(6)}", before_commit=before_commit)
        if (id := self._id(key)) is None:
            raise RuntimeError(f"The key {key} is void.")
        return id

    def find_or_void(self, key):
        """Return the key's charge. If it has none, it never will."""
        self._run("INSERT OR IGNORE INTO charges VALUES (?, NULL, NULL)", key)
        return self._id(key)

    def charges(self, reference):
        return [id for (id,) in self._run("SELECT id FROM charges WHERE reference = ?", reference)]

    def _id(self, key):
        return self._run("SELECT id FROM charges WHERE key = ?", key)[0][0]

    def _run(self, sql, *values, before_commit=lambda: None):
        with closing(sqlite3.connect(self.path, timeout=60)) as connection, connection:
            rows = connection.execute(sql, values).fetchall()
            before_commit()
            return rows
