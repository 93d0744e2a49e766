"""The async twins of a conversation and of a turn: the same methods, each run on a thread."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from functools import partial, wraps
from typing import Any, Concatenate

from turnlog.client.conversation import STREAM_PAUSE, Conversation, Turn
from turnlog.client.conversation_base import ConversationBase
from turnlog.client.embedded import Embedded
from turnlog.client.jobs import AsyncJob, Job
from turnlog.client.threads import P, R, Threads, threaded
from turnlog.client.tracing import turn_span
from turnlog.domain.commands import FormatName, OnBusy, TakeUp
from turnlog.domain.errors import TurnInProgress
from turnlog.services.operations.streams import Chunk
from turnlog.services.operations.turns import pauses
from turnlog.storage.polling import Pauses


def queued(method: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    """Make the async twin of a `planned` method. Where the store has a write queue, the request joins that."""
    on_a_thread, plan = threaded(method), inspect.unwrap(method)

    @wraps(method)
    async def twin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        backend = self._sync._backend
        if not isinstance(backend, Embedded) or backend.write_queue is None:
            return await on_a_thread(self, *args, **kwargs)
        backend.require_own_process()
        request = partial(plan, self._sync, *args, **kwargs)
        result: R = await backend.write_queue.write(self._threads.executor, backend.caller, request)
        return result

    return twin


class AsyncConversationBase:
    """A write that has been awaited runs to its end, even if its task is cancelled meanwhile."""

    _threads: Threads

    append = queued(ConversationBase.append)
    transcript = threaded(ConversationBase.transcript)
    sync = threaded(ConversationBase.sync)
    start = threaded(ConversationBase.start)
    release = threaded(ConversationBase.release)
    record_output = queued(ConversationBase.record_output)
    abort = threaded(ConversationBase.abort)
    repair = threaded(ConversationBase.repair)
    call = threaded(ConversationBase.call)
    compact = threaded(ConversationBase.compact)
    shorten = threaded(ConversationBase.shorten)
    rewind = threaded(ConversationBase.rewind)
    rewind_before = threaded(ConversationBase.rewind_before)
    switch = threaded(ConversationBase.switch)
    messages = threaded(ConversationBase.messages)
    file = threaded(ConversationBase.file)
    annotate = threaded(ConversationBase.annotate)
    redact = threaded(ConversationBase.redact)
    withhold = threaded(ConversationBase.withhold)
    repair_rejection = threaded(ConversationBase.repair_rejection)
    report_request = threaded(ConversationBase.report_request)
    report_attempt = threaded(ConversationBase.report_attempt)
    report_recovery = threaded(ConversationBase.report_recovery)


class AsyncConversation(AsyncConversationBase):
    def __init__(self, conversation: Conversation, threads: Threads) -> None:
        self.id = conversation.id
        self.tenant = conversation.tenant
        self._sync = conversation
        self._threads = threads

    send = threaded(Conversation.send)
    inbox = threaded(Conversation.inbox)
    withdraw = threaded(Conversation.withdraw)
    waiting_calls = threaded(Conversation.waiting_calls)
    approve = threaded(Conversation.approve)
    deny = threaded(Conversation.deny)
    draft = threaded(Conversation.draft)
    info = threaded(Conversation.info)
    events = threaded(Conversation.events)
    update = threaded(Conversation.update)
    cancel = threaded(Conversation.cancel)
    erase = threaded(Conversation.erase)
    hold = threaded(Conversation.hold)
    lift_hold = threaded(Conversation.lift_hold)
    settle = threaded(Conversation.settle)

    async def stream(self, after: str | None = None) -> AsyncIterator[Chunk]:
        """Yield the chunks of the live, coming or last turn, or those after a chunk's id, until that turn ends."""
        idle = Pauses(longest=STREAM_PAUSE)
        while True:
            page = await self._threads.run(partial(self._sync._read_chunks, after))
            for chunk in page.chunks:
                yield chunk
            if page.ended:
                return
            after = page.after
            if page.chunks:
                idle.reset()
            await asyncio.sleep(idle.next())

    @asynccontextmanager
    async def job(self, call: str, *, lease_seconds: float = 30, resumable_for: float = 300) -> AsyncIterator[AsyncJob]:
        """Claim a call for a queue's worker, and heartbeat for it. Raises a `Conflict` if it must not be run.

        An exception ends the lease, so that the queue's retry can claim the call within `resumable_for` seconds.
        A block that ends with no output will not be retried, so its call is repaired at once.
        """
        backend, at = self._sync._backend, self._sync._at(call)
        job = await self._threads.run(lambda: Job(backend, at, lease_seconds, resumable_for), undo=Job._leave)
        failed = True
        try:
            yield AsyncJob(job, self._threads)
            failed = False
        finally:
            await self._threads.run(lambda: job._leave(resumable=failed))

    async def fork(self, target: str, *, at_version: int | None = None) -> AsyncConversation:
        """Copy the conversation, up to a version, into a new one with the id `target`."""
        copy = await self._threads.run(lambda: self._sync.fork(target, at_version=at_version))
        return AsyncConversation(copy, self._threads)

    @asynccontextmanager
    async def turn(
        self,
        *,
        lease_seconds: float = 30,
        on_busy: OnBusy = "reject",
        wait_seconds: float = 30,
        claims: bool = False,
        resume: str | None = None,
        resumable_for: float = 0,
        messages: Sequence[Any] | None = None,
        format: FormatName | None = None,
        agent: str | None = None,
        context: Any = None,
    ) -> AsyncIterator[AsyncTurn]:
        """Hold the conversation's lease: repair what is stale, heartbeat, and repair this turn's calls on any exit.

        `messages`, in `format`, are appended in the commit that begins the turn. If it dies, a worker of `agent`
        resumes it, and gets its `context`.
        """
        async with self._turn(
            on_busy=on_busy,
            wait_seconds=wait_seconds,
            lease_seconds=lease_seconds,
            claims=claims,
            resume=resume,
            resumable_for=resumable_for,
            messages=messages or [],
            format=format,
            agent=agent,
            context=context,
        ) as turn:
            yield turn

    @asynccontextmanager
    async def _turn(
        self, *, on_busy: OnBusy = "reject", wait_seconds: float = 30, **fields: Any
    ) -> AsyncIterator[AsyncTurn]:
        begin = partial(self._sync._try_to_begin, on_busy, wait_seconds, **fields)
        begun = await wait_for_turn(lambda: self._threads.run(begin, undo=Turn._close), on_busy, wait_seconds)
        turn = AsyncTurn(begun, self._threads)
        with turn_span(self.id, turn.id):
            try:
                yield turn
            finally:
                await turn._close()

    async def _take_up(self, command: TakeUp) -> AsyncTurn | None:
        begun = await self._threads.run(partial(self._sync._take_up, command), undo=lambda turn: turn and turn.leave())
        return None if begun is None else AsyncTurn(begun, self._threads)


