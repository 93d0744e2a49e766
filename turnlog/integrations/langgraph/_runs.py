"""Which conversation a step of a graph belongs to, and the lease that it runs under."""

from __future__ import annotations

import threading
import warnings
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Literal, Unpack
from weakref import WeakKeyDictionary, ref

from langchain_core import messages as lc
from langgraph.config import get_config, get_stream_writer
from langgraph.constants import CONFIG_KEY_CHECKPOINTER

from turnlog.client.async_conversation import AsyncTurn, wait_for_turn
from turnlog.client.async_store import AsyncStore
from turnlog.client.store import Store
from turnlog.client.worker import handled_turn
from turnlog.domain.commands import OnBusy
from turnlog.domain.errors import ConfigurationError, TurnEnded, TurnInProgress, quoted
from turnlog.domain.ids import minted_version
from turnlog.history_sync import Edits
from turnlog.integrations._shared.turns import (
    LeasedRun,
    TurnOptions,
    aholding,
    holding,
    off_loop,
    threads_of,
)
from turnlog.integrations.langgraph._messages import MessageCodec
from turnlog.services.operations.turns import block_for_turn
from turnlog.services.served_tenant import served_tenant

Messages = Sequence[lc.BaseMessage]
_current: ContextVar[GraphRun | Literal["in a tool"] | None] = ContextVar("turnlog.langgraph", default=None)


def turn(store: Store | AsyncStore, conversation_id: str, **options: Unpack[TurnOptions]) -> WholeRun:
    """Hold a conversation's lease around a run of a graph or an agent, with `with` or `async with`.

    It stands outside the graph, because LangGraph loads the thread and saves the new input before any node runs.
    """
    return WholeRun(store, conversation_id, options)


class RunFinder:
    """Finds the run of the step under way: that of a `turn` around the graph, or else one for its `thread_id`."""

    def __init__(self, owner: str, store: Store | AsyncStore | None, options: TurnOptions) -> None:
        if store is not None:
            threads_of(store)
        elif options:
            raise ConfigurationError(f"The option {min(options)} needs a store. Pass one, or give it to `turn`.")
        if unknown := options.keys() - TurnOptions.__optional_keys__:
            raise TypeError(f"{owner}() has no option {min(unknown)!r}")
        self._owner, self._store, self._options = owner, store, options
        self.runs: WeakKeyDictionary[object, dict[tuple[str, str], StepwiseRun]] = WeakKeyDictionary()

    def __call__(self) -> GraphRun | None:
        """A graph that runs inside a tool is part of that tool, and has no run."""
        if (run := _current.get()) is not None:
            return None if isinstance(run, str) else run
        if self._store is None:
            raise ConfigurationError(
                f"{self._owner} has no store. Write `{self._owner}(store)`, or run the graph inside "
                "`with turn(store, conversation_id):`."
            )
        config = _configurable()
        if (thread := config.get("thread_id")) is None:
            raise ConfigurationError('Name the conversation: pass the config {"configurable": {"thread_id": ...}}.')
        # LangGraph gives a run no id, but it makes a stream writer for each, which lives as long as the run.
        # Subgraphs share their parent's, and each has a namespace of its own.
        runs = self.runs.setdefault(get_stream_writer(), {})
        key = (str(thread), _namespace())
        handled = handled_turn.get()
        id = handled.conversation_id if handled is not None and thread == thread_of(handled) else str(thread)
        return runs.get(key) or runs.setdefault(key, StepwiseRun(self._store, id, self._options))


