"""Keeping only a request's newest cache marks. A mark is no content, so a cached prefix outlives its removal."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

from turnlog.domain import jsonio
from turnlog.formats.blocks.format import BlockFormat
from turnlog.formats.json_values import Json, remove_at
from turnlog.formats.rendering import dump
from turnlog.formats.steps import Stored


class CacheMarks:
    def __init__(self, format: BlockFormat) -> None:
        self._format = format
        self._marks: deque[tuple[int, Stored]] = deque()  # for each in a sealed message: that message's index

    def __len__(self) -> int:
        return len(self._marks)

    def note(self, index: int, message: Json, source: Stored) -> None:
        self._marks += [(index, source)] * len(self._format.cache_marks(message))

    def remove_oldest(self, messages: list[Any], keep: int) -> Iterator[Stored]:
        """Take marks out of the sealed messages until `keep` are left, and yield where each was."""
        while len(self._marks) > max(keep, 0):
            index, source = self._marks.popleft()
            if isinstance(message := messages[index], bytes):
                messages[index] = dump(self.without_oldest(jsonio.loads(message), 1))
            else:
                messages[index] = self.without_oldest(message, 1)
            yield source

    def without_oldest(self, message: Json, count: int) -> Json:
        for path in reversed(self._format.cache_marks(message)[: max(count, 0)]):
            message = remove_at(message, path)
        return message
