"""The nodes of a `StateGraph` that talk to the model, run its tools, and guard its messages."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar, Unpack, cast
from uuid import uuid4

from langchain_core import messages as lc
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.graph.message import add_messages
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Overwrite

from turnlog.client.async_store import AsyncStore
from turnlog.client.store import Store
from turnlog.integrations._shared.turns import TurnOptions, off_loop
from turnlog.integrations.langgraph import _models
from turnlog.integrations.langgraph._runs import GraphRun, Messages, RunFinder
from turnlog.integrations.langgraph._tools import ToolHooks, messages_in, written_messages

Node = TypeVar("Node")


class TurnlogNodes:
    """Makes a graph's nodes. Any runs may share them.

    With a `store` they need no `turn`: the conversation is the `thread_id`, and each step takes the lease.
    """

    def __init__(
        self, store: Store | AsyncStore | None = None, *, messages_key: str = "messages", **options: Unpack[TurnOptions]
    ) -> None:
        self._find_run = RunFinder("TurnlogNodes", store, options)
        self._key = messages_key
        self._claimed_tools: set[str] = set()

    def model(self, node: Node) -> Node:
        """Wrap the node that asks the model. It gets a mended history, and its calls are stored before they run."""
        step = _ModelStep(self._find_run, self._key, self._claimed_tools)
        return _wrapped(node, step.run, step.arun)

    def tools(self, tools: Sequence[Any], **options: Any) -> ToolNode:
        """Make a `ToolNode` that claims each call, and stores each output as its tool ends. It takes its options."""
        hooks = ToolHooks(self._find_run, self._key)
        inner, ainner = options.pop("wrap_tool_call", None), options.pop("awrap_tool_call", None)

        def wrap(request: Any, execute: Any) -> Any:
            return hooks.wrap(request, functools.partial(_through, inner, execute))

        async def awrap(request: Any, execute: Any) -> Any:
            return await hooks.awrap(request, functools.partial(_through, ainner, execute))

        only_sync = inner is not None and ainner is None  # a `ToolNode` then uses that one in async runs too
        node = ToolNode(
            tools, messages_key=self._key, wrap_tool_call=wrap, awrap_tool_call=None if only_sync else awrap, **options
        )
        self._claimed_tools.update(node.tools_by_name)
        return node

    def guard(self, node: Node) -> Node:
        """Wrap a node that redacts or removes stored messages. What it withholds leaves the log too."""
        step = _GuardStep(self._find_run, self._key)
        return _wrapped(node, step.run, step.arun)


class _ModelStep:
    def __init__(self, find_run: RunFinder, key: str, claimed_tools: set[str]) -> None:
        self._find_run, self._key, self._claimed_tools = find_run, key, claimed_tools
        # A node that returns the whole list may have a reducer or none, so mends cannot be saved in their places.
        self._returns_all = True

    def run(self, state: Any, node: Callable[[Any], Any]) -> Any:
        if (run := self._find_run()) is None:
            return node(state)
        with run.step():
            given = self._read(state)
            if (replayed := run.log.replay(given)) is not None:
                return self._replaying(state, replayed)
            sent, result = _models.ask(run, given, lambda sent: node(self._with(state, sent)), whole=self._returns_all)
            return self._answered(run, state, sent, result)

    async def arun(self, state: Any, node: Callable[[Any], Awaitable[Any]]) -> Any:
        if (run := self._find_run()) is None:
            return await node(state)
        async with run.astep():
            given = self._read(state)
            if (replayed := await run.areplay(given)) is not None:
                return self._replaying(state, replayed)
            sent, result = await _models.aask(
                run, given, lambda sent: node(self._with(state, sent)), whole=self._returns_all
            )
            return await off_loop(run.store, self._answered, run, state, sent, result)

    def _replaying(self, state: Any, messages: Messages) -> Any:
        return Overwrite(messages) if isinstance(state, list) else {self._key: Overwrite(messages)}

    def _read(self, state: Any) -> Messages:
        """A reducer other than `add_messages` leaves new input as it came, and with no id."""
        messages = messages_in(state, self._key)
        if not messages or (isinstance(messages[-1], lc.BaseMessage) and messages[-1].id):
            return messages
        return _identified(messages)

    def _with(self, state: Any, messages: Messages) -> Any:
        if messages is messages_in(state, self._key):
            return state
        if isinstance(state, list):
            return list(messages)
        if isinstance(state, dict):
            return state | {self._key: list(messages)}
        setattr(state := copy.copy(state), self._key, list(messages))
        return state

    def _answered(self, run: GraphRun, state: Any, sent: Messages, result: Any) -> Any:
        written = _identified(list(written_messages(result, self._key)))
        self._returns_all = bool(sent and written) and written[0].id == sent[0].id
        if self._returns_all:
            history = written
        elif any(isinstance(message, lc.RemoveMessage) for message in written):
            history = _reduced(sent, written)
        else:
            history = [*sent, *written]
        last = history[-1] if written else None
        if isinstance(last, lc.AIMessage) and last.tool_calls:
            if len(written) > 1:
                run.log.after_run(history[:-1])
            watched = all(call["name"] in self._claimed_tools for call in last.tool_calls)
            _models.write_ahead(run, last, watched=watched)
        else:
            run.log.after_run(history)
        unchanged = sent is messages_in(state, self._key)
        if self._returns_all or (unchanged and all(map(_is_message, written_messages(result, self._key)))):
            return result
        return self._updated(result, Overwrite(history))

    def _updated(self, result: Any, messages: Overwrite) -> Any:
        if isinstance(result, Command):
            return dataclasses.replace(result, update=self._updated(result.update or {}, messages))
        if result is None or (isinstance(result, dict) and "role" not in result):
            return (result or {}) | {self._key: messages}
        return messages


class _GuardStep:
    def __init__(self, find_run: RunFinder, key: str) -> None:
        self._find_run, self._key = find_run, key

    def run(self, state: Any, node: Callable[[Any], Any]) -> Any:
        before = self._snapshot(state)
        result = node(state)
        if (run := self._find_run()) is not None and (changes := self._changes(before, result)):
            with run.step():
                run.log.amend(*changes)
        return result

    async def arun(self, state: Any, node: Callable[[Any], Awaitable[Any]]) -> Any:
        before = self._snapshot(state)
        result = await node(state)
        if (run := self._find_run()) is not None and (changes := self._changes(before, result)):
            async with run.astep():
                await off_loop(run.store, run.log.amend, *changes)
        return result

    def _snapshot(self, state: Any) -> list[tuple[lc.BaseMessage, str]]:
        """Each message with what it says now, since a node may change it in place."""
        return [(message, _said(message)) for message in messages_in(state, self._key) if _is_message(message)]

    def _changes(self, snapshot: list[tuple[lc.BaseMessage, str]], result: Any) -> tuple[Messages, ...] | None:
        """Give the messages that a node has changed, those that it has removed, and all that it got."""
        if not (written := _identified(list(written_messages(result, self._key)))):
            return None
        before, said = [message for message, _ in snapshot], {message.id: text for message, text in snapshot}
        after = {message.id for message in _reduced(before, written)}
        replaced = [m for m in written if m.id in said and m.id in after and _said(m) != said[m.id]]
        removed = [message for message in before if message.id not in after]
        return (replaced, removed, before) if replaced or removed else None


def _said(message: lc.BaseMessage) -> str:
    calls = message.tool_calls if isinstance(message, lc.AIMessage) else ()
    return message.content if isinstance(message.content, str) and not calls else repr((message.content, calls))


def _wrapped(node: Node, run: Callable[..., Any], arun: Callable[..., Awaitable[Any]]) -> Node:
    """LangGraph reads a node's signature, to know its input and what to pass it. So the wrapper shows the same."""
    inner: Any = node
    if isinstance(node, Runnable):

        def invoke(state: Any, config: RunnableConfig) -> Any:
            return run(state, lambda state: inner.invoke(state, config))

        async def ainvoke(state: Any, config: RunnableConfig) -> Any:
            return await arun(state, lambda state: inner.ainvoke(state, config))

        return cast("Node", RunnableLambda(invoke, ainvoke, name=node.get_name()))
    if not callable(node):
        raise TypeError(f"A node is a function or a Runnable, not a {type(node).__name__}.")

    @functools.wraps(inner)
    def call(state: Any, *args: Any, **kwargs: Any) -> Any:
        return run(state, lambda state: inner(state, *args, **kwargs))

    @functools.wraps(inner)
    async def acall(state: Any, *args: Any, **kwargs: Any) -> Any:
        return await arun(state, lambda state: inner(state, *args, **kwargs))

    is_async = inspect.iscoroutinefunction(inner) or inspect.iscoroutinefunction(type(inner).__call__)
    return cast("Node", acall if is_async else call)


def _through(wrapper: Callable[..., Any] | None, execute: Callable[[Any], Any], request: Any) -> Any:
    return execute(request) if wrapper is None else wrapper(request, execute)


def _is_message(value: object) -> bool:
    return isinstance(value, lc.BaseMessage)


def _identified(messages: Sequence[Any]) -> list[lc.BaseMessage]:
    """Give each message an id in place, as `add_messages` would later."""
    converted = lc.convert_to_messages(messages)
    for message in converted:
        message.id = message.id or str(uuid4())
    return converted


def _reduced(messages: Messages, written: Messages) -> list[lc.BaseMessage]:
    reduce: Callable[..., Any] = add_messages
    return list(reduce([*messages], [*written]))
