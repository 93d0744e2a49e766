"""LangChain: middleware for `create_agent` and `create_deep_agent`.

agent = create_agent(model, tools, middleware=[TurnlogMiddleware(store)], checkpointer=saver)
agent.invoke({"messages": [text]}, {"configurable": {"thread_id": "ticket-42"}})

That holds the lease step by step. `with turn(store, "ticket-42"):` around a run holds it throughout.
"""

# ruff: noqa: E402
from __future__ import annotations

from turnlog.integrations._shared.extras import require

require("langchain", "langchain")

from collections.abc import Awaitable, Callable
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core import messages as lc
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command

from turnlog.client.async_store import AsyncStore
from turnlog.client.store import Store
from turnlog.integrations._shared.turns import TurnOptions, off_loop
from turnlog.integrations.langgraph import _models
from turnlog.integrations.langgraph._answering import answer
from turnlog.integrations.langgraph._runs import GraphRun, Messages, RunFinder, turn
from turnlog.integrations.langgraph._tools import ToolHooks, ToolResult

__all__ = ["TurnlogMiddleware", "answer", "turn"]

_Update = dict[str, Any] | None
_Response = ModelResponse[Any] | ExtendedModelResponse[Any]


class TurnlogMiddleware(AgentMiddleware[Any, Any, Any]):
    """Writes calls ahead, claims them, and restores lost outputs. Any runs may share it.

    With a `store` it needs no `turn`: the conversation is the `thread_id`, and each step takes the lease.
    """

    def __init__(self, store: Store | AsyncStore | None = None, **options: Unpack[TurnOptions]) -> None:
        self._find_run = RunFinder("TurnlogMiddleware", store, options)
        self._tool_hooks = ToolHooks(self._find_run)

    def before_agent(self, state: Any, runtime: Any) -> _Update:
        if (run := self._find_run()) is None:
            return None
        with run.step():
            return _open(run, state["messages"])

    async def abefore_agent(self, state: Any, runtime: Any) -> _Update:
        if (run := self._find_run()) is None:
            return None
        async with run.astep():
            return await off_loop(run.store, _open, run, state["messages"])

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> _Response:
        if (run := self._find_run()) is None:
            return handler(request)
        with run.step():
            if (replayed := run.log.replay(request.state["messages"])) is not None:
                return _replaying(replayed)
            sent, response = _models.ask(run, request.state["messages"], lambda sent: handler(_sending(request, sent)))
            return _answered(run, request, sent, response)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> _Response:
        if (run := self._find_run()) is None:
            return await handler(request)
        async with run.astep():
            given = request.state["messages"]
            if (replayed := await run.areplay(given)) is not None:
                return _replaying(replayed)
            sent, response = await _models.aask(run, given, lambda sent: handler(_sending(request, sent)))
            return await off_loop(run.store, _answered, run, request, sent, response)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        return self._tool_hooks.wrap(request, handler)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        return await self._tool_hooks.awrap(request, handler)

    def after_agent(self, state: Any, runtime: Any) -> _Update:
        if (run := self._find_run()) is None:
            return None
        with run.step():
            return _close(run, state["messages"])

    async def aafter_agent(self, state: Any, runtime: Any) -> _Update:
        if (run := self._find_run()) is None:
            return None
        async with run.astep():
            return await off_loop(run.store, _close, run, state["messages"])


def _open(run: GraphRun, messages: Messages) -> _Update:
    mended = run.open(messages)
    return None if mended is messages else _replacing(mended)


def _close(run: GraphRun, messages: Messages) -> _Update:
    """Store the run's end. The last checkpoint gets the edits that were made since the last request."""
    run.log.after_run(messages)
    edited = run.log.with_edits(messages) if run.log.lacks_edits else messages
    return None if edited is messages else _replacing(edited)


def _sending(request: ModelRequest[Any], mended: Messages) -> ModelRequest[Any]:
    messages: list[Any] = request.state["messages"]
    if mended is messages:
        return request
    sent: list[Any] = list(mended)
    grown = sent[: len(messages)] == messages  # then what outer middleware did to the request can stay
    return request.override(messages=request.messages + sent[len(messages) :] if grown else sent)


def _answered(run: GraphRun, request: ModelRequest[Any], mended: Messages, response: ModelResponse[Any]) -> _Response:
    # A tool that is only declared runs elsewhere, with no claim.
    local = {tool.name for tool in request.tools if not isinstance(tool, dict)}
    for message in response.result:
        if isinstance(message, lc.AIMessage):
            _models.write_ahead(run, message, watched=all(call["name"] in local for call in message.tool_calls))
    if mended is request.state["messages"]:
        return response
    return ExtendedModelResponse(response, Command(update=_replacing([*mended, *response.result])))


def _replaying(messages: Messages) -> _Response:
    return ExtendedModelResponse(ModelResponse([messages[-1]]), Command(update=_replacing(messages)))


def _replacing(messages: Messages) -> dict[str, Any]:
    return {"messages": [lc.RemoveMessage(id=REMOVE_ALL_MESSAGES), *messages]}
