"""LangChain: middleware for `create_agent` and `create_deep_agent`.

agent = create_agent(model, tools, middleware=[TurnlogMiddleware()], checkpointer=saver)
with turn(store, "ticket-42"):  # or `async with`
    agent.invoke({"messages": [text]}, config)
"""

# ruff: noqa: E402
from __future__ import annotations

from turnlog.integrations._extras import require

require("langchain", "langchain")

import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, Literal, Unpack, cast

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core import messages as lc
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.errors import GraphInterrupt
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command
from pydantic_core import to_json

from turnlog.domain.entries import Role
from turnlog.domain.errors import ConfigurationError
from turnlog.integrations._codec import CHAT, Codec, chat_response
from turnlog.integrations._history import History
from turnlog.integrations._journal import Journal
from turnlog.integrations._turns import TurnOptions, aholding, holding, off_loop
from turnlog.services.async_store import AsyncStore
from turnlog.services.store import Store

__all__ = ["TurnlogMiddleware", "turn"]

_ToolResult = lc.ToolMessage | Command[Any]
_Update = dict[str, Any] | None
_current: ContextVar[_Turn | Literal["in a tool"] | None] = ContextVar("turnlog.langchain", default=None)


def turn(store: Store | AsyncStore, conversation_id: str, **options: Unpack[TurnOptions]) -> _Turn:
    """Hold a conversation's lease around an agent's run, with `with` or `async with`.

    It stands outside the graph, because LangGraph loads the thread and saves the new input before any middleware.
    """
    return _Turn(store, conversation_id, options)


class TurnlogMiddleware(AgentMiddleware[Any, Any, Any]):
    """Writes calls ahead, claims them, and restores lost outputs. It holds no state, so any runs may share it."""

    def before_agent(self, state: Any, runtime: Any) -> _Update:
        return run.open(state["messages"], _has_checkpointer()) if (run := _run()) else None

    async def abefore_agent(self, state: Any, runtime: Any) -> _Update:
        return await off_loop(run.store, run.open, state["messages"], _has_checkpointer()) if (run := _run()) else None

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        if (run := _run()) is None:
            return handler(request)
        request, mended = run.before_model(request, _has_checkpointer())
        return run.after_model(request, handler(request), mended)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        if (run := _run()) is None:
            return await handler(request)
        request, mended = await off_loop(run.store, run.before_model, request, _has_checkpointer())
        return await off_loop(run.store, run.after_model, request, await handler(request), mended)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolResult]
    ) -> _ToolResult:
        if (run := _run()) is None:
            return handler(request)
        key, stored = run.claim(request)
        if stored is not None:
            return stored
        with run.running(key):
            result = handler(request)
        return run.record(key, request, result)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolResult]]
    ) -> _ToolResult:
        if (run := _run()) is None:
            return await handler(request)
        key, stored = await off_loop(run.store, run.claim, request)
        if stored is not None:
            return stored
        with run.running(key):
            result = await handler(request)
        return await off_loop(run.store, run.record, key, request, result)

    def after_agent(self, state: Any, runtime: Any) -> None:
        if run := _run():
            run.history.after_run(state["messages"])

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        if run := _run():
            await off_loop(run.store, run.history.after_run, state["messages"])


class _Turn:
    history: History[lc.BaseMessage]

    def __init__(self, store: Store | AsyncStore, conversation_id: str, options: TurnOptions) -> None:
        self.store = store
        self._arguments = (store, conversation_id, CHAT, options)

    def __enter__(self) -> None:
        self._stack = ExitStack()
        self._begin(self._stack.enter_context(holding(*self._arguments)), self._stack)

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    async def __aenter__(self) -> None:
        self._astack = AsyncExitStack()
        self._begin(await self._astack.enter_async_context(aholding(*self._arguments)), self._astack)

    async def __aexit__(self, *exception: Any) -> None:
        await self._astack.__aexit__(*exception)

    def _begin(self, journal: Journal, stack: ExitStack | AsyncExitStack) -> None:
        self.history = History(journal, _Messages())
        stack.callback(_current.set, _current.get())  # not `reset`: a generator may end in another context
        _current.set(self)

    def open(self, messages: list[lc.BaseMessage], checkpointed: bool) -> _Update:
        self.history.leads = checkpointed
        mended = self.history.open(messages)
        return None if mended == messages else _replacing(mended)

    def before_model(
        self, request: ModelRequest[Any], checkpointed: bool
    ) -> tuple[ModelRequest[Any], list[lc.BaseMessage] | None]:
        self.history.leads = checkpointed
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


