"""A cache that is bounded in bytes and safe across threads."""

from __future__ import annotations

import threading
from collections import OrderedDict
from typing import Generic, TypeVar

V = TypeVar("V")


class Cache(Generic[V]):
    """Holds one value a conversation, and drops the one that was put longest ago.

    Nothing in it is trusted: every use is checked against the log, and ends in a `put`.
    """

    def __init__(self, max_bytes: int) -> None:
        self._lock = threading.Lock()
        self._held: OrderedDict[str, tuple[V, int]] = OrderedDict()
        self._max_bytes = self._room = max_bytes

    def get(self, stream: str) -> V | None:
        held = self._held.get(stream)
        return None if held is None else held[0]

    def put(self, stream: str, value: V, size: int) -> None:
        with self._lock:
            self._remove(stream)
            if size <= self._max_bytes:
                self._held[stream] = (value, size)
                self._room -= size
                while self._room < 0:
                    self._remove(next(iter(self._held)))

    def drop(self, stream: str) -> None:
        with self._lock:
            self._remove(stream)

    def _remove(self, stream: str) -> None:
        if (held := self._held.pop(stream, None)) is not None:
            self._room += held[1]
