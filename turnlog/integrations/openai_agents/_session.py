"""The SDK's `Session` protocol."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from agents import RunContextWrapper, SessionSettings, TResponseInputItem

from turnlog.client.async_store import AsyncStore
from turnlog.client.store import Store
from turnlog.integrations._shared.journal import Journal
from turnlog.integrations._shared.turns import access, blocking, off_loop
from turnlog.integrations.openai_agents._items import RESPONSES, Items

R = TypeVar("R")
RunContext = RunContextWrapper[Any] | None  # the SDK passes it from within a run, to a session that asks for it


class TurnlogSession:
    """A conversation as a session. Alone it stands in for `SQLiteSession`; `turn` gives one with a lease."""

    def __init__(
        self, store: Store | AsyncStore, session_id: str, *, session_settings: SessionSettings | None = None
    ) -> None:
        self.session_id = session_id
        self.session_settings: SessionSettings | None = SessionSettings().resolve(session_settings)
        self._store = store
        self._access = access(store)
        self._in_turn: Items | None = None

    async def get_items(self, limit: int | None = None, *, wrapper: RunContext = None) -> list[TResponseInputItem]:
        """Get the items as they were added, or the last `limit` of them."""
        if limit is None and self.session_settings is not None:
            limit = self.session_settings.limit
        items = await self._run(lambda items: items.read(for_run=wrapper is not None))
        return items if limit is None or limit < 0 else items[max(len(items) - limit, 0) :]

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: RunContext = None) -> None:
        """Store the items that are not stored yet."""
        if items:
            await self._run(lambda stored: stored.add(items))

    async def pop_item(self, *, wrapper: RunContext = None) -> TResponseInputItem | None:
        """Rewind the conversation by one item, and return it."""
        item: TResponseInputItem | None = await self._run(Items.pop)
        return item

    async def clear_session(self, *, wrapper: RunContext = None) -> None:
        """Rewind the conversation to its start. Its log stays until the conversation is erased."""
        await self._run(Items.clear)

    def close(self) -> None:
        """Do nothing, for code that closes its `SQLiteSession`. The store owns the connections."""

    async def _run(self, work: Callable[[Items], R]) -> R:
        def run() -> R:
            if self._in_turn is not None:
                return work(self._in_turn)
            with self._access.view(self.session_id) as view:
                chat = blocking(self._store).conversation(self.session_id)
                return work(Items(Journal(chat, None, RESPONSES, view)))

        return await off_loop(self._store, run)
