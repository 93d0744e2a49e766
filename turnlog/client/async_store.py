"""The async twin of `store`: the same methods, each run on a thread."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from turnlog.client.async_conversation import AsyncConversation, AsyncTurn
from turnlog.client.embedded import Embedded, require_all_tenants
from turnlog.client.store import Store
from turnlog.client.threads import Threads, threaded
from turnlog.client.worker import Worker
from turnlog.domain.commands import TakeUp, checked
from turnlog.domain.errors import ConfigurationError
from turnlog.domain.results import LogEvent
from turnlog.services.operations.base import Address
from turnlog.services.operations.exports import ExportForm
from turnlog.services.operations.work import DueConversation, DuePage, list_due_anywhere
from turnlog.storage.polling import Pauses

if TYPE_CHECKING:
    import psycopg


class AsyncStore:
    """`turnlog.aconnect` makes one. It connects when it is entered with `async with`, or awaited."""

    def __init__(self, connect: Callable[[], Store]) -> None:
        self._connect = connect
        self._store: Store | None = None
        self._threads = Threads()

    @property
    def _sync(self) -> Store:
        if self._store is None:
            raise ConfigurationError("The store is not open. Use `async with turnlog.aconnect(...)`, or await it.")
        return self._store

    def scoped(self, *, tenant: str | None = None, actor: str | None = None) -> Self:
        """Get a view for another tenant or actor, on the same pool, threads and caches. It needs no closing.

        On a server only `actor` can be set, and goes on record after the key's name.
        """
        return self._around(self._sync.scoped(tenant=tenant, actor=actor))

    def conversation(self, id: str) -> AsyncConversation:
        """Name a conversation. Nothing is read or written yet; the first write creates it."""
        return AsyncConversation(self._sync.conversation(id), self._threads)

    conversations = threaded(Store.conversations)
    import_history = threaded(Store.import_history)
    calls = threaded(Store.calls)
    repair = threaded(Store.repair)
    usage = threaded(Store.usage)
    health = threaded(Store.health)
    search = threaded(Store.search)
    events = threaded(Store.events)
    erase = threaded(Store.erase)

    async def export(self, *, owner: str, form: ExportForm = "html") -> AsyncIterator[bytes]:
        """Yield the pieces of one file with all that is stored of a person, which `turnlog import` takes back."""
        pieces = await self._threads.run(lambda: self._sync.export(owner=owner, form=form))
        while (piece := await self._threads.run(lambda: next(pieces, None))) is not None:
            yield piece

    async def follow(self, after: int = 0) -> AsyncIterator[LogEvent]:
        """Yield the events that follow a position in the log, and wait for more."""
        idle = Pauses()
        while True:
            page = await self.events(after, 1000)
            for event in page.events:
                yield event
            after = page.position
            if page.events:
                idle.reset()
            else:
                await asyncio.sleep(idle.next())

    @asynccontextmanager
    async def reaper(self, *, every_seconds: float = 15, all_tenants: bool = False) -> AsyncIterator[None]:
        """While the block runs, repair stale calls, ask reconcilers and deliver webhooks, for this tenant or all."""
        reaper = self._sync._start_reaper(every_seconds, all_tenants)
        try:
            yield
        finally:
            await self._threads.run(reaper.stop)

    def worker(
        self,
        handler: Callable[[AsyncTurn], Awaitable[object]],
        *,
        agent: str,
        concurrency: int = 16,
        lease_seconds: float = 30,
        claims: bool = False,
        resumable_for: float = 3600,
        max_tries: int = 5,
        resume_answered: bool = False,
        drain_seconds: float = 20,
        all_tenants: bool = False,
    ) -> Worker:
        """While its `async with` block runs, call `await handler(turn)` for each answer that an agent owes.

        A turn ends when its handler returns. If that raises or the process dies, a later turn resumes it. With
        `all_tenants`, a store that names no tenant means `turn.tenant` for as long as the handler runs.
        """
        options = {"agent": agent, "lease_seconds": lease_seconds, "claims": claims, "resumable_for": resumable_for}
        command = checked(TakeUp, options | {"max_tries": max_tries, "resume_answered": resume_answered})
        if all_tenants:
            require_all_tenants(self._sync._backend)
        list_due = partial(self._due_anywhere if all_tenants else self._due, agent)
        return Worker(list_due, self.conversation, handler, command, concurrency, drain_seconds)

    async def _due(self, agent: str, limit: int, cursor: str | None) -> DuePage:
        page = await self.conversations(needs_answer=True, agent=agent, limit=limit, cursor=cursor)
        return DuePage([DueConversation(None, info) for info in page.conversations], page.next_cursor)

    async def _due_anywhere(self, agent: str, limit: int, cursor: str | None) -> DuePage:
        read = partial(list_due_anywhere, self._sync._backend, Address())
        return await self._threads.run(partial(read, agent=agent, limit=limit, cursor=cursor))

    def using(self, connection: psycopg.AsyncConnection[Any]) -> Self:
        """Get a store whose conversations are read and written in this connection's transaction. You commit it."""
        return self._around(self._sync._joining(connection, asyncio.get_running_loop()))

    def _around(self, view: Store) -> Self:
        twin = copy.copy(self)
        twin._store, twin._connect = view, lambda: view  # entered again, it must not open the store that it came from
        return twin

    async def close(self) -> None:
        store, self._store = self._store, None
        if store is not None:
            await self._threads.run(store.close)

    async def __aenter__(self) -> Self:
        if self._store is None:
            self._store = await self._threads.run(self._connect, undo=Store.close)
            if isinstance(backend := self._store._backend, Embedded):  # async reconcilers run on this loop
                backend.engine.reconcilers.questions.loop = asyncio.get_running_loop()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()
