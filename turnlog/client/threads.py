"""Running the store's blocking calls from async code."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, TypeVar

import anyio

P = ParamSpec("P")
R = TypeVar("R")
THREADS = 64


class Threads:
    """A store's own threads. With the loop's default ones, blocking tools could starve it."""

    def __init__(self, size: int = THREADS) -> None:
        self._executor = ThreadPoolExecutor(size, thread_name_prefix="turnlog")

    async def run(self, work: Callable[[], R], undo: Callable[[R], object] | None = None) -> R:
        """Run `work` to its end, even if the caller is cancelled: a finished tool's output must still be stored.

        The cancellation is raised afterwards, once `undo` has released a result that nobody will receive.
        """
        loop = asyncio.get_running_loop()
        # Only this future is cancelled with the caller. It takes fewer turns of the loop than `asyncio.shield`.
        done: asyncio.Future[None] = loop.create_future()
        job = self._executor.submit(work)
        job.add_done_callback(lambda _: loop.call_soon_threadsafe(_wake, done))
        try:
            await done
        except asyncio.CancelledError:
            await outlast(ended := asyncio.wrap_future(job))
            if ended.exception() is None and undo is not None:
                await outlast(loop.run_in_executor(self._executor, undo, ended.result()))
            raise
        return job.result()


def threaded(method: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    """Make the async twin of a method, for a class that has the sync object as `_sync` and has `_threads`."""

    @functools.wraps(method)
    async def twin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = await self._threads.run(lambda: method(self._sync, *args, **kwargs))
        return result

    return twin


def _wake(done: asyncio.Future[None]) -> None:
    if not done.done():
        done.set_result(None)


async def outlast(future: asyncio.Future[Any]) -> None:
    """Wait for a future, however often the waiting task is cancelled."""
    # anyio, and so Starlette, cancels again at every await, unless a scope shields it.
    with anyio.CancelScope(shield=True):
        while not future.done():
            try:
                await asyncio.wait([future])
            except asyncio.CancelledError:
                continue
