"""Running the store's blocking calls from async code."""

from __future__ import annotations

import asyncio
import functools
import os
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import anyio

from turnlog.services.served_tenant import in_served_tenant

P = ParamSpec("P")
R = TypeVar("R")
THREADS = 64


class Errand(Generic[R]):
    """Something that a thread does for a task. The thread sets `result` or `error`, and then calls `wake`."""

    result: R
    error: BaseException | None = None

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._is_over = False
        self._woken: asyncio.Future[None] = self.loop.create_future()

    def run(self, work: Callable[[], R]) -> None:
        try:
            self.result = work()
        except BaseException as error:
            self.error = error
        wake([self])

    async def outcome(self) -> R:
        """Wait for the end, even if the task is cancelled: a finished tool's output must still be stored."""
        try:
            await self._woken  # this takes fewer turns of the loop than `asyncio.shield`
        except asyncio.CancelledError:
            if not self._is_over:
                self._woken = self.loop.create_future()
                await outlast(self._woken)
            raise
        if self.error is not None:
            raise self.error
        return self.result

    def end(self) -> None:
        self._is_over = True
        if not self._woken.done():
            self._woken.set_result(None)


def wake(errands: Sequence[Errand[Any]]) -> None:
    """Tell the tasks that these are over, with one message to each event loop."""

    def end_all(loop: asyncio.AbstractEventLoop) -> None:
        for errand in errands:
            if errand.loop is loop:
                errand.end()

    for loop in {errand.loop for errand in errands}:
        with suppress(RuntimeError):  # the loop is closed, so nobody waits
            loop.call_soon_threadsafe(end_all, loop)


class Threads:
    """A store's own threads. With the loop's default ones, blocking tools could starve it."""

    def __init__(self, size: int = THREADS) -> None:
        self._size = size
        self._executors: dict[int, ThreadPoolExecutor] = {}

    @property
    def executor(self) -> ThreadPoolExecutor:
        """Each process has its own. A forked child inherits none of the threads, and would wait for them for ever."""
        if (process := os.getpid()) not in self._executors:
            self._executors.setdefault(process, ThreadPoolExecutor(self._size, thread_name_prefix="turnlog"))
        return self._executors[process]

    async def run(self, work: Callable[[], R], undo: Callable[[R], object] | None = None) -> R:
        """Run `work` to its end, even if the caller is cancelled.

        The cancellation is raised afterwards, once `undo` has released a result that nobody will receive.
        """
        errand: Errand[R] = Errand()
        self.executor.submit(errand.run, in_served_tenant(work))
        try:
            return await errand.outcome()
        except asyncio.CancelledError:
            if errand.error is None and undo is not None:
                await outlast(errand.loop.run_in_executor(self.executor, undo, errand.result))
            raise


def threaded(method: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    """Make the async twin of a method, for a class that has the sync object as `_sync` and has `_threads`."""

    @functools.wraps(method)
    async def twin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = await self._threads.run(lambda: method(self._sync, *args, **kwargs))
        return result

    return twin


async def outlast(future: asyncio.Future[Any]) -> None:
    """Wait for a future, however often the waiting task is cancelled."""
    # anyio, and so Starlette, cancels again at every await, unless a scope shields it.
    with anyio.CancelScope(shield=True):
        while not future.done():
            try:
                await asyncio.wait([future])
            except asyncio.CancelledError:
                continue


async def uninterrupted(work: Coroutine[Any, Any, None]) -> None:
    """Let `work` finish, and raise a cancellation only afterwards."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.shield(task)
    finally:
        await outlast(task)


def is_cancelling() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
