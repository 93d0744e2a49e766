"""Calling a host's code, and keeping a turn's last steps safe from cancellation."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from turnlog.client.threads import outlast
from turnlog.domain.limits import printable

R = TypeVar("R")


async def resolve(function: Callable[..., R | Awaitable[R]], *arguments: Any) -> R:
    """Call a hook, which may be sync or async."""
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


async def cancelled_once(work: Coroutine[Any, Any, R]) -> R:
    """Pass one cancellation on to `work`, and wait until it has cleaned up.

    Starlette cancels again at every await, which would cut a turn's repair short.
    """
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await stop(task)
        raise


async def uninterrupted(work: Coroutine[Any, Any, None]) -> None:
    """Let `work` finish, and raise a cancellation only afterwards."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.shield(task)
    finally:
        await outlast(task)


async def stop(task: asyncio.Future[Any]) -> None:
    asyncio.get_running_loop().call_soon(task.cancel)  # not at once: a task that has not begun would skip its cleanup
    await outlast(task)


def is_cancelling() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def brief(text: str) -> str:
    """Fit a text from outside into an event's field or a log line."""
    return printable(" ".join(text[:4000].split())[:1000])