class _Messages(Codec[lc.BaseMessage]):
    framework = "langchain"

    def role(self, message: lc.BaseMessage) -> Role:
        if isinstance(message, lc.AIMessage):
            return "model"
        if isinstance(message, lc.ToolMessage):
            return "output"
        return "system" if isinstance(message, lc.SystemMessage) else "user"

    def id(self, message: lc.BaseMessage) -> str | None:
        return message.id

    def calls(self, message: lc.BaseMessage) -> list[tuple[str, str]]:
        return [(c["id"] or "", c["name"]) for c in message.tool_calls] if isinstance(message, lc.AIMessage) else []

    def answers(self, message: Any) -> str:
        return str(message.tool_call_id)

    def failed(self, message: Any) -> bool:
        return bool(message.status == "error")

    def is_stand_in(self, message: lc.BaseMessage) -> bool:
        # deepagents puts its patch ahead of any middleware of the user's, and marks it by nothing but its words.
        return self.failed(message) and f"with id {self.answers(message)} did not complete" in message.text

    def to_chat(self, message: lc.BaseMessage) -> dict[str, Any]:
        if isinstance(message, lc.AIMessage):
            calls = [(c["id"] or "", c["name"], json.dumps(_plain(c["args"]))) for c in message.tool_calls]
            return chat_response(str(message.text), calls)
        if isinstance(message, lc.ToolMessage):
            return {"role": "tool", "tool_call_id": message.tool_call_id, "content": str(message.text)}
        try:
            content = lc.convert_to_openai_messages([message])[0]["content"]
        except ValueError:  # a block that OpenAI Chat lacks
            content = _plain(message.content)
        return {"role": self.role(message), "content": content}

    def from_chat(self, chat: dict[str, Any], id: str, name: str, failed: bool) -> lc.BaseMessage:
        content = chat.get("content") or ""
        if chat["role"] == "tool":
            status: Literal["error", "success"] = "error" if failed else "success"
            return lc.ToolMessage(content, tool_call_id=chat["tool_call_id"], name=name, status=status, id=id)
        if chat["role"] == "assistant":
            return lc.AIMessage(content, additional_kwargs={"tool_calls": chat.get("tool_calls") or []}, id=id)
        return (lc.HumanMessage if chat["role"] == "user" else lc.SystemMessage)(content, id=id)

    def dump(self, message: lc.BaseMessage) -> Any:
        fields = {name: value for name, value in message if value is not None}
        if isinstance(message.content, str):
            fields.pop("content", None)  # the Chat message has it
        return _plain(fields)

    def load(self, dumped: Any, chat: dict[str, Any]) -> lc.BaseMessage:
        data = {"content": chat["content"] or ""} | dumped
        return lc.messages_from_dict([{"type": dumped["type"], "data": data}])[0]


def _run() -> _Turn | None:
    """The turn that this run belongs to. An agent that runs inside a tool is part of that tool, and has none."""
    run = _current.get()
    if run is None:
        raise ConfigurationError(
            "TurnlogMiddleware needs a turn. Run the agent inside `with turn(store, conversation_id):`, "
            "from turnlog.integrations.langchain."
        )
    return None if isinstance(run, str) else run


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


def _plain(value: object) -> Any:
    """Any value as JSON. An artifact may be any object, and must not cost its tool's output."""
    if isinstance(value, dict):
        return {str(key): _plain(child) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(child) for child in value]
    if value is None or isinstance(value, str | int):
        return value
    return json.loads(to_json(value, fallback=repr, bytes_mode="base64", inf_nan_mode="strings"))
