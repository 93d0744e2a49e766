"""Typed methods around the named statements in `storage/sql`, one class a subject. Nothing else runs SQL.

A method that returns a `Later` only notes its question. Calling the result gives the answer, and asks all that has
been noted by then in one round trip:

    state, jumps = queries.state(stream), queries.jumps(stream, versions, 100)
    state().version, jumps()
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TypeVar

from turnlog.projections.base import Row
from turnlog.storage.batch import Batch
from turnlog.storage.database import Database, Params

T = TypeVar("T")
Later = Callable[[], T]


class Queries:
    """An instance that has noted a question belongs to one thread."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._batch = Batch(database)

    def _later(self, name: str, params: Params, read: Callable[[list[Row]], T]) -> Later[T]:
        if self._batch.answers:  # they may be out of date by now
            self._batch = Batch(self.database)
        batch = self._batch
        batch.expect([(name, params)])
        return cache(lambda: read(batch.query(name, params)))
