"""The live feeds, as server-sent events."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio import to_thread
from fastapi import FastAPI, Request, Response
from starlette.types import Receive, Scope, Send

from turnlog.api.access import Access, header
from turnlog.api.openapi import SCHEMAS, route_options
from turnlog.api.problems import refusal
from turnlog.api.routes import path_ids
from turnlog.api.stopping import IS_FEED, Stopping
from turnlog.domain import jsonio
from turnlog.domain.commands import checked
from turnlog.domain.errors import TurnlogError, Unavailable
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations import feeds
from turnlog.services.operations.base import Operation

MEDIA_TYPE = "text/event-stream"
SHORTEST_PAUSE, LONGEST_PAUSE, KEEP_ALIVE = 0.02, 0.5, 15.0  # seconds
_HEADERS = {"cache-control": "no-store", "x-accel-buffering": "no"}  # the second is for nginx
_RESUME = {
    "name": "Last-Event-ID",
    "in": "header",
    "description": "The last id received. The feed goes on after it.",
    "schema": {"type": "string"},
}
_STREAM = {
    "description": "Events without a name hold a FeedEvent. One named `problem` holds a Problem, and is the last.",
    "content": {MEDIA_TYPE: {"schema": {"type": "string", "x-data": {"$ref": SCHEMAS + "FeedEvent"}}}},
}


@dataclass
class Feeds:
    """All of one process's feeds."""

    engine: Engine
    access: Access
    stopping: Stopping
    most: int
    open: int = 0
    # However many feeds there are, they leave the database's connections to the writers.
    readers: anyio.CapacityLimiter = field(default_factory=lambda: anyio.CapacityLimiter(2))

    def install(self, app: FastAPI) -> None:
        for operation in (feeds.follow_conversation, feeds.follow_tenant):
            options = route_options(operation, self.engine.limits, _RESUME)
            options["responses"] = {200: _STREAM} | options["responses"]
            app.add_api_route(operation.path, self._endpoint(operation), response_class=Response, **options)

    def _endpoint(self, operation: Operation[Any, Any]) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            caller = await self.access.admit(request.scope, operation)
            conversation_id, _ = path_ids(request)
            context = Context(caller, conversation_id or "", header(request.scope, b"last-event-id"))
            query = checked(operation.command, dict(request.query_params))
            feed = await to_thread.run_sync(operation.handler, self.engine, context, query, limiter=self.readers)
            if self.open >= self.most:
                raise Unavailable(f"This process already serves {self.most} feeds, which is TURNLOG_MAX_FEEDS.")
            return _Stream(self, operation, feed)

        return endpoint


class _Stream(Response):
    """Reads a page only when the last has been sent, so a slow reader holds two pages at most."""

    def __init__(self, all: Feeds, operation: Operation[Any, Any], feed: feeds.Feed) -> None:
        self.status_code, self.background, self.media_type = 200, None, MEDIA_TYPE
        self.init_headers(_HEADERS)
        self._all = all
        self._operation = operation
        self._feed = feed

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(body: bytes, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": body, "more_body": more})

        async def until_stopping() -> None:
            while not self._all.stopping.begun:
                await anyio.sleep(LONGEST_PAUSE)
            group.cancel_scope.cancel()

        async def until_disconnected() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            group.cancel_scope.cancel()

        last_words = b""
        scope[IS_FEED] = True
        self._all.open += 1
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            async with anyio.create_task_group() as group:
                group.start_soon(until_stopping)
                group.start_soon(until_disconnected)
                try:
                    await self._pump(scope, write)
                except TurnlogError as error:
                    last_words = b"event: problem\ndata: %b\n\n" % bytes(refusal(error).body)
                    group.cancel_scope.cancel()
            await write(last_words, more=False)
        finally:
            self._all.open -= 1

    async def _pump(self, scope: Scope, write: Callable[[bytes], Awaitable[None]]) -> None:
        # An id comes first, so that a reader who is cut off before any event can still resume.
        await write(b"id: %b\n\n" % self._feed.cursor.encode())
        pause, written = SHORTEST_PAUSE, time.monotonic()
        while True:
            await self._all.access.admit(scope, self._operation)  # a revoked key's feed ends
            page = await to_thread.run_sync(self._next_page, limiter=self._all.readers)
            if page or time.monotonic() > written + KEEP_ALIVE:
                await write(page or b":\n\n")
                pause, written = SHORTEST_PAUSE if page else pause, time.monotonic()
            else:
                await anyio.sleep(pause)
                pause = min(pause * 1.5, LONGEST_PAUSE)

    def _next_page(self) -> bytes:
        page = self._feed.next_page()
        return b"".join(b"id: %b\ndata: %b\n\n" % (id.encode(), jsonio.dumps(event).lstrip()) for id, event in page)
