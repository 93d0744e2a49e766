"""The reaper inside the host's own process."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any

from turnlog.client.embedded import Embedded, require_embedded
from turnlog.client.threads import Threads
from turnlog.domain.errors import ConfigurationError
from turnlog.services.operations.base import Backend

if TYPE_CHECKING:
    from turnlog.services.repair.reaper import Reaper


class Reaping:
    _backend: Backend

    @contextmanager
    def reaper(self, *, every_seconds: float = 15) -> Iterator[None]:
        """While the block runs, repair this tenant's stale calls, ask its reconcilers and deliver its webhooks."""
        reaper = _start(self._backend, every_seconds)
        try:
            yield
        finally:
            reaper.stop()


class AsyncReaping:
    _threads: Threads

    if TYPE_CHECKING:

        @property
        def _sync(self) -> Any: ...

    @asynccontextmanager
    async def reaper(self, *, every_seconds: float = 15) -> AsyncIterator[None]:
        """While the block runs, repair this tenant's stale calls, ask its reconcilers and deliver its webhooks."""
        reaper = _start(self._sync._backend, every_seconds)
        try:
            yield
        finally:
            await self._threads.run(reaper.stop)

    def _lend_loop(self) -> None:
        """Have async reconcilers run on the loop that opened the store."""
        if isinstance(backend := self._sync._backend, Embedded):
            backend.engine.reconcilers.questions.loop = asyncio.get_running_loop()


def _start(backend: Backend, every_seconds: float) -> Reaper:
    from turnlog.services.repair.reaper import Reaper  # a store that never reaps need not import the scheduler

    embedded = require_embedded(backend, "reaper")
    if not isinstance(every_seconds, int | float) or not 0 < every_seconds < math.inf:
        raise ConfigurationError("every_seconds must be a number above 0.")
    reaper = Reaper(embedded.engine, tenant=embedded.caller.tenant)
    reaper.start(every_seconds)
    return reaper
