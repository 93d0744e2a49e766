"""The sinks that write server-sent events."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

from fastapi.sse import format_sse_event

from turnlog.domain.errors import Conflict, InvalidRequest, NotFound
from turnlog.runner.cancellation import cancel_and_wait
from turnlog.runner.logs import logger
from turnlog.runner.results import FinishReason, RunError, ToolActivity
from turnlog.runner.sinks import Sink

_DONE = format_sse_event(data_str="[DONE]")
_KEEP_ALIVE = format_sse_event(comment="keep-alive")
# Only these errors are explained to the client. Others may quote a provider or a database, and go to the log.
_EXPLAINED = ("invalid_request", "invalid_message", "limit_exceeded", "too_large", "turn_in_progress")


class SSESink(Sink):
    """Writes OpenAI-style chunks, `tool_use` and `tool_result` events, and then `[DONE]`."""

    def __init__(self, *, keep_alive_seconds: float = 5) -> None:
        self._frames: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._keep_alive_seconds = keep_alive_seconds
        self._labels: dict[str, Any] = {"created": int(time.time())}

    async def stream(self, work: Callable[[SSESink], Awaitable[object]]) -> AsyncGenerator[bytes, None]:
        """Run `work` with this sink, and yield the frames. Closing or cancelling the iterator cancels the work."""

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
            await cancel_and_wait(task)

    def began(self, conversation_id: str, turn_id: str) -> None:
        self._labels |= {"id": turn_id, "conversation_id": conversation_id}
        self._chunk({"role": "assistant"})

    def text(self, delta: str) -> None:
        self._chunk({"content": delta})

    def reasoning(self, delta: str) -> None:
        self._chunk({"reasoning_content": delta})

    def tool_use(self, call: ToolActivity) -> None:
        self._call_event(
            "tool_use", call, arguments=call.arguments, on_client=call.on_client, needs_approval=call.needs_approval
        )

    def tool_result(self, call: ToolActivity) -> None:
        self._call_event("tool_result", call, output=call.output)

    def error(self, error: RunError) -> None:
        if error.retrying:
            self._event("retry", code=error.code)
        else:
            if error.decision is not None or error.code == "provider_error":  # nothing is raised, so nothing else logs
                logger.warning("The streamed turn %s failed: %s: %s", self._labels.get("id"), error.code, error.detail)
            message = error.detail if error.code in _EXPLAINED else f"The turn failed: {error.code}."
            self._event("error", error={"code": error.code, "message": message})

    def round_limit(self, rounds: int) -> None:
        self._event("round_limit", rounds=rounds)

    def finish(self, reason: FinishReason) -> None:
        self._chunk({}, reason)

    def _chunk(self, delta: dict[str, str], finish_reason: str | None = None) -> None:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        self._write(None, {"object": "chat.completion.chunk", "choices": [choice]})

    def _call_event(self, event: str, call: ToolActivity, **more: Any) -> None:
        self._event(event, key=call.key, call_id=call.call_id, name=call.name, status=call.status, **more)

    def _event(self, event: str, **fields: Any) -> None:
        self._write(event, {"type": event, **fields, "choices": []})

    def _write(self, event: str | None, data: dict[str, Any]) -> None:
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
        self._frames = shared._frames
        self._labels["model_display"] = model_display
