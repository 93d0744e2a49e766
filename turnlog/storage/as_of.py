"""Reading one conversation as of one head, in few round trips."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from turnlog.projections.base import Row
from turnlog.storage.database import NO_LIMIT, Database, Params, Question, keys_of
from turnlog.storage.event_log import head_in


class LogChanged(Exception):
    """The conversation was erased, restored or redacted during a read, which must begin again."""


class AsOf:
    """Every round trip also checks that the log still holds the head unchanged, so all answers belong together.

    A question that is expected travels with the next round trip, and `query` then has its answer at hand. So a wrong
    guess costs only time.
    """

    def __init__(self, database: Database, stream: str, expected: Iterable[Question] = ()) -> None:
        """Load the head, and with it the `expected` answers. In those, an `until` of `NO_LIMIT` is the head."""
        self.stream = stream
        self._database = database
        self._expected: dict[Hashable, Question] = {}
        self._answers: dict[Hashable, list[Row]] = {}

        questions, keys = list({_key(*asked): asked for asked in expected}.values()), keys_of(stream)
        rows, *answers, tips = self._ask([("select_head", keys), *questions, ("select_tip", keys)])
        self.head, now = head_in(stream, rows)
        database.note_time(now)
        if (tips[0][0] if tips else 0) == self.head.tip:  # else a commit has come between them
            for (name, params), answer in zip(questions, answers, strict=True):
                until = {"until": self.head.state.version} if params.get("until") == NO_LIMIT else {}
                self._answers[_key(name, params | until)] = answer

    def expect(self, questions: Iterable[Question]) -> None:
        self._expected.update({key: asked for asked in questions if (key := _key(*asked)) not in self._answers})

    def query(self, name: str, params: Params) -> list[Row]:
        """Raises `LogChanged`."""
        if (key := _key(name, params)) not in self._answers:
            expected, self._expected = self._expected | {key: (name, params)}, {}
            place = keys_of(self.stream) | {"version": self.head.state.version, "tip": self.head.tip}
            *answers, is_unchanged = self._ask([*expected.values(), ("select_unchanged", place)])
            if not is_unchanged:
                raise LogChanged
            self._answers.update(zip(expected, answers, strict=True))
        return self._answers[key]

    def _ask(self, questions: list[Question]) -> list[list[Row]]:
        return self._database.query_all([(name, dict(params)) for name, params in questions])


def _key(name: str, params: Params) -> Hashable:
    return name, frozenset(params.items())
