"""LangChain: middleware for `create_agent` and `create_deep_agent`.

agent = create_agent(model, tools, middleware=[TurnlogMiddleware(store)], checkpointer=saver)
agent.invoke({"messages": [text]}, {"configurable": {"thread_id": "ticket-42"}})

That holds the lease step by step. `with turn(store, "ticket-42"):` around a run holds it throughout.
"""

# ruff: noqa: E402
from __future__ import annotations

from turnlog.integrations._shared.extras import require

require("langchain", "langchain")

import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Literal, Unpack, cast
from weakref import WeakKeyDictionary

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core import messages as lc
from langgraph.config import get_config, get_stream_writer
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.errors import GraphInterrupt
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command

from turnlog.client.async_store import AsyncStore, wait_for_turn
from turnlog.client.store import Store
from turnlog.domain.commands import OnBusy
from turnlog.domain.errors import ConfigurationError, TurnEnded, TurnInProgress
from turnlog.integrations._shared.codec import CHAT
from turnlog.integrations._shared.history import FrameworkHistory
from turnlog.integrations._shared.journal import Journal
from turnlog.integrations._shared.turns import TurnOptions, access, aholding, holding, off_loop
from turnlog.integrations.langchain._messages import Messages
from turnlog.services.operations.writes import block_for_turn

__all__ = ["TurnlogMiddleware", "turn"]

_ToolResult = lc.ToolMessage | Command[Any]
_Update = dict[str, Any] | None
_current: ContextVar[_Run | Literal["in a tool"] | None] = ContextVar("turnlog.langchain", default=None)


def turn(store: Store | AsyncStore, conversation_id: str, **options: Unpack[TurnOptions]) -> _Turn:
    """Hold a conversation's lease around an agent's run, with `with` or `async with`.

    It stands outside the graph, because LangGraph loads the thread and saves the new input before any middleware.
    """
    return _Turn(store, conversation_id, options)


class TurnlogMiddleware(AgentMiddleware[Any, Any, Any]):
    """Writes calls ahead, claims them, and restores lost outputs. Any runs may share it.

    With a `store` it needs no `turn`: the conversation is the `thread_id`, and each step takes the lease.
    """

    def __init__(self, store: Store | AsyncStore | None = None, **options: Unpack[TurnOptions]) -> None:
        if store is not None:
            access(store)
        elif options:
            raise ConfigurationError(f"The option {min(options)} needs a store. Pass one, or give it to `turn`.")
        if unknown := options.keys() - TurnOptions.__optional_keys__:
            raise TypeError(f"TurnlogMiddleware() has no option {min(unknown)!r}")
        self._store, self._options = store, options
        self._runs: WeakKeyDictionary[object, dict[tuple[str, str], _Steps]] = WeakKeyDictionary()

    def before_agent(self, state: Any, runtime: Any) -> _Update:
        if (run := self._run()) is None:
            return None
        with run.step():
            return run.open(state["messages"])

    async def abefore_agent(self, state: Any, runtime: Any) -> _Update:
        if (run := self._run()) is None:
            return None
        async with run.astep():
            return await off_loop(run.store, run.open, state["messages"])

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        if (run := self._run()) is None:
            return handler(request)
        with run.step():
            request, mended = run.before_model(request)
            return run.after_model(request, handler(request), mended)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        if (run := self._run()) is None:
            return await handler(request)
        async with run.astep():
            request, mended = await off_loop(run.store, run.before_model, request)
            return await off_loop(run.store, run.after_model, request, await handler(request), mended)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolResult]
    ) -> _ToolResult:
        if (run := self._run()) is None:
            return handler(request)
        with run.step():
            key, stored = run.claim(request)
            if stored is not None:
                return stored
            with run.running(key):
                result = handler(request)
            return run.record(key, request, result)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolResult]]
    ) -> _ToolResult:
        if (run := self._run()) is None:
            return await handler(request)
        async with run.astep():
            key, stored = await off_loop(run.store, run.claim, request)
            if stored is not None:
                return stored
            with run.running(key):
                result = await handler(request)
            return await off_loop(run.store, run.record, key, request, result)

    def after_agent(self, state: Any, runtime: Any) -> None:
        if run := self._run():
            with run.step():
                run.history.after_run(state["messages"])

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        if run := self._run():
            async with run.astep():
                await off_loop(run.store, run.history.after_run, state["messages"])

    def _run(self) -> _Run | None:
        """The run that this step belongs to. An agent that runs inside a tool is part of that tool, and has none."""
        if (run := _current.get()) is not None:
            return None if isinstance(run, str) else run
        if self._store is None:
            raise ConfigurationError(
                "TurnlogMiddleware has no store. Write `TurnlogMiddleware(store)`, or run the agent inside "
                "`with turn(store, conversation_id):`, from turnlog.integrations.langchain."
            )
        config = get_config().get("configurable", {})
        if (thread := config.get("thread_id")) is None:
            raise ConfigurationError('Name the conversation: pass the config {"configurable": {"thread_id": ...}}.')
        # LangGraph gives a run no id, but it makes a stream writer for each, which lives as long as the run.
        # Subgraphs share their parent's, and each has a namespace of its own.
        runs = self._runs.setdefault(get_stream_writer(), {})
        key = (str(thread), config.get("checkpoint_ns", "").rpartition("|")[0])
        return runs.get(key) or runs.setdefault(key, _Steps(self._store, str(thread), self._options))


