"""Hearing of `chat.cancel()`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from turnlog.client.async_store import AsyncStore
from turnlog.client.store import Store
from turnlog.domain.errors import TurnEnded, Unavailable
from turnlog.integrations._shared.turns import LeasedRun, off_loop


@asynccontextmanager
async def calling_on_cancel(
    store: Store | AsyncStore, run: LeasedRun[Any], stop: Callable[[], object]
) -> AsyncIterator[None]:
    """Call `stop` on this loop if the turn is cancelled.

    A turn that was repaired or interrupted is not stopped: its tools may finish, and their results are kept as late.
    """
    loop, lost = asyncio.get_running_loop(), asyncio.Event()
    run.turn.on_cancel(lambda: loop.is_closed() or loop.call_soon_threadsafe(lost.set))

    def require_turn() -> None:
        with run.lock, suppress(Unavailable):
            run.journal.require_turn()

    async def watch() -> None:
        await lost.wait()
        with suppress(TurnEnded):
            await off_loop(store, require_turn)
            stop()

    watcher = asyncio.create_task(watch())
    try:
        yield
    finally:
        watcher.cancel()
