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
        self.backend = backend
        self.name = leases.LeaseName(conversation_id=conversation_id, holder=holder)
        self.interval = min(EVERY_SECONDS, seconds / 4)
        self.lost = False  # it was cancelled, or somebody else has ended it
        self.is_ending = False  # its holder is ending it, so that it has ended is no news
        self.has_ended = False  # by its holder
        self._lock = threading.Lock()
        self._callbacks: list[Callable[[], object]] = []
        with _registry_lock:
            self._heartbeats = _registry.setdefault(backend.root, _Heartbeats())
        self._heartbeats.add(self)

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
    """One thread beats for the leases of a store and its views. It goes on while a tool blocks its own thread."""

    def __init__(self) -> None:
        self._held: set[HeldLease] = set()
        self._changed = threading.Condition()
        self._running = False
        self._due = 0.0

    def add(self, lease: HeldLease) -> None:
        with self._changed:
            self._held.add(lease)
            due = time.monotonic() + lease.interval
            if not self._running:
                self._running, self._due = True, due
                threading.Thread(target=self._run, name="turnlog-heartbeats", daemon=True).start()
            elif due < self._due:
                self._due = due
                self._changed.notify()

    def remove(self, lease: HeldLease) -> None:
        with self._changed:
            self._held.discard(lease)

    def _run(self) -> None:
        failing = False
        while held := self._wait():
            try:
                for together in _requests(held):
                    self._beat(together)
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

    def _beat(self, held: list[HeldLease]) -> None:
        answer = leases.heartbeats(held[0].backend, Address(), leases=[lease.name for lease in held])
        for lease, status in zip(held, answer.statuses, strict=True):
            if status != "live" and lease in self._held and not lease.is_ending:
                lease.lose()


def _requests(held: list[HeldLease]) -> Iterator[list[HeldLease]]:
    """A request is for one tenant. Its actor does not matter, since a heartbeat goes on no record."""
    by_tenant: dict[str | None, list[HeldLease]] = {}
    for lease in held:
        by_tenant.setdefault(lease.backend.tenant, []).append(lease)
    for own in by_tenant.values():
        for start in range(0, len(own), leases.MOST_LEASES):
            yield own[start : start + leases.MOST_LEASES]


_registry: weakref.WeakKeyDictionary[Backend, _Heartbeats] = weakref.WeakKeyDictionary()
_registry_lock = threading.Lock()
