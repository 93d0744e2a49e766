"""The threads that run requests, shared so that no one conversation can take them all."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import TypeVar

from turnlog.api.budget import ByteBudget
from turnlog.client.threads import Threads
from turnlog.client.write_queue import WriteQueue
from turnlog.services.context import Caller
from turnlog.services.operations.base import PlannedRequest
from turnlog.storage.errors import Locked

R = TypeVar("R")


class Workers:
    def __init__(self, size: int, per_conversation: int) -> None:
        self._threads = Threads(size)
        self._free = ByteBudget(size, "All of the server's threads stayed busy.")
        self._per_conversation = per_conversation
        self._lanes: dict[Hashable, ByteBudget] = {}  # of the conversations that are being written to

    async def run(self, work: Callable[[], R]) -> R:
        with await self._free.take():
            return await self._threads.run(work)

    async def write(self, conversation: Hashable, work: Callable[[], R]) -> R:
        """Run work that may wait for the conversation's lock, and would hold a thread and a connection meanwhile."""
        return await self._in_lane(conversation, partial(self._threads.run, work))

    async def write_queued(
        self, conversation: Hashable, queue: WriteQueue, caller: Caller, request: PlannedRequest[R]
    ) -> R:
        """Run a write with the others of a queue. It counts as if it had a thread, since a retry gives it one."""
        return await self._in_lane(conversation, partial(queue.write, self._threads.executor, caller, lambda: request))

    async def _in_lane(self, conversation: Hashable, write: Callable[[], Awaitable[R]]) -> R:
        if (lane := self._lanes.get(conversation)) is None:
            lane = self._lanes[conversation] = ByteBudget(self._per_conversation, "The conversation stayed busy.")
        try:
            with await lane.take(), await self._free.take():
                try:
                    return await write()
                except Locked as error:
                    lane.refuse_waiting(Locked(error.detail))  # each would wait for the same lock again
                    raise
        finally:
            if lane.is_unused and self._lanes.get(conversation) is lane:
                del self._lanes[conversation]
