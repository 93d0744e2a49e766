"""Typed methods around the named statements in `storage/sql`, one class a subject. Nothing else runs SQL."""

from __future__ import annotations

from turnlog.storage.database import Database


class Queries:
    def __init__(self, database: Database) -> None:
        self.database = database
