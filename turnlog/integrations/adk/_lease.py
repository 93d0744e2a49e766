"""A lease that one callback takes, and another gives back."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.events import Event

from turnlog.client.async_store import AsyncStore
from turnlog.client.store import Store
from turnlog.integrations._shared.adoption import refuse_a_workers_turn
from turnlog.integrations._shared.turns import LeasedRun, TurnOptions, aholding, conversation
from turnlog.integrations.adk._events import Events

_LOOK_EVERY_SECONDS = 0.1


class InvocationLease:
    """Holds a turn in a task of its own. ADK tells no plugin that its caller was cancelled, so the task watches."""

    def __init__(
        self, store: Store | AsyncStore, id: str, codec: Events, options: TurnOptions, invocation: InvocationContext
    ) -> None:
        self._taken: asyncio.Future[LeasedRun[Event]] = asyncio.get_running_loop().create_future()
        self._over = asyncio.Event()
        self.holder = asyncio.create_task(self._hold(store, id, codec, options, invocation))

    async def run(self) -> LeasedRun[Event]:
        """Wait for the turn to begin. Raises what kept it from that."""
        if self._taken.done():
            return self._taken.result()
        either: list[asyncio.Future[Any]] = [self._taken, self.holder]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self.holder.cancel()
            raise
        if not self._taken.done():
            await self.holder
        return self._taken.result()

    async def release(self) -> None:
        self._over.set()
        await asyncio.wait([self.holder])
        if self._taken.done() and not self.holder.cancelled():
            self.holder.result()

    async def _hold(
        self, store: Store | AsyncStore, id: str, codec: Events, options: TurnOptions, invocation: InvocationContext
    ) -> None:
        refuse_a_workers_turn(conversation(store, id), "ADK")
        async with aholding(store, id, codec, options) as run, run.calling_on_stop(invocation.abort):
            self._taken.set_result(run)
            while not self._over.is_set() and not invocation.is_aborted:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._over.wait(), _LOOK_EVERY_SECONDS)
