"""Typed methods around the named statements in `storage/sql`, one class a subject. Nothing else runs SQL.

A method that returns a `Later` only notes its question. Calling the result gives the answer, and asks all that has
been noted by then in one round trip:

    state, jumps = queries.state(stream), queries.jumps(stream, versions, 100)
    state().version, jumps()
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from turnlog.projections.base import Row
from turnlog.storage.database import Database, Params, Question

T = TypeVar("T")
Later = Callable[[], T]


class Queries:
    """An instance that has noted a question belongs to one thread."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._batch = _Batch(database)

    def _later(self, name: str, params: Params, read: Callable[[list[Row]], T]) -> Later[T]:
        if self._batch.answers is not None:
            self._batch = _Batch(self.database)
        return _Answer(self._batch, (name, params), read)


class _Batch:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.questions: list[Question] = []
        self.answers: list[list[Row]] | None = None


class _Answer(Generic[T]):
    def __init__(self, batch: _Batch, question: Question, read: Callable[[list[Row]], T]) -> None:
        self._batch, self._index, self._read = batch, len(batch.questions), read
        self._value: list[T] = []
        batch.questions.append(question)

    def __call__(self) -> T:
        if (batch := self._batch).answers is None:
            batch.answers = batch.database.query_all(batch.questions)
        if not self._value:
            self._value.append(self._read(batch.answers[self._index]))
        return self._value[0]
