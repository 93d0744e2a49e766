"""The writes of many tasks to one SQLite file, decided by one thread and stored in one transaction.

With a thread for each write, switching between them costs more than the writes do. On PostgreSQL each write does keep
its thread, since there they really run side by side, and a locked conversation must hold up no other.
"""

from __future__ import annotations

import functools
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple

from turnlog.client.threads import THREADS, Errand, R, wake
from turnlog.domain.errors import Unavailable
from turnlog.services.commit.pending_command import PendingCommand
from turnlog.services.context import Caller
from turnlog.services.engine import Engine
from turnlog.services.operations.base import PlannedRequest


class _Queued(NamedTuple):
    errand: Errand[Any]
    caller: Caller
    plan: Callable[[], PlannedRequest[Any]]


class WriteQueue:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        self._queue: deque[_Queued] = deque()
        self._is_draining = False

    async def write(self, threads: Executor, caller: Caller, plan: Callable[[], PlannedRequest[R]]) -> R:
        errand: Errand[R] = Errand()
        with self._lock:
            if not self._is_draining:
                threads.submit(self._drain, threads)
                self._is_draining = True
            self._queue.append(_Queued(errand, caller, plan))
        return await errand.outcome()

    def _drain(self, threads: Executor) -> None:
        while batch := self._take():
            planned: list[tuple[Errand[Any], PendingCommand[Any]]] = []
            for errand, caller, plan in batch:
                try:
                    operation, address, command = plan()
                    planned.append((errand, operation.prepare(self._engine, caller, address, command)))
                except BaseException as error:
                    errand.error = error
            left = self._commit(threads, planned)
            wake([queued.errand for queued in batch if queued.errand not in left])

    def _take(self) -> list[_Queued]:
        with self._lock:
            self._is_draining = bool(self._queue)
            return [self._queue.popleft() for _ in range(min(THREADS, len(self._queue)))]

    def _commit(self, threads: Executor, planned: list[tuple[Errand[Any], PendingCommand[Any]]]) -> set[Errand[Any]]:
        """Returns the writes that need more than one try. Each of those has gone to a thread of its own."""
        left: set[Errand[Any]] = set()
        try:
            tickets = self._engine.writer.try_together([work for _, work in planned])
        except BaseException as error:
            for errand, _ in planned:
                errand.error = error
            if isinstance(error, Unavailable):
                self._fail_queued(error)
            return left
        for (errand, work), ticket in zip(planned, tickets, strict=True):
            rest = functools.partial(self._engine.run, work)
            if ticket.done and ticket.error is None:
                if not work.reaches_others:
                    errand.result = ticket.result
                    continue
                rest = functools.partial(self._engine.finish, work, ticket.result)
            try:
                threads.submit(errand.run, rest)
                left.add(errand)
            except RuntimeError as error:  # the interpreter is ending
                errand.error = error
        return left

    def _fail_queued(self, error: Unavailable) -> None:
        """They would each wait for the same locked file again."""
        with self._lock:
            errands, self._queue = [queued.errand for queued in self._queue], deque()
        for errand in errands:
            errand.error = error
        wake(errands)
