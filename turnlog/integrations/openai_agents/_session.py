"""The SDK's `Session` protocol."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from agents import RunContextWrapper, SessionABC, SessionSettings, TResponseInputItem
from agents.memory.session import _CompactionSnapshot

from turnlog.client.async_store import AsyncStore
from turnlog.client.store import Store
from turnlog.history_sync import removals
from turnlog.integrations._shared.turns import off_loop, threads_of, unleased
from turnlog.integrations.openai_agents._items import AgentRun, ItemCodec

R = TypeVar("R")
RunContext = RunContextWrapper[Any] | None  # the SDK passes it from within a run, to a session that asks for it


class TurnlogSession(SessionABC):
    """A conversation as a session. Alone it stands in for `SQLiteSession`; `turn` gives one with a lease."""

    def __init__(
        self, store: Store | AsyncStore, session_id: str, *, session_settings: SessionSettings | None = None
    ) -> None:
        threads_of(store)
        self.session_id = session_id
        self.session_settings: SessionSettings | None = SessionSettings().resolve(session_settings)
        self._store = store
        self._in_turn: AgentRun | None = None
        self._cleared_at: int | None = None  # the SDK's compaction wrapper clears a session, and then adds its result
        # For each run with no turn: the id's erasures, and the version, when it read the session or last added to it.
        self._read_at: WeakKeyDictionary[RunContextWrapper[Any], tuple[int, int]] = WeakKeyDictionary()

    async def get_items(self, limit: int | None = None, *, wrapper: RunContext = None) -> list[TResponseInputItem]:
        """Get the items as they were added, or the last `limit` of them."""
        if limit is None and self.session_settings is not None:
            limit = self.session_settings.limit
        if (window := self._take_history_window()) is not None:
            window.limit = limit  # so that the SDK drops an output whose call the limit has cut off
        last = None if limit is not None and limit < 0 else limit

        def read(run: AgentRun) -> list[Any]:
            items = run.messages(last, sendable=wrapper is not None)
            self._note_read(run, wrapper)
            return items

        return await self._run(read)

    _windowed_get_items = get_items

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: RunContext = None) -> None:
        """Store the items that are not stored yet."""

        def add(run: AgentRun) -> None:
            self._require_no_removal(run, wrapper)
            cleared_at, self._cleared_at = self._cleared_at, None
            if cleared_at is None or not run.compact_cleared(cleared_at, items):
                run.tail.keep()
                run.add(items)
            self._note_read(run, wrapper)

        if items:
            await self._run(add)

    async def pop_item(self, *, wrapper: RunContext = None) -> TResponseInputItem | None:
        """Rewind the conversation by one item, and return it."""
        item: TResponseInputItem | None = await self._run(lambda run: run.pop())
        return item

    async def clear_session(self, *, wrapper: RunContext = None) -> None:
        """Rewind the conversation to its start. Its log stays until the conversation is erased."""
        self._cleared_at = await self._run(lambda run: run.clear())

    def close(self) -> None:
        """Do nothing, for code that closes its `SQLiteSession`. The store owns the connections."""

    async def _get_compaction_snapshot(self, limit: int, *, prune_prefix: object = None) -> _CompactionSnapshot | None:
        """Let the SDK's compaction wrapper replace the end of a history that is longer than what the model saw.

        Expired items before that end are not pruned, since the log would keep them anyway.
        """
        if (type(self).get_items, type(self).add_items) != (TurnlogSession.get_items, TurnlogSession.add_items):
            return None  # this would go behind a subclass's back
        last = await self._run(lambda run: run.messages(limit + 1))
        items = last[-limit:]

        async def replace_suffix(start: int, output: list[TResponseInputItem]) -> bool:
            return await self._run(lambda run: run.replace_end(items[start:], output))

        return _CompactionSnapshot(items, len(last) <= limit, replace_suffix)

    def _note_read(self, run: AgentRun, wrapper: RunContext) -> None:
        if wrapper is not None and self._in_turn is None:
            self._read_at[wrapper] = run.tail.last_read.erasures, run.tail.version

    def _require_no_removal(self, run: AgentRun, wrapper: RunContext) -> None:
        """With no hooks, nothing can change a run's next request. So a removal ends the run as it adds its items."""
        if self._in_turn is not None:
            run.require_no_removal()
        elif wrapper is not None and wrapper in self._read_at:
            erasures, version = self._read_at[wrapper]
            if run.tail.page.erasures != erasures:
                raise removals.erased(self.session_id)
            if run.tail.page.last_redaction > version:
                raise removals.redacted()

    async def _run(self, work: Callable[[AgentRun], R]) -> R:
        return await off_loop(self._store, work, self._in_turn or unleased(self._store, self.session_id, ItemCodec()))
