"""The HTTP side of the routes: bounded bodies, refusals, and server-sent events."""

from __future__ import annotations

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from fastapi.sse import format_sse_event
from pydantic import BaseModel

from turnlog.api.bodies import parse_body, require_json, without_stalls
from turnlog.api.problems import problem
from turnlog.domain.commands import Model
from turnlog.domain.errors import TurnlogError, UnknownConversation
from turnlog.domain.limits import Limits
from turnlog.ui.watching import no_such_chat

logger = logging.getLogger("turnlog.ui")

Event = TypeVar("Event")
NOT_KEPT = {"cache-control": "no-store"}
KEEP_ALIVE_SECONDS = 15
_STALL_SECONDS = 30


class ChatRoute(APIRoute):
    """It answers turnlog's refusals itself, since a router cannot add a handler to its host."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                return await handle(request)
            except TurnlogError as error:
                told = _for_a_page(error)
                return problem(told.status, told.code, told.detail)

        return guarded


async def read_body(request: Request, model: type[Model]) -> Model:
    require_json(request.scope)
    body, limits = bytearray(), Limits()
    async for chunk in Request(request.scope, without_stalls(request.receive, _STALL_SECONDS)).stream():
        body += chunk
        limits.check_size(len(body))
    return await asyncio.to_thread(parse_body, body, model)


def event_stream(
    batches: AsyncIterator[Sequence[Event]], failed: Callable[[str], Event], *, last: str | None = None, **headers: str
) -> Response:
    """`batches` must yield now and then, if only nothing, so that a proxy sees the stream to be alive."""

    async def frames() -> AsyncIterator[bytes]:
        sent_at = time.monotonic()
        try:
            async for batch in batches:
                if batch or time.monotonic() - sent_at >= KEEP_ALIVE_SECONDS:
                    yield b"".join(map(_frame, batch)) or format_sse_event(comment="keep-alive")
                    sent_at = time.monotonic()
        except TurnlogError as error:
            yield _frame(failed(_for_a_page(error).detail))
        if last is not None:
            yield format_sse_event(data_str=last)

    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return StreamingResponse(
        frames(), headers=NOT_KEPT | {"x-accel-buffering": "no"} | named, media_type="text/event-stream"
    )


def _frame(event: object) -> bytes:
    data = event.model_dump(by_alias=True) if isinstance(event, BaseModel) else event
    # ASCII only, so that no reader can take a character for the end of a line.
    return format_sse_event(data_str=json.dumps(data, separators=(",", ":")))


def _for_a_page(error: TurnlogError) -> TurnlogError:
    """The server's own troubles go to its log."""
    if isinstance(error, UnknownConversation):
        return no_such_chat()
    if error.status < 500:
        return error
    logger.warning("A chat route failed: %s", error.detail)
    return type(error)("The chat cannot be reached just now. Please try again.")
