"""A call that a queue's worker runs, under a lease of its own."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from turnlog.client.heartbeats import HeldLease
from turnlog.client.threads import Threads, threaded
from turnlog.domain import results as r
from turnlog.domain.errors import Conflict, NotFound, Unavailable
from turnlog.services.operations import tool_calls
from turnlog.services.operations.base import Address, Backend

logger = logging.getLogger("turnlog")


class Job:
    """A claimed call whose lease is being renewed. `Conversation.job` makes one."""

    def __init__(self, backend: Backend, at: Address, lease_seconds: float, resumable_for: float) -> None:
        self.call = tool_calls.start_call(backend, at, lease_seconds=lease_seconds, resumable_for=resumable_for)
        self.idempotency_key = self.call.idempotency_key  # the same for every worker that claims the call
        self._backend = backend
        self._at = Address(at.conversation_id, self.call.key)
        self._finished = False
        self._lease = HeldLease(backend, self.call.conversation_id, self.call.claim_id or "", lease_seconds)

    @property
    def lost(self) -> bool:
        """Whether the call was closed or claimed by someone else. The job knows within a second."""
        return self._lease.lost

    def on_lost(self, callback: Callable[[], object]) -> None:
        """Call this once `lost` is true. It runs on the store's heartbeat thread, so it must not block."""
        self._lease.when_lost(callback)

    def finish(self, output: Any, *, is_error: bool = False) -> r.OutputResult:
        """Give the call its output. Do so even if the job is lost: after an abort, it is kept as a late output."""
        self._lease.release()  # or the next heartbeat could take the closed call for a loss
        result = tool_calls.record_output(self._backend, self._at, output=output, is_error=is_error)
        self._finished = True
        return result

    def _leave(self, *, resumable: bool = True) -> None:
        self._lease.release()
        if self._finished:
            return
        try:
            tool_calls.leave_job(self._backend, self._at, claim_id=self.call.claim_id, resumable=resumable)
        except (Conflict, NotFound):
            pass  # the call was closed in another way, or is another worker's by now
        except Unavailable as error:
            # The lease will run out by itself, so this must not mask the job's own exception.
            logger.warning("The job of call %s could not be left: %s", self.call.key, error.detail)


class AsyncJob:
    """`AsyncConversation.job` makes one."""

    def __init__(self, job: Job, threads: Threads) -> None:
        self.call = job.call
        self.idempotency_key = job.idempotency_key
        self._sync = job
        self._threads = threads

    finish = threaded(Job.finish)

    @property
    def lost(self) -> bool:
        """Whether the call was closed or claimed by someone else. The job knows within a second."""
        return self._sync.lost

    def on_lost(self, callback: Callable[[], object]) -> None:
        """Call this on the running event loop once `lost` is true."""
        loop = asyncio.get_running_loop()
        self._sync.on_lost(lambda: loop.is_closed() or loop.call_soon_threadsafe(callback))
