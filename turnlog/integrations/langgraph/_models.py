"""Asking the model, for a graph's node and an agent's middleware alike."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar
from uuid import UUID

from langchain_core import messages as lc
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from turnlog.client.tracing import RequestSpan
from turnlog.domain.results import Usage
from turnlog.integrations._shared.rejections import MOST_REPAIRS
from turnlog.integrations._shared.turns import off_loop
from turnlog.integrations.langgraph._runs import GraphRun, Messages

R = TypeVar("R")
_listener: ContextVar[RequestListener | None] = ContextVar("turnlog.langgraph.listener", default=None)
register_configure_hook(_listener, inheritable=True)  # LangChain adds it to the callbacks of whatever runs meanwhile


def ask(run: GraphRun, messages: Messages, send: Callable[[Messages], R], *, whole: bool = False) -> tuple[Messages, R]:
    """Give the history as it was sent, and what `send` returned."""
    mended = run.before_model(messages, whole=whole)
    for _ in range(MOST_REPAIRS):
        try:
            with _listening(run):
                return mended, send(mended)
        except Exception as error:
            if (repaired := run.log.repair_rejection(error, mended)) is None:
                raise
            mended = repaired
    with _listening(run):
        return mended, send(mended)


async def aask(
    run: GraphRun, messages: Messages, send: Callable[[Messages], Awaitable[R]], *, whole: bool = False
) -> tuple[Messages, R]:
    mended = await off_loop(run.store, run.before_model, messages, whole=whole)
    for _ in range(MOST_REPAIRS):
        try:
            with _listening(run):
                return mended, await send(mended)
        except Exception as error:
            if (repaired := await off_loop(run.store, run.log.repair_rejection, error, mended)) is None:
                raise
            mended = repaired
    with _listening(run):
        return mended, await send(mended)


def write_ahead(run: GraphRun, response: lc.AIMessage, *, watched: bool) -> None:
    if not (response.tool_calls or response.invalid_tool_calls):
        run.check_turn_last()
    # Any call may be interrupted for a person, by a node or middleware that turnlog never hears from.
    run.log.write_ahead([response], [call["id"] for call in response.tool_calls if call["id"]], watched=watched)


class RequestListener(BaseCallbackHandler):
    """Hears the requests that one step makes, whichever model makes them."""

    run_inline = True
    raise_error = True  # so that a cancelled turn stops a stream, in sync code too

    def __init__(self, run: GraphRun) -> None:
        self._run = run
        self._spans: dict[UUID, RequestSpan] = {}

    def on_chat_model_start(
        self, serialized: Any, messages: Any, *, run_id: UUID, metadata: dict[str, Any] | None = None, **_: Any
    ) -> None:
        codec, about = self._run.log.codec, metadata or {}
        span = RequestSpan(self._run.conversation_id, about.get("ls_provider", "unknown"), about.get("ls_model_name"))
        span.sent(lambda: map(codec.plain, codec.items(messages[0])), codec.format)
        self._spans[run_id] = span
        self._run.log.streamed.clear()

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        self._run.log.streamed.append(token if chunk is None else chunk.text)
        self._run.log.require_running()

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        self._run.log.streamed.clear()
        if (span := self._spans.pop(run_id, None)) is None:
            return
        codec = self._run.log.codec
        for message in [getattr(generation, "message", None) for generation in response.generations[0][:1]]:
            if isinstance(message, lc.AIMessage):
                about = message.response_metadata
                span.answered(
                    usage=_usage(message.usage_metadata or {}),
                    finish_reason=about.get("finish_reason") or about.get("stop_reason"),
                    response_id=about.get("id"),
                    messages=map(codec.plain, codec.split(message)),
                    format=codec.format,
                )
        span.end()

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if (span := self._spans.pop(run_id, None)) is not None:
            span.end(error)

    def close(self, error: BaseException | None) -> None:
        while self._spans:
            self._spans.popitem()[1].end(error)


@contextmanager
def _listening(run: GraphRun) -> Iterator[None]:
    token = _listener.set(listener := RequestListener(run))
    try:
        yield
    except BaseException as error:
        listener.close(error)
        raise
    finally:
        _listener.reset(token)


def _usage(counts: Any) -> Usage:
    read, written = counts.get("input_token_details", {}), counts.get("output_token_details", {})
    return Usage(
        counts.get("input_tokens"),
        counts.get("output_tokens"),
        read.get("cache_read"),
        read.get("cache_creation"),
        written.get("reasoning"),
    )
