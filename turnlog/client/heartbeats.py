"""Keeping a store's leases alive, and hearing when one is cancelled or has ended."""

from __future__ import annotations

import logging
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from turnlog.domain.errors import cause_of
from turnlog.services.operations import leases
from turnlog.services.operations.base import Address, Backend

logger = logging.getLogger("turnlog")

EVERY_SECONDS = 0.75  # so a holder hears of a cancellation within about a second


class HeldLease:
    """A turn's or a job's lease, which is renewed until `release`."""

    def __init__(self, backend: Backend, conversation_id: str, holder: str, seconds: float) -> None:
        self.name = leases.LeaseName(conversation_id=conversation_id, holder=holder)
        self.interval = min(EVERY_SECONDS, seconds / 4)
        self.lost = False  # it was cancelled, or somebody else has ended it
        self.is_ending = False  # its holder is ending it, so that it has ended is no news
        self.has_ended = False  # by its holder
        self._lock = threading.Lock()
        self._callbacks: list[Callable[[], object]] = []
        with _registry_lock:
            self._heartbeats = _registry.setdefault(backend, _Heartbeats())
        self._heartbeats.add(backend, self)

    def release(self) -> None:
        self._heartbeats.remove(self)

    @contextmanager
    def ending(self) -> Iterator[None]:
        """Stand around the write with which the holder may end its turn."""
        self.is_ending = True
        try:
            yield
        finally:
            self.is_ending = False

    def note_end(self) -> None:
        self.release()
        self.has_ended = True

    def when_lost(self, callback: Callable[[], object]) -> None:
        with self._lock:
            if not self.lost:
                self._callbacks.append(callback)
                return
        callback()

    def lose(self) -> None:
        self.release()
        with self._lock:
            self.lost, callbacks, self._callbacks = True, self._callbacks, []
        for callback in callbacks:
            try:
                callback()
            except Exception:
                logger.exception("A callback for a cancelled turn failed")


class _Heartbeats:
    """One thread beats for all of a store's leases, in one request. It goes on while a tool blocks its own thread."""

    def __init__(self) -> None:
        self._held: set[HeldLease] = set()
        self._changed = threading.Condition()
        self._running = False
        self._due = 0.0

    def add(self, backend: Backend, lease: HeldLease) -> None:
        with self._changed:
            self._held.add(lease)
            due = time.monotonic() + lease.interval
            if not self._running:
                self._running, self._due = True, due
                threading.Thread(target=self._run, args=(backend,), name="turnlog-heartbeats", daemon=True).start()
            elif due < self._due:
                self._due = due
                self._changed.notify()

    def remove(self, lease: HeldLease) -> None:
        with self._changed:
            self._held.discard(lease)

    def _run(self, backend: Backend) -> None:
        failing = False
        while held := self._wait():
            try:
                for start in range(0, len(held), leases.MOST_LEASES):
                    self._beat(backend, held[start : start + leases.MOST_LEASES])
                failing = False
            except Exception as error:
                # Any fault may pass, and giving up would let live turns be reaped.
                if not failing:
                    logger.warning("A heartbeat failed, and will be sent again: %s", cause_of(error))
                failing = True

    def _wait(self) -> list[HeldLease]:
        """Sleep until the next beat. With no lease left by then, the thread ends."""
        with self._changed:
            while (left := self._due - time.monotonic()) > 0:
                self._changed.wait(left)
            self._running = bool(self._held)
            self._due = time.monotonic() + min((lease.interval for lease in self._held), default=0)
            return list(self._held)

    def _beat(self, backend: Backend, held: list[HeldLease]) -> None:
        answer = leases.heartbeats(backend, Address(), leases=[lease.name for lease in held])
        for lease, status in zip(held, answer.statuses, strict=True):
            if status != "live" and lease in self._held and not lease.is_ending:
                lease.lose()


_registry: weakref.WeakKeyDictionary[Backend, _Heartbeats] = weakref.WeakKeyDictionary()
_registry_lock = threading.Lock()
