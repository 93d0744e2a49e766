"""The worker: it finds the answers that an agent owes, and has a handler give each under a turn.

Any number may run, in any processes. They share only the index that they read, and the lease elects one for each turn.
"""

from __future__ import annotations

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from typing import Self

from turnlog.client.async_conversation import AsyncConversation, AsyncTurn
from turnlog.client.threads import is_cancelling, uninterrupted
from turnlog.client.tracing import turn_span
from turnlog.client.wakeups import listening
from turnlog.domain.commands import TakeUp
from turnlog.domain.errors import ConfigurationError, NotFound, TurnEnded, TurnlogError, Unavailable, cause_of
from turnlog.services.operations.work import DueConversation, DuePage
from turnlog.services.served_tenant import served_tenant

logger = logging.getLogger("turnlog.worker")

POLL_SECONDS = 0.15
_REST_AFTER_ERROR = 5  # seconds, for a conversation that could not be taken up
_LAST_WAIT = 5  # seconds, for a handler that has been cancelled
_SPARE = 8  # rows of a page, for those that other workers take first

# The turn whose handler is running. An integration writes under it, where it would otherwise begin its own.
handled_turn: ContextVar[AsyncTurn | None] = ContextVar("turnlog.worker", default=None)

_Place = tuple[str | None, str, int]  # a tenant, a conversation and its version


