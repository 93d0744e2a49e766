"""Reading one conversation as of one head, in few round trips."""

from __future__ import annotations

from collections.abc import Iterable

from turnlog.projections.base import Row
from turnlog.storage.batch import Batch, key_of
from turnlog.storage.database import NO_LIMIT, Database, Question, keys_of
from turnlog.storage.event_log import head_in


class LogChanged(Exception):
    """The conversation was erased, restored or redacted during a read, which must begin again."""


class AsOf(Batch):
    """Every round trip also checks that the log still holds the head unchanged, so all answers belong together.

    If it does not, `query` raises `LogChanged`.
    """

    def __init__(self, database: Database, stream: str, expected: Iterable[Question] = ()) -> None:
        """Load the head, and with it the `expected` answers. In those, an `until` of `NO_LIMIT` is the head."""
        super().__init__(database)
        self.stream = stream
        questions, keys = list({key_of(*asked): asked for asked in expected}.values()), keys_of(stream)
        rows, *answers, tips = super()._ask([("select_head", keys), *questions, ("select_tip", keys)])
        self.head, now = head_in(stream, rows)
        database.note_time(now)
        if (tips[0][0] if tips else 0) == self.head.tip:  # else a commit has come between them
            for (name, params), answer in zip(questions, answers, strict=True):
                until = {"until": self.head.state.version} if params.get("until") == NO_LIMIT else {}
                self.answers[key_of(name, params | until)] = answer

    def _ask(self, questions: list[Question]) -> list[list[Row]]:
        place = keys_of(self.stream) | {"version": self.head.state.version, "tip": self.head.tip}
        *answers, is_unchanged = super()._ask([*questions, ("select_unchanged", place)])
        if not is_unchanged:
            raise LogChanged
        return answers
