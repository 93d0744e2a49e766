"""The threads that run requests, shared so that no one conversation can take them all."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TypeVar

from turnlog.api.budget import ByteBudget
from turnlog.client.threads import Threads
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
        if (lane := self._lanes.get(conversation)) is None:
            lane = self._lanes[conversation] = ByteBudget(self._per_conversation, "The conversation stayed busy.")
        try:
            with await lane.take():
                try:
                    return await self.run(work)
                except Locked as error:
                    lane.refuse_waiting(Locked(error.detail))  # each would wait for the same lock again
                    raise
        finally:
            if lane.is_unused and self._lanes.get(conversation) is lane:
                del self._lanes[conversation]
