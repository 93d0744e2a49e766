"""A share of something scarce, which requests wait for in order and for a bounded time."""

from __future__ import annotations

import asyncio
from collections import deque

from turnlog.domain.errors import Unavailable

WAIT_SECONDS = 20.0


class ByteBudget:
    """For one event loop. A request that needs more than the whole budget gets all of it, and so runs alone."""

    def __init__(self, size: int, shortage: str) -> None:
        self._size = self._free = size
        self._shortage = shortage  # what a request is told when it has waited in vain
        self._waiting: deque[tuple[int, asyncio.Future[Exception | None]]] = deque()

    @property
    def is_unused(self) -> bool:
        return self._free == self._size

    async def take(self, amount: int = 1) -> BudgetShare:
        """Wait for a share, which is given back at the end of its `with` block."""
        amount = min(amount, self._size)
        if self._waiting or amount > self._free:
            await self._wait(amount)
        else:
            self._free -= amount
        return BudgetShare(self, amount)

    def refuse_waiting(self, error: Exception) -> None:
        while self._waiting:
            self._waiting.popleft()[1].set_result(error)

    async def _wait(self, amount: int) -> None:
        answer: asyncio.Future[Exception | None] = asyncio.get_running_loop().create_future()
        self._waiting.append((amount, answer))
        try:
            await asyncio.wait([answer], timeout=WAIT_SECONDS)
        except asyncio.CancelledError:
            if answer.done() and answer.result() is None:
                self.give_back(amount)
            raise
        finally:
            if not answer.done():
                self._waiting.remove((amount, answer))
                self.give_back(0)  # a smaller request behind this one may fit
        if not answer.done():
            raise Unavailable(f"{self._shortage} Nothing was stored. Send the request again.")
        if (error := answer.result()) is not None:
            raise error

    def give_back(self, amount: int) -> None:
        self._free += amount
        while self._waiting and self._waiting[0][0] <= self._free:
            taken, answer = self._waiting.popleft()
            self._free -= taken
            answer.set_result(None)


class BudgetShare:
    def __init__(self, budget: ByteBudget, amount: int) -> None:
        self._budget = budget
        self._amount = amount

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._budget.give_back(self._amount)
