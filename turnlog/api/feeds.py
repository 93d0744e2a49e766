"""The live feeds, as server-sent events."""

from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import anyio
from anyio import to_thread
from fastapi import Depends, FastAPI, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent

from turnlog.api.access import Access, header
from turnlog.api.openapi import SCHEMAS, route_options
from turnlog.api.problems import refusal
from turnlog.api.routes import begin_read, path_ids
from turnlog.api.stopping import IS_FEED, Stopping
from turnlog.domain import jsonio
from turnlog.domain.commands import checked
from turnlog.domain.errors import TurnlogError, Unavailable
from turnlog.domain.results import FeedEvent, LogEvent
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations import feeds, streams
from turnlog.services.operations.base import Operation
from turnlog.services.read_log import READ, Read
from turnlog.storage.polling import Pauses


class FeedRoute(NamedTuple):
    operation: Operation[Any, Any]
    item: type[Any] | None  # what its events hold. None is any JSON.
    longest_pause: float = 0.5  # seconds between looks, while nothing comes


FEEDS = [
    FeedRoute(feeds.follow_conversation, FeedEvent),
    FeedRoute(feeds.follow_tenant, LogEvent),
    FeedRoute(streams.follow_stream, None, longest_pause=0.1),
]
_MOST_REMEMBERED = 1000  # of the conversations that a feed has logged. After that, it logs each again
_RESUME = {
    "name": "Last-Event-ID",
    "in": "header",
    "description": "The last id received. The feed goes on after it.",
    "schema": {"type": "string"},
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
        for route in FEEDS:
            self._add(app, route)

    def _add(self, app: FastAPI, route: FeedRoute) -> None:
        operation = route.operation

        async def opened(request: Request) -> AsyncIterator[feeds.Feed]:
            """Runs before the response begins, so that a refusal has a status of its own."""
            begin_read(request.scope, operation, request.path_params.values())
            caller = await self.access.admit(request.scope, operation)
            conversation_id, _ = path_ids(request.path_params.values())
            context = Context(caller, conversation_id or "", header(request.scope, b"last-event-id"))
            query = checked(operation.command, dict(request.query_params))
            feed = await to_thread.run_sync(operation.handler, self.engine, context, query, limiter=self.readers)
            if self.open >= self.most:
                raise Unavailable(f"This process already serves {self.most} feeds, which is TURNLOG_MAX_FEEDS.")
            request.scope[IS_FEED] = True
            self.open += 1
            try:
                yield feed
            finally:
                self.open -= 1

        async def endpoint(request: Request, feed: Any = Depends(opened)) -> AsyncIterator[ServerSentEvent]:  # noqa: B008
            # An id comes first, so that a reader who is cut off before any event can still resume.
            yield ServerSentEvent(id=feed.cursor)
            pauses, pages = Pauses(longest=route.longest_pause), _LoggedPages(feed, request.scope[READ])
            try:
                while not self.stopping.begun:
                    if getattr(feed, "ended", False):
                        yield ServerSentEvent(event="end", raw_data="{}")  # a browser drops an event with no data
                        return
                    await self.access.admit(request.scope, operation)  # a revoked key's feed ends
                    # The next page is read only once this one has been taken, so a slow reader holds little.
                    if page := await to_thread.run_sync(pages.next, limiter=self.readers):
                        pauses.reset()
                        for event in page:
                            yield event
                    else:
                        await anyio.sleep(pauses.next())
            except TurnlogError as error:
                request.scope[READ].log(error.status)
                yield ServerSentEvent(event="problem", raw_data=bytes(refusal(error).body).decode())

        options = route_options(operation, self.engine.limits, _RESUME)
        options["responses"] = {200: _describe(route.item)} | options["responses"]
        app.add_api_route(operation.path, endpoint, response_class=EventSourceResponse, **options)


@dataclass
class _LoggedPages:
    """A feed's pages. It logs each conversation before the first of its events is sent."""

    feed: feeds.Feed
    read: Read
    logged: set[str] = field(default_factory=set)

    def next(self) -> list[ServerSentEvent]:
        page = self.feed.next_page()
        if new := {item.conversation_id for _, item in page if isinstance(item, LogEvent)} - self.logged:
            self.logged = new if len(self.logged) >= _MOST_REMEMBERED else self.logged | new
            self.read.show(sorted(new))
            self.read.log(200)
        return [ServerSentEvent(id=id, raw_data=jsonio.dumps(item).lstrip().decode()) for id, item in page]


def _describe(item: type[Any] | None) -> dict[str, Any]:
    held = f"a {item.__name__}" if item else "a chunk's JSON. One named `end` follows the turn's last chunk"
    schema = {"type": "string", "x-data": {"$ref": SCHEMAS + item.__name__} if item else {}}
    return {
        "description": f"Events without a name hold {held}. One named `problem` holds a Problem, and is the last.",
        "content": {EventSourceResponse.media_type: {"schema": schema}},
    }
