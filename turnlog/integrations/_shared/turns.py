"""Giving an integration its reconciler, from sync or async code, on a store of either kind."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Generic, ParamSpec, TypedDict, TypeVar
from weakref import WeakKeyDictionary

from turnlog.client.async_store import AsyncConversation, AsyncStore
from turnlog.client.store import Conversation, Store, Turn
from turnlog.client.threads import Threads
from turnlog.domain.commands import OnBusy
from turnlog.domain.errors import ConfigurationError
from turnlog.services.sync import Codec, Reconciler
from turnlog.services.sync.codec import M
from turnlog.services.sync.link import Link
from turnlog.services.sync.view import View

P = ParamSpec("P")
R = TypeVar("R")


class TurnOptions(TypedDict, total=False):
    lease_seconds: float
    on_busy: OnBusy
    wait_seconds: float


class LeasedRun(Reconciler[M], Generic[M]):
    """A reconciler that writes as a turn."""

    def __init__(self, turn: Turn, codec: Codec[M]) -> None:
        super().__init__(_view(turn), codec)
        self.turn = turn

    def begin(self, turn: Turn) -> None:
        """Read the log's end as the run's first turn begins, or carry the run over to its next."""
        with self.lock:
            self.turn, self.view.link = turn, _view(turn).link
            self.view.catch_up()


_threads: WeakKeyDictionary[Store | AsyncStore, Threads] = WeakKeyDictionary()


def threads_of(store: Store | AsyncStore) -> Threads:
    """The threads that run a store's blocking work. Refuses what is no store."""
    if not isinstance(store, Store | AsyncStore):
        raise ConfigurationError(f"Pass what turnlog.connect or turnlog.aconnect gave, not a {type(store).__name__}.")
    return _threads.get(store) or _threads.setdefault(store, Threads())


async def off_loop(store: Store | AsyncStore, work: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Run a reconciler's blocking work to its end, even if the task is cancelled meanwhile."""
    return await threads_of(store).run(lambda: work(*args, **kwargs))


def conversation(store: Store | AsyncStore, id: str) -> Conversation:
    threads_of(store)
    return (store._sync if isinstance(store, AsyncStore) else store).conversation(id)


@contextmanager
def unleased(store: Store | AsyncStore, id: str, codec: Codec[M]) -> Iterator[Reconciler[M]]:
    """Lend a reconciler with no turn, for a session that is used outside a run."""
    yield Reconciler(_view(conversation(store, id)), codec)


@contextmanager
def holding(
    store: Store | AsyncStore, id: str, codec: Codec[M], options: TurnOptions, run: LeasedRun[M] | None = None
) -> Iterator[LeasedRun[M]]:
    """Hold the conversation's lease around a run, or around the next step of an earlier `run`."""
    with conversation(store, id).turn(claims=True, **options) as turn:
        run = run or LeasedRun(turn, codec)
        run.begin(turn)
        yield run
        run.finish()


@asynccontextmanager
async def aholding(
    store: Store | AsyncStore, id: str, codec: Codec[M], options: TurnOptions
) -> AsyncIterator[LeasedRun[M]]:
    async with AsyncConversation(conversation(store, id), threads_of(store)).turn(claims=True, **options) as turn:
        run = LeasedRun(turn._sync, codec)
        await off_loop(store, run.begin, turn._sync)
        yield run
        await off_loop(store, run.finish)


def _view(writer: Conversation | Turn) -> View:
    return View(Link(writer._backend, writer._conversation_id, writer._turn_id))
