"""Keeping a turn's last steps safe from cancellation."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from turnlog.client.threads import outlast

R = TypeVar("R")


async def cancelled_once(work: Coroutine[Any, Any, R]) -> R:
    """Pass one cancellation on to `work`, and wait until it has cleaned up.

    Starlette cancels again at every await, which would cut a turn's repair short.
    """
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await cancel_and_wait(task)
        raise


async def uninterrupted(work: Coroutine[Any, Any, None]) -> None:
    """Let `work` finish, and raise a cancellation only afterwards."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.shield(task)
    finally:
        await outlast(task)


async def cancel_and_wait(task: asyncio.Future[Any]) -> None:
    asyncio.get_running_loop().call_soon(task.cancel)  # not at once: a task that has not begun would skip its cleanup
    await outlast(task)


def is_cancelling() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
