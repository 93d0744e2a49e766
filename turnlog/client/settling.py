"""The part of the Python face for calls that outlive a turn: running one as a job, and settling one in doubt."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from turnlog.client.jobs import AsyncJob, Job
from turnlog.client.threads import Threads, threaded
from turnlog.domain import results as r
from turnlog.services.operations import tool_calls
from turnlog.services.operations.base import Address, Backend


class Settling:
    _backend: Backend
    _conversation_id: str

    def settle(self, call: str, *, ran: bool, output: Any = None, note: str | None = None) -> r.Call:
        """Record whether an aborted call's tool had run. The model reads that and `output`, but not `note`."""
        at = Address(self._conversation_id, call)
        return tool_calls.settle_call(self._backend, at, ran=ran, output=output, note=note)

    @contextmanager
    def job(self, call: str, *, lease_seconds: float = 30, resumable_for: float = 300) -> Iterator[Job]:
        """Claim a call for a queue's worker, and heartbeat for it. Raises a `Conflict` if it must not be run.

        An exception ends the lease, so that the queue's retry can claim the call within `resumable_for` seconds.
        A block that ends with no output will not be retried, so its call is repaired at once.
        """
        job = Job(self._backend, Address(self._conversation_id, call), lease_seconds, resumable_for)
        failed = True
        try:
            yield job
            failed = False
        finally:
            job._leave(resumable=failed)


class AsyncSettling:
    _sync: Any
    _threads: Threads

    settle = threaded(Settling.settle)

    @asynccontextmanager
    async def job(self, call: str, *, lease_seconds: float = 30, resumable_for: float = 300) -> AsyncIterator[AsyncJob]:
        """Claim a call for a queue's worker, and heartbeat for it. Raises a `Conflict` if it must not be run.

        An exception ends the lease, so that the queue's retry can claim the call within `resumable_for` seconds.
        A block that ends with no output will not be retried, so its call is repaired at once.
        """
        backend, at = self._sync._backend, Address(self._sync._conversation_id, call)
        job = await self._threads.run(lambda: Job(backend, at, lease_seconds, resumable_for), undo=Job._leave)
        failed = True
        try:
            yield AsyncJob(job, self._threads)
            failed = False
        finally:
            await self._threads.run(lambda: job._leave(resumable=failed))
