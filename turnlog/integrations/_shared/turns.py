"""Holding a turn for an integration, from sync or async code, on a store of either kind."""

from __future__ import annotations

import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import ParamSpec, TypedDict, TypeVar
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from turnlog.client.async_store import AsyncConversation, AsyncStore
from turnlog.client.store import Store
from turnlog.client.threads import Threads
from turnlog.domain.commands import FormatName, OnBusy
from turnlog.domain.errors import ConfigurationError
from turnlog.integrations._shared.journal import Journal
from turnlog.integrations._shared.view import View

P = ParamSpec("P")
R = TypeVar("R")
_VIEW_BYTES = 64 * 1024 * 1024


class TurnOptions(TypedDict, total=False):
    lease_seconds: float
    on_busy: OnBusy
    wait_seconds: float


class StoreAccess:
    """What the integrations keep for one store: threads, and the views of recent conversations."""

    def __init__(self) -> None:
        self.threads = Threads()
        self._lock = threading.Lock()
        self._views: LRUCache[str, View] = LRUCache(_VIEW_BYTES, getsizeof=_weight)

    @contextmanager
    def view(self, conversation_id: str) -> Iterator[View]:
        """Lend a conversation's view. Whoever comes meanwhile starts one of their own."""
        with self._lock:
            view = self._views.pop(conversation_id, None) or View()
        yield view
        with self._lock:
            if _weight(view) <= _VIEW_BYTES:
                self._views[conversation_id] = view


_accesses: WeakKeyDictionary[Store | AsyncStore, StoreAccess] = WeakKeyDictionary()


def access(store: Store | AsyncStore) -> StoreAccess:
    if not isinstance(store, Store | AsyncStore):
        raise ConfigurationError(f"Pass what turnlog.connect or turnlog.aconnect gave, not a {type(store).__name__}.")
    return _accesses.get(store) or _accesses.setdefault(store, StoreAccess())


async def off_loop(store: Store | AsyncStore, work: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Run a journal's blocking work to its end, even if the task is cancelled meanwhile."""
    return await access(store).threads.run(lambda: work(*args, **kwargs))


def blocking(store: Store | AsyncStore) -> Store:
    return store._sync if isinstance(store, AsyncStore) else store


@contextmanager
def holding(store: Store | AsyncStore, id: str, format: FormatName, options: TurnOptions) -> Iterator[Journal]:
    kept, chat = access(store), blocking(store).conversation(id)
    with chat.turn(claims=True, **options) as turn, kept.view(id) as view:
        journal = Journal(chat, turn, format, view)
        journal.refresh()
        yield journal
        journal.finish()


@asynccontextmanager
async def aholding(
    store: Store | AsyncStore, id: str, format: FormatName, options: TurnOptions
) -> AsyncIterator[Journal]:
    kept, chat = access(store), blocking(store).conversation(id)
    async with AsyncConversation(chat, kept.threads).turn(claims=True, **options) as turn:
        with kept.view(id) as view:
            journal = Journal(chat, turn._sync, format, view)
            await off_loop(store, journal.refresh)
            yield journal
            await off_loop(store, journal.finish)


def _weight(view: View) -> int:
    return 2000 + 2 * view.timeline.size
