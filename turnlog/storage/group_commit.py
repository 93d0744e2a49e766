"""Group commit: work that waits together is done together, by one of the threads that wait."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from turnlog.domain.errors import Unavailable

T = TypeVar("T")
Lane = TypeVar("Lane", bound=Hashable)
WAIT_SECONDS = 30


class Ticket(Generic[T]):
    """One thread's piece of work, and what came of it."""

    done = False
    leads = False
    result: Any = None
    error: BaseException | None = None
    signal: threading.Lock | None = None  # if its thread waits: released when the ticket is done, or is to lead

    def __init__(self, work: T) -> None:
        self.work = work

    def finish(self, result: object = None, error: BaseException | None = None) -> None:
        self.result, self.error, self.done = result, error, True
        if self.signal is not None and not self.leads:
            self.signal.release()


class GroupCommit(Generic[T]):
    """The first thread in a lane leads: it runs its own work with all that has queued, then hands the lead on.

    So a thread that is alone pays for no hop to another. `run` must finish every ticket that it is given, or raise.
    """

    def __init__(self, run: Callable[[list[Ticket[T]]], None]) -> None:
        self._run = run
        self._lock = threading.Lock()
        self._lanes: dict[Hashable, list[Ticket[T]]] = {}  # a lane is here while it has a leader

    def is_busy(self, lane: Hashable) -> bool:
        return lane in self._lanes

    def submit(self, lane: Hashable, work: T) -> Any:
        ticket = Ticket(work)
        try:
            with self._lock:
                if lane in self._lanes:
                    ticket.signal = threading.Lock()
                    ticket.signal.acquire()
                    self._lanes[lane].append(ticket)
                else:
                    self._lanes[lane], ticket.leads = [], True
            if ticket.signal is None:
                self._lead(lane, [ticket])
            else:
                self._wait(lane, ticket, ticket.signal)
        finally:
            # A thread that was interrupted as it waited may be made the leader before it can withdraw.
            if ticket.leads or (not ticket.done and not self._withdraw(lane, ticket) and ticket.leads):
                self._hand_on(lane)
        if ticket.error is not None:
            raise ticket.error
        return ticket.result

    @contextmanager
    def leading(self, lanes: Iterable[Lane]) -> Iterator[list[Lane]]:
        """Take the lead in those of the lanes that have no leader, and yield them."""
        with self._lock:
            free = [lane for lane in lanes if lane not in self._lanes]
            self._lanes.update({lane: [] for lane in free})
        try:
            yield free
        finally:
            for lane in free:
                self._hand_on(lane)

    def _wait(self, lane: Hashable, ticket: Ticket[T], signal: threading.Lock) -> None:
        if not signal.acquire(timeout=WAIT_SECONDS):
            if self._withdraw(lane, ticket):
                raise Unavailable(f"The write waited for {WAIT_SECONDS} s behind others. Nothing was stored.")
            signal.acquire()  # it is under way, and the database's deadlines bound that
        if ticket.leads:
            self._lead(lane, [ticket, *self.take_all(lane)])

    def _lead(self, lane: Hashable, batch: list[Ticket[T]]) -> None:
        """Run a batch, whose first ticket is the leader's own."""
        try:
            self._run(batch)
        except BaseException as error:
            # Those who queued meanwhile would each wait for the same dead database again.
            others = batch[1:] + (self.take_all(lane) if isinstance(error, Unavailable) else [])
            for ticket in others:
                if not ticket.done:
                    ticket.finish(error=error if isinstance(error, Exception) else _interrupted())
            if not (batch[0].done and isinstance(error, Exception)):
                raise

    def take_all(self, lane: Hashable) -> list[Ticket[T]]:
        """For the leader. `run` may add these to the list that it was given, and must then finish them too."""
        with self._lock:
            taken, self._lanes[lane] = self._lanes[lane], []
        return taken

    def _withdraw(self, lane: Hashable, ticket: Ticket[T]) -> bool:
        with self._lock:
            if queued := ticket in self._lanes.get(lane, ()):
                self._lanes[lane].remove(ticket)
        return queued

    def _hand_on(self, lane: Hashable) -> None:
        with self._lock:
            if not self._lanes[lane]:
                del self._lanes[lane]
                return
            successor = self._lanes[lane].pop(0)
            assert successor.signal is not None
            successor.leads = True
            successor.signal.release()


def _interrupted() -> Unavailable:
    return Unavailable("The thread that was committing this write was interrupted. It may or may not be stored.")
