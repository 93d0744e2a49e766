"""The wrappers around a tool call, which a `ToolNode` and an agent's middleware both take."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core import messages as lc
from langgraph.errors import GraphInterrupt
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, Overwrite

from turnlog.client.tracing import ToolSpan
from turnlog.integrations._shared.turns import off_loop
from turnlog.integrations.langgraph._approvals import was_asked
from turnlog.integrations.langgraph._runs import GraphRun, Messages, RunFinder, inside_a_tool

ToolResult = lc.ToolMessage | Command[Any]
# Where the async tools under way are noted, for a caller that must wait for them.
tools_under_way: ContextVar[set[asyncio.Future[None]] | None] = ContextVar("turnlog.langgraph.tools", default=None)


class ToolHooks:
    def __init__(self, find_run: RunFinder, messages_key: str = "messages") -> None:
        self._find_run = find_run
        self._key = messages_key

    def wrap(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        if (run := self._find_run()) is None:
            return handler(request)
        with run.step():
            key, stored = self._claim(run, request)
            if isinstance(stored, lc.ToolMessage):
                return stored
            with _running(run, key, request) as span:
                result = handler(request)
                output = self._output(request, result, span)
            if output is not None:
                run.log.record(key, output)
            return result

    async def awrap(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        if (run := self._find_run()) is None:
            return await handler(request)
        async with _under_way(), run.astep():
            key, stored = await off_loop(run.store, self._claim, run, request)
            if isinstance(stored, lc.ToolMessage):
                return stored
            with _running(run, key, request) as span:
                result = await handler(request)
                output = self._output(request, result, span)
            if output is not None:
                await off_loop(run.store, run.log.record, key, output)
            return result

    def _claim(self, run: GraphRun, request: ToolCallRequest) -> tuple[str, lc.BaseMessage | None]:
        messages = messages_in(request.state, self._key)
        return run.claim(request.tool_call["id"] or "", messages, lambda: was_asked(request, messages))

    def _output(self, request: ToolCallRequest, result: object, span: ToolSpan) -> lc.ToolMessage | None:
        for message in written_messages(result, self._key):
            if isinstance(message, lc.ToolMessage) and message.tool_call_id == request.tool_call["id"]:
                span.returned(message.content)
                if message.status == "error":
                    span.failed("tool_error")
                return message
        return None


@asynccontextmanager
async def _under_way() -> AsyncIterator[None]:
    ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    if (tools := tools_under_way.get()) is not None:
        tools.add(ended)
    try:
        yield
    finally:
        ended.set_result(None)


@contextmanager
def _running(run: GraphRun, key: str, request: ToolCallRequest) -> Iterator[ToolSpan]:
    call, paused = request.tool_call, None
    span = ToolSpan(run.conversation_id, call["name"], call_id=call["id"], key=key, arguments=call["args"])
    with span, inside_a_tool():
        try:
            yield span
        except GraphInterrupt as interrupt:  # no error, so it is raised outside the span
            run.log.pause(key)
            paused = interrupt
    if paused is not None:
        raise paused


def messages_in(state: Any, key: str) -> Messages:
    """A graph's state may be a dict, an object, or the list of messages itself."""
    messages = state if isinstance(state, list) else state.get(key) if isinstance(state, dict) else getattr(state, key)
    # A `Send` may hand a `ToolNode` bare calls, and then the log alone says whose they are.
    return [] if messages is None or (messages and _is_call(messages[-1])) else messages


def _is_call(value: object) -> bool:
    return isinstance(value, dict) and value.get("type") == "tool_call"


def written_messages(result: object, key: str) -> Iterator[object]:
    """Yield the messages in what a node or a tool returns."""
    if isinstance(result, list):
        for part in result:
            yield from written_messages(part, key)
    elif isinstance(result, Overwrite):
        yield lc.RemoveMessage(id=REMOVE_ALL_MESSAGES)
        yield from written_messages(result.value, key)
    elif isinstance(result, Command):
        yield from written_messages(result.update, key)
    elif isinstance(result, dict) and "role" not in result:
        yield from written_messages(result.get(key), key)
    elif result is not None:
        yield result
