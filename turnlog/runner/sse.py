"""The sinks that write server-sent events."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, Literal

from fastapi.sse import format_sse_event

from turnlog.domain.errors import ConfigurationError, Conflict, InvalidRequest, NotFound, quoted
from turnlog.runner.callbacks import logger
from turnlog.runner.client_events import error_fields, tool_result_fields, tool_use_fields
from turnlog.runner.results import FinishReason, RunError, ToolActivity
from turnlog.runner.sinks import Sink
from turnlog.runner.stopping import cancel_and_wait

_DONE = format_sse_event(data_str="[DONE]")
_KEEP_ALIVE = format_sse_event(comment="keep-alive")
_unwatched: set[asyncio.Future[None]] = set()  # turns whose client has gone; the event loop holds a task only weakly

OnDisconnect = Literal["cancel", "continue"]


class SSESink(Sink):
    """Writes OpenAI-style chunks, `tool_use` and `tool_result` events, and then `[DONE]`."""

    def __init__(self, *, keep_alive_seconds: float = 5, on_disconnect: OnDisconnect = "cancel") -> None:
        if on_disconnect not in ("cancel", "continue"):
            raise ConfigurationError(f"on_disconnect is cancel or continue, not {quoted(on_disconnect)}.")
        self._on_disconnect = on_disconnect
        self._gone = asyncio.Event()  # the client has, so frames are dropped
        self._frames: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._keep_alive_seconds = keep_alive_seconds
        self._labels: dict[str, Any] = {"created": int(time.time())}

    async def stream(self, work: Callable[[SSESink], Awaitable[object]]) -> AsyncGenerator[bytes, None]:
        """Run `work` with this sink, and yield the frames. Closing or cancelling the iterator is a disconnect."""

        async def run() -> None:
            try:
                await work(self)
            except (Conflict, InvalidRequest, NotFound) as error:  # the client has been told
                logger.info("A streamed turn was refused: %s", error.detail)
            except Exception:
                logger.exception("A streamed turn failed")
            finally:
                self._frames.put_nowait(None)

        task = asyncio.ensure_future(run())
        try:
            while (frame := await self._next_frame()) is not None:
                yield frame
            yield _DONE  # once, however many turns `work` ran, and also if it ran none
        finally:
            self._gone.set()
            if self._on_disconnect == "cancel":
                await cancel_and_wait(task)
            else:
                _unwatched.add(task)
                task.add_done_callback(_unwatched.discard)

    def began(self, conversation_id: str, turn_id: str) -> None:
        self._labels |= {"id": turn_id, "conversation_id": conversation_id}
        self._chunk({"role": "assistant"})

    def text(self, delta: str) -> None:
        self._chunk({"content": delta})

    def reasoning(self, delta: str) -> None:
        self._chunk({"reasoning_content": delta})

    def tool_use(self, call: ToolActivity) -> None:
        self._event("tool_use", **tool_use_fields(call))

    def tool_result(self, call: ToolActivity) -> None:
        self._event("tool_result", **tool_result_fields(call))

    def error(self, error: RunError) -> None:
        if error.retrying:
            self._event("retry", code=error.code)
        else:
            if error.decision is not None or error.code == "provider_error":  # nothing is raised, so nothing else logs
                logger.warning("The streamed turn %s failed: %s: %s", self._labels.get("id"), error.code, error.detail)
            self._event("error", **error_fields(error))

    def round_limit(self, rounds: int) -> None:
        self._event("round_limit", rounds=rounds)

    def finish(self, reason: FinishReason) -> None:
        self._chunk({}, reason)

    def _chunk(self, delta: dict[str, str], finish_reason: str | None = None) -> None:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        self._write(None, {"object": "chat.completion.chunk", "choices": [choice]})

    def _event(self, event: str, **fields: Any) -> None:
        self._write(event, {"type": event, **fields, "choices": []})

    def _write(self, event: str | None, data: dict[str, Any]) -> None:
        if self._gone.is_set():
            return
        # ASCII only, so that no reader can take a character for the end of a line.
        text = json.dumps(self._labels | data, separators=(",", ":"))
        self._frames.put_nowait(format_sse_event(event=event, data_str=text))

    async def _next_frame(self) -> bytes | None:
        if not self._frames.empty():
            return self._frames.get_nowait()
        try:
            async with asyncio.timeout(self._keep_alive_seconds):
                return await self._frames.get()
        except TimeoutError:
            return _KEEP_ALIVE  # some servers learn that a client has gone only by writing to it


class ModelSSESink(SSESink):
    """One of several models on a `shared` stream. Its chunks carry `model_display`, and it sends no `[DONE]`."""

    def __init__(self, shared: SSESink, model_display: str) -> None:
        super().__init__()
        self._frames, self._gone = shared._frames, shared._gone
        self._labels["model_display"] = model_display