class AsyncTurn(AsyncConversationBase):
    def __init__(self, turn: Turn, threads: Threads) -> None:
        self.id = turn.id
        self.conversation_id = turn.conversation_id
        self.tenant = turn.tenant
        self.aborted = turn.aborted
        self.open_calls = turn.open_calls
        self.resumes = turn.resumes
        self.context = turn.context
        self._sync = turn
        self._threads = threads
        self._on_leaving: set[Callable[[], object]] = set()

    end = threaded(Turn.end)
    leave = threaded(Turn.leave)
    give_up = threaded(Turn.give_up)
    claimed = threaded(Turn.claimed)

    @property
    def cancelled(self) -> bool:
        """Whether the turn should stop: it was cancelled, or somebody else has ended it. It knows within a second."""
        return self._sync.cancelled

    @property
    def leaving(self) -> bool:
        """Whether its worker is stopping. It should then start nothing new, and `leave` once its tools are done."""
        return self._sync.leaving

    def on_cancel(self, callback: Callable[[], object]) -> None:
        """Call this on the running event loop once `cancelled` is true."""
        loop = asyncio.get_running_loop()
        self._sync.on_cancel(lambda: loop.is_closed() or loop.call_soon_threadsafe(callback))

    async def publish(self, data: Any) -> None:
        """Add a chunk, of any JSON, to the turn's stream. It is stored within moments, with those that follow it."""
        if not self._sync._chunks.add_without_waiting(data):
            await self._threads.run(partial(self._sync.publish, data))

    def _ask_to_leave(self) -> None:
        self._sync.leaving = True
        for callback in self._on_leaving:
            callback()

    async def _close(self) -> None:
        if not self._sync._lease.has_ended:
            await self._threads.run(self._sync._close)


async def wait_for_turn(begin: Callable[[], Awaitable[R]], on_busy: str, wait_seconds: float) -> R:
    for pause in pauses(on_busy, wait_seconds):
        try:
            return await begin()
        except TurnInProgress:
            await asyncio.sleep(pause)
    return await begin()
