"""Asking the database several questions in one round trip."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from turnlog.projections.base import Row
from turnlog.storage.database import Database, Params, Question


class Batch:
    """A question that is expected travels with the next one that is asked. No question is asked twice."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._expected: dict[Hashable, Question] = {}
        self.answers: dict[Hashable, list[Row]] = {}

    def expect(self, questions: Iterable[Question]) -> None:
        self._expected.update({key: asked for asked in questions if (key := key_of(*asked)) not in self.answers})

    def query(self, name: str, params: Params) -> list[Row]:
        if (key := key_of(name, params)) not in self.answers:
            expected, self._expected = self._expected | {key: (name, params)}, {}
            self.answers.update(zip(expected, self._ask(list(expected.values())), strict=True))
        return self.answers[key]

    def _ask(self, questions: list[Question]) -> list[list[Row]]:
        return self._database.query_all([(name, dict(params)) for name, params in questions])  # it adds to them


def key_of(name: str, params: Params) -> Hashable:
    return name, frozenset(params.items())
