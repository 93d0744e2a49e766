"""Keeping only a request's newest cache marks, with the longer lifetimes first.

A mark is no content, so a cached prefix outlives its removal.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from turnlog.domain import jsonio
from turnlog.formats.blocks.format import BlockFormat
from turnlog.formats.json_values import Json, child, get_at, remove_at
from turnlog.formats.rendering import dump
from turnlog.formats.steps import Stored


class SentMark(NamedTuple):
    message: int  # its index
    source: Stored
    is_long: bool


class CacheMarks:
    def __init__(self, format: BlockFormat) -> None:
        self._format = format
        self._marks: deque[SentMark] = deque()  # those in sealed messages

    def __len__(self) -> int:
        return len(self._marks)

    def note(self, index: int, message: Json, source: Stored) -> None:
        self._marks += [SentMark(index, source, is_long) for is_long in self._lifetimes(message)]

    def within(self, limit: int, system: list[Json], messages: list[Any], last: Json) -> tuple[list[Json], Json]:
        """Make room for the marks of the system text and of the last message, and return those as they are sent."""
        before, after = [is_long for each in system for is_long in self._lifetimes(each)], self._lifetimes(last)
        list(self.remove_oldest(messages, room := limit - len(before) - len(after)))
        last, after = self.without_oldest(last, -room), after[max(-room, 0) :]
        if not (count := self.out_of_order(before, after)):
            return system, last
        mended = []
        for each in system:
            mended.append(self.without_oldest(each, count))
            count -= len(self._lifetimes(each))
        count -= len(list(self.remove_oldest(messages, len(self._marks) - count)))
        return mended, self.without_oldest(last, count)

    def out_of_order(self, before: Sequence[bool] = (), after: Sequence[bool] = ()) -> int:
        """Count the oldest marks that must go, so that none with a short lifetime stands before a long one."""
        are_long = [*before, *(mark.is_long for mark in self._marks), *after]
        return max((at for at in range(1, len(are_long)) if are_long[at] and not are_long[at - 1]), default=0)

    def remove_oldest(self, messages: list[Any], keep: int) -> Iterator[Stored]:
        """Take marks out of the sealed messages until `keep` are left, and yield where each was."""
        while len(self._marks) > max(keep, 0):
            index, source, _ = self._marks.popleft()
            if isinstance(message := messages[index], bytes):
                messages[index] = dump(self.without_oldest(jsonio.loads(message), 1))
            else:
                messages[index] = self.without_oldest(message, 1)
            yield source

    def without_oldest(self, message: Json, count: int) -> Json:
        for path in reversed(self._format.cache_marks(message)[: max(count, 0)]):
            message = remove_at(message, path)
        return message

    def _lifetimes(self, message: Json) -> list[bool]:
        """Say of each mark whether it lasts an hour, and not five minutes."""
        marks = [get_at(message, path) for path in self._format.cache_marks(message)]
        return [isinstance(mark, dict) and (child(mark, "cachePoint") or mark).get("ttl") == "1h" for mark in marks]