class Worker:
    """`AsyncStore.worker` makes one."""

    def __init__(
        self,
        list_due: Callable[[int, str | None], Awaitable[DuePage]],  # takes a limit and a cursor
        conversation: Callable[[str], AsyncConversation],
        handler: Callable[[AsyncTurn], Awaitable[object]],
        command: TakeUp,
        concurrency: int,
        drain_seconds: float,
    ) -> None:
        if not callable(handler):
            raise ConfigurationError("The handler must be an async function that takes a turn.")
        if type(concurrency) is not int or concurrency < 1:
            raise ConfigurationError("concurrency must be a whole number, 1 or more.")
        if not (isinstance(drain_seconds, int | float) and 0 <= drain_seconds < math.inf):
            raise ConfigurationError("drain_seconds must be a number, 0 or more.")
        self._list, self._conversation, self._handler, self._command = list_due, conversation, handler, command
        self._concurrency, self._drain_seconds = concurrency, drain_seconds
        self._tasks: set[asyncio.Task[None]] = set()
        self._turns: set[AsyncTurn] = set()
        self._resting: dict[_Place, float] = {}  # until when each is passed over
        self._suspect: asyncio.Task[None] | None = None
        self._woken = asyncio.Event()
        self._is_stopping = False
        self._looking: asyncio.Task[None] | None = None
        self._cleanup = ExitStack()

    async def __aenter__(self) -> Self:
        if self._looking is not None:
            raise ConfigurationError("A worker runs once. Make another.")
        # A closed store, or a key that may not write, is refused now. An outage is waited out.
        with suppress(NotFound, Unavailable):
            await self._conversation(secrets.token_hex(16))._take_up(self._command)
        loop = asyncio.get_running_loop()
        self._cleanup.enter_context(listening(lambda: loop.is_closed() or loop.call_soon_threadsafe(self._woken.set)))
        self._looking = asyncio.create_task(self._keep_looking())
        return self

    async def __aexit__(self, *exception: object) -> None:
        """Take nothing new, give the turns a bounded time, and hand over those that are left."""
        self._is_stopping = True
        self._cleanup.close()
        self._woken.set()
        for turn in self._turns:
            turn._ask_to_leave()
        try:
            await self._wait_for_tasks(self._drain_seconds)
        finally:
            await uninterrupted(self._hand_over())

    async def _hand_over(self) -> None:
        """A turn is left before its handler is cancelled, so that no clean-up can abort what is to be resumed."""
        await asyncio.gather(*(self._leave(turn, None) for turn in self._turns))
        for task in self._tasks:
            task.cancel()
        await self._wait_for_tasks(_LAST_WAIT)

    async def _wait_for_tasks(self, seconds: float) -> None:
        assert self._looking is not None
        await asyncio.wait([self._looking, *self._tasks], timeout=seconds)

    # Finding work

    async def _keep_looking(self) -> None:
        failing = False
        while not self._is_stopping:
            self._woken.clear()
            try:
                await self._look()
                failing = False
            except Exception as error:  # any fault may pass, and a worker that gave up would answer nobody
                if not failing:
                    logger.warning("The worker cannot look for work, and keeps trying: %s", cause_of(error))
                failing = True
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._woken.wait()

    async def _look(self) -> None:
        """The list begins with the longest waiting, and a conversation goes to its end after each turn."""
        now, cursor = time.monotonic(), None
        self._resting = {key: until for key, until in self._resting.items() if until > now}
        while self._room:
            page = await self._list(min(self._room + _SPARE, 1000), cursor)
            for found in page.due:
                if self._room and _place(found) not in self._resting:
                    self._start(found)
            if (cursor := page.next_cursor) is None:
                return

    @property
    def _room(self) -> int:
        return 0 if self._is_stopping else self._concurrency - len(self._tasks)

    def _start(self, found: DueConversation) -> None:
        # A turn that kills its process takes the others along. Were they all resumed together, all would be given up.
        is_suspect = found.info.deaths + (found.info.turn_id is not None) > 1
        if is_suspect and self._suspect in self._tasks:
            return
        self._resting[_place(found)] = math.inf
        self._tasks.add(task := asyncio.create_task(self._serve(found)))
        self._suspect = task if is_suspect else self._suspect
        task.add_done_callback(self._make_room)

    def _make_room(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._woken.set()

    # One turn

    async def _serve(self, found: DueConversation) -> None:
        if found.tenant is not None:
            served_tenant.set(found.tenant)  # for this task, which ends with the turn
        turn, rest = None, POLL_SECONDS
        try:
            turn = await self._conversation(found.info.id)._take_up(self._command)
        except (NotFound, Unavailable):
            pass
        except Exception as error:
            logger.error("The conversation %r could not be taken up: %s", found.info.id, cause_of(error))
            rest = _REST_AFTER_ERROR
        self._resting[_place(found)] = time.monotonic() + rest
        if turn is not None and self._is_stopping:
            await self._leave(turn, None)
        elif turn is not None:
            self._turns.add(turn)
            try:
                await self._answer(turn)
            finally:
                self._turns.discard(turn)

    async def _answer(self, turn: AsyncTurn) -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        turn.on_cancel(lambda: loop.call_later(self._drain_seconds, task.cancel))  # or it would hold its place for ever
        handled_turn.set(turn)  # for this task, which ends with the turn
        try:
            with turn_span(turn.conversation_id, turn.id):
                await self._handler(turn)
        except (Exception, asyncio.CancelledError) as error:
            cause = None if turn.leaving or is_cancelling() else cause_of(error)
            has_failed = cause is not None and not (turn.cancelled or isinstance(error, TurnEnded))
            # Only leaving tells whether what was not found is the turn's own conversation, which is no failure.
            if isinstance(error, NotFound):
                has_failed &= await self._leave(turn, cause)
            if has_failed:
                logger.error("Turn %s of %r has failed: %s", turn.id, turn.conversation_id, cause, exc_info=error)
            if not isinstance(error, NotFound):
                await self._leave(turn, cause)
        else:
            await turn._close()

    async def _leave(self, turn: AsyncTurn, error: str | None) -> bool:
        """Returns False if the conversation has been erased."""
        try:
            await turn.leave(error and error[:1000])
        except NotFound:
            return False
        except TurnlogError as cause:
            logger.warning("Turn %s could not be left, so its lease must run out: %s", turn.id, cause.detail)
        return True


def _place(found: DueConversation) -> _Place:
    return found.tenant, found.info.id, found.info.version