class GraphRun:
    """What the hooks of one run share."""

    log: LeasedRun[lc.BaseMessage]

    def __init__(self, store: Store | AsyncStore, conversation_id: str, options: TurnOptions) -> None:
        self.store, self.conversation_id, self._options = store, conversation_id, options
        self._stale = False  # it loaded its thread while another run was at work, so what it lacks is no edit
        self._stepped = False
        self._handled = handled_turn.get()  # the store's threads do not have this context
        # A `turn` may stand around several runs, each with a stream writer of its own. This is the last step's.
        self._writer: ref[Any] | None = None
        self._resumes = False
        self._graph = ""  # the namespace of the last step
        self._looked_at: set[str] = set()  # the graphs, by namespace

    @contextmanager
    def step(self) -> Iterator[None]:
        self._stepped = True
        _refuse_a_thread_of_all_tenants(self.conversation_id)
        earlier, self._writer = self._writer, ref(get_stream_writer())
        self._resumes = self._resumes or earlier not in (None, self._writer)
        if self._graph != _namespace():  # each graph has a history of its own
            self.log.forget_edits()
        self._saved, self._graph = _configurable().get(CONFIG_KEY_CHECKPOINTER) is not None, _namespace()
        went_back = "checkpoint_id" in get_config().get("metadata", {})  # the caller has named a checkpoint
        following = Edits.WENT_BACK if went_back else Edits.FOLLOW_TEXT
        self.log.edits = following if self._saved and not self._stale else Edits.RESTORE
        try:
            yield
        except BaseException:
            self.log.forget_edits()  # a retry of the step starts from the state as it was
            raise

    @asynccontextmanager
    async def astep(self) -> AsyncIterator[None]:
        with self.step():
            async with self.log.stopping():
                yield

    def claim(self, call_id: str, messages: Messages, was_asked: Callable[[], bool]) -> tuple[str, Any]:
        with self.log.lock:
            if self._resumes:
                self._resumes = False
                self.log.resume()
            return self.log.claim(call_id, messages or None, was_asked)

    def check_turn_last(self) -> None:
        """Leave the next hook's check of the turn to the step's end, if that can make it with no read."""

    def open(self, messages: Messages) -> Messages:
        return self.log.open(self._heard_once(messages), whole=self._first_look())

    async def areplay(self, messages: Messages) -> Messages | None:
        return None if self.log.adoption is None else await off_loop(self.store, self.log.replay, messages)

    def before_model(self, messages: Messages, *, whole: bool = False) -> Messages:
        self._resumes = False  # what is claimed from now on is this run's own
        mended = self.log.before_model(self._heard_once(messages), whole=self._first_look() or whole)
        if mended is not messages:  # outer middleware may ask again, before the state has taken this in
            self.log.forget_edits()
        return mended

    def _first_look(self) -> bool:
        """Say whether this is a first look at a history that may lack earlier mends: a client's, or a parent's."""
        first, self._looked_at = self._graph not in self._looked_at, self._looked_at | {self._graph}
        return first and (bool(self._graph) or not self._saved)

    def _heard_once(self, messages: Messages) -> Messages:
        return messages


class WholeRun(GraphRun):
    """A run under one lease, from before the graph starts until after it ends."""

    def __enter__(self) -> None:
        self._stack = stack = ExitStack()
        held = holding(self.store, self.conversation_id, MessageCodec(), self._options, handled=self._handled)
        self._begin(stack.enter_context(held), stack)

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)
        self._require_a_hook(exception[0])

    async def __aenter__(self) -> None:
        self._astack = stack = AsyncExitStack()
        held = aholding(self.store, self.conversation_id, MessageCodec(), self._options, self._handled)
        self._begin(await stack.enter_async_context(held), stack)

    async def __aexit__(self, *exception: Any) -> None:
        await self._astack.__aexit__(*exception)
        self._require_a_hook(exception[0])

    def _begin(self, log: LeasedRun[lc.BaseMessage], stack: ExitStack | AsyncExitStack) -> None:
        self.log = log
        stack.callback(_current.set, _current.get())  # not `reset`: a generator may end in another context
        _current.set(self)

    def _require_a_hook(self, error: object) -> None:
        if error is None and not self._stepped:
            warnings.warn(
                f"The turn of {quoted(self.conversation_id)} recorded nothing, since no hook of turnlog's ran in it. "
                "Give an agent TurnlogMiddleware, and make a graph's nodes with TurnlogNodes. Read a stream inside "
                "the block.",
                RuntimeWarning,
                stacklevel=3,
            )


