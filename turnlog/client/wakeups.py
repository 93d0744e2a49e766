"""Telling this process's workers at once that there may be work. Other processes' find it when they next look."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_listeners: set[Callable[[], object]] = set()


@contextmanager
def listening(wake: Callable[[], object]) -> Iterator[None]:
    """`wake` is called on any thread, and for any store, so it must do no more than make its worker look."""
    _listeners.add(wake)
    try:
        yield
    finally:
        _listeners.discard(wake)


def wake_workers() -> None:
    for wake in _listeners.copy():
        wake()
