"""A cache that is bounded in bytes and safe across threads."""

from __future__ import annotations

import threading
from operator import itemgetter
from typing import Generic, TypeVar

from cachetools import LRUCache

V = TypeVar("V")


class Cache(Generic[V]):
    """Holds one value a conversation. Nothing in it is trusted: every use is checked against the log."""

    def __init__(self, max_bytes: int) -> None:
        self._lock = threading.Lock()
        self._held: LRUCache[str, tuple[V, int]] = LRUCache(max_bytes, getsizeof=itemgetter(1))

    def get(self, stream: str) -> V | None:
        with self._lock:
            try:
                return self._held[stream][0]
            except KeyError:
                return None

    def put(self, stream: str, value: V, size: int) -> None:
        with self._lock:
            if size <= self._held.maxsize:
                self._held[stream] = (value, size)
            else:
                self._held.pop(stream, None)

    def drop(self, stream: str) -> None:
        with self._lock:
            self._held.pop(stream, None)