class StepwiseRun(GraphRun):
    """A run that takes the lease for each step, as no hook hears that a graph has paused or failed between two."""

    def __init__(self, store: Store | AsyncStore, conversation_id: str, options: TurnOptions) -> None:
        super().__init__(store, conversation_id, options)
        self._lock = threading.Lock()
        self._turns: set[str] = set()
        self._holders = 0  # parallel tools share a lease
        self._began_at = 0  # the conversation's version at this run's first step
        self._checks_turn = False  # as the step ends, which is before LangGraph saves it

    @contextmanager
    def step(self) -> Iterator[None]:
        block_for_turn(self._take, self._on_busy, self._options.get("wait_seconds", 30))
        try:
            with super().step():
                yield
        finally:
            self._release()

    @asynccontextmanager
    async def astep(self) -> AsyncIterator[None]:
        take = partial(threads_of(self.store).run, self._take, undo=lambda _: self._release())
        await wait_for_turn(take, self._on_busy, self._options.get("wait_seconds", 30))
        try:
            with super().step():
                async with self.log.stopping():
                    yield
        finally:
            await off_loop(self.store, self._release)

    def check_turn_last(self) -> None:
        self._checks_turn = True
        self.log.tail.keep()

    def _heard_once(self, messages: Messages) -> Messages:
        """LangGraph saves a request's input even if the request is then refused, and its sender tries again."""
        while [m.type for m in messages[-2:]] == ["human", "human"] and messages[-2].content == messages[-1].content:
            messages = [*messages[:-2], messages[-1]]
        return messages

    @property
    def _on_busy(self) -> OnBusy:
        """Only a run's first step may wait or interrupt. Later, whoever has the lease has overtaken it."""
        return "reject" if self._turns else self._options.get("on_busy", "reject")

    def _take(self) -> None:
        """Try once for the lease, unless another tool of this step has it."""
        with self._lock, ExitStack() as stack:
            if not self._holders:
                options = self._options | {"on_busy": "reject" if self._on_busy == "wait" else self._on_busy}
                earlier = self.log if self._turns else None
                try:
                    held = holding(
                        self.store,
                        self.conversation_id,
                        MessageCodec(),
                        options,
                        earlier,
                        is_step=True,
                        handled=self._handled,
                    )
                    self.log = stack.enter_context(held)
                except TurnInProgress:
                    self._stale = True
                    raise
                if earlier is None:
                    self._began_at = minted_version(self.log.turn.id) or 0
                else:
                    self._require_last_word()
                    self.log.tail.keep()
                self._turns.add(self.log.turn.id)
                self._stack = stack.pop_all()
            self._holders += 1

    def _require_last_word(self) -> None:
        page = self.log.tail.last_read
        self.log.recorder.check_removals()
        if self._turns.intersection(page.cancelled):
            self.log.recorder.close_calls("stopped")
            raise TurnEnded("This run's last step was cancelled, so it stops. Its outputs are kept.")
        if any(step.version > self._began_at and step.facts.turn_id not in {None, *self._turns} for step in page.steps):
            raise TurnEnded("Another run has spoken since this one's last step, so it stops. Its outputs are kept.")

    def _release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._stack.close()
            checks, self._checks_turn = self._checks_turn, False
            if checks:
                self.log.require_own_turn()


@contextmanager
def inside_a_tool() -> Iterator[None]:
    token = _current.set("in a tool")
    try:
        yield
    finally:
        _current.reset(token)


def thread_of(turn: AsyncTurn) -> str:
    """The `thread_id` for a worker's turn. A checkpointer knows no tenants, and two of them may use the same id."""
    return turn.conversation_id if served_tenant.get() is None else f"{turn.tenant}/{turn.conversation_id}"


def _refuse_a_thread_of_all_tenants(conversation_id: str) -> None:
    if served_tenant.get() is None or (config := _configurable()).get(CONFIG_KEY_CHECKPOINTER) is None:
        return
    if str(config.get("thread_id")) == conversation_id:
        raise ConfigurationError(
            "Under a worker for all tenants, a checkpointer's thread_id must hold the tenant too. Use `answer`, or "
            'the thread_id f"{turn.tenant}/{turn.conversation_id}". For another conversation, name it with `turn`.'
        )


def _configurable() -> dict[str, Any]:
    return get_config().get("configurable", {})


def _namespace() -> str:
    """That of the graph whose node is running. It is empty for the outermost graph."""
    return str(_configurable().get("checkpoint_ns", "").rpartition("|")[0])
