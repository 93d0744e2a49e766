"""What stands in for a process: an event loop on a thread of its own, and a store with its own caches and heartbeats.

At a crash the loop stops for good, and whoever is in a call to the store gets no answer, not even an error. So no
`except` or `finally` of the dead runs until `clear_away`, when the trial's checks are over.
"""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from turnlog.client.async_store import AsyncStore
from turnlog.client.embedded import Embedded
from turnlog.client.store import Store
from turnlog.domain.commands import C
from turnlog.services.context import Caller
from turnlog.services.operations.base import Address, Operation, R
from turnlog.services.repair.reconcilers.questions import ReconcilerFunction
from turnlog.storage.database import Database
from turnlog.testing.commits import Commits, MortalDatabase, UngroupedEngine

_CLEARING_SECONDS = 5


class Process:
    def __init__(
        self, shared: Database, commits: Commits, caller: Caller, reconcilers: Mapping[str, ReconcilerFunction]
    ) -> None:
        self.stopped = threading.Event()  # its loop has: `main` has ended, or the process has died
        self._loop = asyncio.new_event_loop()
        self.database = MortalDatabase(shared, commits, self._stop_loop)
        self._is_cleared = threading.Event()
        self._backend = _SilentOnceDead(self.database, caller, self._is_cleared)
        self._backend.register(reconcilers)
        self._store = AsyncStore(lambda: Store(self._backend))
        self._thread = threading.Thread(target=self._run, name="turnlog-trial", daemon=True)
        self._jobs: list[Future[Any]] = []

    def start(self, main: Callable[[AsyncStore], Awaitable[object]]) -> asyncio.Task[object]:
        async def run() -> object:
            return await main(await self._store)

        task = self._loop.create_task(run())
        task.add_done_callback(lambda _: self._is_cleared.is_set() or self._loop.stop())
        self._thread.start()
        return task

    @contextmanager
    def noting_jobs(self) -> Iterator[None]:
        """Keep track of what the loop hands to thread pools, such as a sync tool. No thread can be killed."""
        submit = ThreadPoolExecutor.submit

        def noting(pool: ThreadPoolExecutor, /, *args: Any, **kwargs: Any) -> Future[Any]:
            job = submit(pool, *args, **kwargs)
            if threading.current_thread() is self._thread and pool is not self._store._threads.executor:
                self._jobs.append(job)
            return job

        with patch.object(ThreadPoolExecutor, "submit", noting):
            yield

    @property
    def is_still(self) -> bool:
        """Whether none of its code runs any more. A job that has begun counts as done just before the crash."""
        return self.stopped.is_set() and all(job.done() for job in self._jobs)

    def clear_away(self) -> None:
        """End its tasks and threads. Their complaints about the store would only hide the test's own logs."""
        self.database.die()
        level = logging.root.manager.disable
        logging.disable()
        try:
            self._is_cleared.set()
            self._thread.join(_CLEARING_SECONDS + 1)
            self._backend.close()
            self._store._threads.executor.shutdown(wait=False)
        finally:
            logging.disable(level)

    def _stop_loop(self) -> None:
        if not self.stopped.is_set():
            self._loop.call_soon_threadsafe(lambda: self.stopped.is_set() or self._loop.stop())

    def _run(self) -> None:
        try:
            self._loop.run_forever()
        finally:
            self.stopped.set()
            self._is_cleared.wait()
            deadline = time.monotonic() + _CLEARING_SECONDS
            while (tasks := asyncio.all_tasks(self._loop)) and time.monotonic() < deadline:
                for task in tasks:
                    task.cancel()
                    task.add_done_callback(lambda task: task.cancelled() or task.exception())
                self._loop.run_until_complete(asyncio.wait(tasks, timeout=0.005))
            self._loop.close()


class _SilentOnceDead(Embedded):
    def __init__(self, database: MortalDatabase, caller: Caller, is_cleared: threading.Event) -> None:
        super().__init__(UngroupedEngine(database), caller)
        self.write_queue = None  # it would group commits, and pass `run` by
        self._database, self._is_cleared = database, is_cleared

    def run(self, operation: Operation[C, R], address: Address, command: C) -> R:
        try:
            return super().run(operation, address, command)
        finally:
            if self._database.is_dead:
                self._is_cleared.wait()