class _Run:
    """What the hooks of one run share."""

    history: FrameworkHistory[lc.BaseMessage]

    def __init__(self, store: Store | AsyncStore, conversation_id: str, options: TurnOptions) -> None:
        self.store, self._id, self._options = store, conversation_id, options
        self._stale = False  # it loaded its thread while another run was at work, so what it lacks is no edit

    @contextmanager
    def step(self) -> Iterator[None]:
        self.history.leads = _has_checkpointer() and not self._stale
        yield

    @asynccontextmanager
    async def astep(self) -> AsyncIterator[None]:
        with self.step():
            yield

    def open(self, messages: list[lc.BaseMessage]) -> _Update:
        mended = self.history.open(messages)
        return None if mended == messages else _replacing(mended)

    def before_model(self, request: ModelRequest[Any]) -> tuple[ModelRequest[Any], list[lc.BaseMessage] | None]:
        messages: list[Any] = request.state["messages"]
        mended: list[Any] = self.history.before_model(messages)
        if mended == messages:
            return request, None
        grown = mended[: len(messages)] == messages  # then what outer middleware did to the request can stay
        return request.override(messages=request.messages + mended[len(messages) :] if grown else mended), mended

    def after_model(
        self, request: ModelRequest[Any], response: ModelResponse[Any], mended: list[lc.BaseMessage] | None
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        for message in response.result:
            if isinstance(message, lc.AIMessage):
                # A tool that is only declared runs elsewhere, with no claim.
                local = {tool.name for tool in request.tools if not isinstance(tool, dict)}
                watched = all(call["name"] in local for call in message.tool_calls)
                # Any call may be interrupted for a person, by middleware that this one never hears from.
                self.history.write_ahead(
                    message, [call["id"] for call in message.tool_calls if call["id"]], watched=watched
                )
        if mended is None:
            return response
        return ExtendedModelResponse(response, Command(update=_replacing([*mended, *response.result])))

    def claim(self, request: ToolCallRequest) -> tuple[str, lc.ToolMessage | None]:
        key, stored = self.history.claim(request.state["messages"], request.tool_call["id"] or "")
        return key, cast("lc.ToolMessage | None", stored)

    @contextmanager
    def running(self, key: str) -> Iterator[None]:
        token = _current.set("in a tool")
        try:
            yield
        except GraphInterrupt:
            self.history.journal.paused.add(key)
            raise
        finally:
            _current.reset(token)

    def record(self, key: str, request: ToolCallRequest, result: _ToolResult) -> _ToolResult:
        for message in _messages_in(result):
            if isinstance(message, lc.ToolMessage) and message.tool_call_id == request.tool_call["id"]:
                self.history.record(key, message)
                break
        return result


class _Turn(_Run):
    """A run under one lease, from before the graph starts until after it ends."""

    def __enter__(self) -> None:
        self._stack = ExitStack()
        self._begin(self._stack.enter_context(holding(self.store, self._id, CHAT, self._options)), self._stack)

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    async def __aenter__(self) -> None:
        self._astack = stack = AsyncExitStack()
        self._begin(await stack.enter_async_context(aholding(self.store, self._id, CHAT, self._options)), stack)

    async def __aexit__(self, *exception: Any) -> None:
        await self._astack.__aexit__(*exception)

    def _begin(self, journal: Journal, stack: ExitStack | AsyncExitStack) -> None:
        self.history = FrameworkHistory(journal, Messages())
        stack.callback(_current.set, _current.get())  # not `reset`: a generator may end in another context
        _current.set(self)


class _Steps(_Run):
    """A run that takes the lease for each step, as no hook hears that a graph has paused or failed between two."""

    def __init__(self, store: Store | AsyncStore, conversation_id: str, options: TurnOptions) -> None:
        super().__init__(store, conversation_id, options)
        self._lock = threading.Lock()
        self._holders = 0  # parallel tools share a lease
        self._speakers: set[str | None] = set()  # this run's turns, and the last to speak before them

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
        take = partial(access(self.store).threads.run, self._take, undo=lambda _: self._release())
        await wait_for_turn(take, self._on_busy, self._options.get("wait_seconds", 30))
        try:
            with super().step():
                yield
        finally:
            await off_loop(self.store, self._release)

    @property
    def _on_busy(self) -> OnBusy:
        """Only a run's first step may wait or interrupt. Later, whoever has the lease has overtaken it."""
        return "reject" if self._speakers else self._options.get("on_busy", "reject")

    def _take(self) -> None:
        """Try once for the lease, unless another tool of this step has it."""
        with self._lock, ExitStack() as stack:
            if not self._holders:
                options = self._options | {"on_busy": "reject" if self._on_busy == "wait" else self._on_busy}
                try:
                    journal = stack.enter_context(holding(self.store, self._id, CHAT, options))
                except TurnInProgress:
                    self._stale = True
                    raise
                self._go_on(journal)
                self._stack = stack.pop_all()
            self._holders += 1

    def _go_on(self, journal: Journal) -> None:
        speaker = journal.view.last_speaker
        if not self._speakers:
            self.history = FrameworkHistory(journal, Messages(), stepwise=True)
        elif speaker in self._speakers:
            self.history.go_on(journal)
        else:
            raise TurnEnded("Another run has spoken since this one's last step, so it stops. Its outputs are kept.")
        self._speakers |= {speaker, journal.turn.id if journal.turn else None}

    def _release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._stack.close()


def _has_checkpointer() -> bool:
    return get_config().get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER) is not None


def _replacing(messages: Sequence[lc.BaseMessage]) -> dict[str, Any]:
    return {"messages": [lc.RemoveMessage(id=REMOVE_ALL_MESSAGES), *messages]}


def _messages_in(result: object) -> Iterator[object]:
    if isinstance(result, list):
        for part in result:
            yield from _messages_in(part)
    elif isinstance(result, Command):
        yield from _messages_in(result.update.get("messages") if isinstance(result.update, dict) else result.update)
    else:
        yield result
