"""Stopping a run when its turn is cancelled or handed over, and shielding its last steps from that."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from turnlog.client.threads import outlast, uninterrupted
from turnlog.domain.errors import NotFound, TurnEnded, TurnlogError, UnknownConversation
from turnlog.domain.ids import minted_version
from turnlog.runner.run_state import HandedOver, Run, StopLoop

Subscription = Callable[[Callable[[], None]], object]


@asynccontextmanager
async def until_stopped(run: Run) -> AsyncIterator[None]:
    """Cancel the block once the turn is lost.

    It then raises `StopLoop` if the turn was cancelled, and `TurnEnded` if it was interrupted or reaped.
    """
    try:
        async with _cancelled_on(run.turn.on_cancel, TurnEnded(f"Turn {run.turn.id} was ended by someone else.")):
            yield
    except TurnEnded:  # the store may refuse a write before a heartbeat brings the news
        run.result.stopped = True
        await uninterrupted(_stop_children(run))
        if await was_cancelled(run):
            raise StopLoop("cancelled") from None
        raise
    except (asyncio.CancelledError, NotFound):  # the second, if the conversation was erased
        await uninterrupted(_stop_children(run))
        raise


@asynccontextmanager
async def unless_leaving(run: Run) -> AsyncIterator[None]:
    """Stand around a wait that the next worker can take up again. It raises `HandedOver` once this worker stops."""
    if run.is_leaving:
        raise HandedOver
    if run.worker_turn is None:
        yield
        return
    callbacks = run.worker_turn._on_leaving
    async with _cancelled_on(callbacks.add, HandedOver(), callbacks.discard):
        yield


async def was_cancelled(run: Run) -> bool:
    events = await run.chat.events(after=minted_version(run.turn.id) or 0)
    return any(event.type == "CancelRequested" and event.data["turn_id"] == run.turn.id for event in events)


@asynccontextmanager
async def _cancelled_on(
    subscribe: Subscription, error: Exception, unsubscribe: Subscription = lambda stop: None
) -> AsyncIterator[None]:
    scope, inside = asyncio.timeout(None), True  # a timeout is asyncio's way to cancel a block, and not its whole task

    def stop() -> None:
        if inside:
            scope.reschedule(0)

    try:
        async with scope:
            subscribe(stop)
            yield
    except TimeoutError:
        if scope.expired():
            raise error from None
        raise
    finally:
        inside = False
        unsubscribe(stop)


async def _stop_children(run: Run) -> None:
    """One that can be resumed may be another worker's by now. The store stops it if its call is aborted."""
    for child in list(run.children.values()):
        with suppress(TurnlogError):
            if not (child.resumable and child.call_key in run.unclosed()):
                await child.cancel()
            # A tool may have begun its child afresh, after an erasure had taken that along with its parent.
            if (info := await child.info()).parent is None and info.owner is None and await _was_erased(run):
                await child.erase()


async def _was_erased(run: Run) -> bool:
    try:
        events = await run.chat.events(after=(minted_version(run.turn.id) or 1) - 1)
    except UnknownConversation:
        return True
    return not events or events[0].data.get("turn_id") != run.turn.id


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


async def cancel_and_wait(task: asyncio.Future[Any]) -> None:
    asyncio.get_running_loop().call_soon(task.cancel)  # not at once: a task that has not begun would skip its cleanup
    await outlast(task)
