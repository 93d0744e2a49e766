"""One route for each operation.

They are plain ASGI, in front of FastAPI. It has nothing to parse or inject here, and its middleware and its search
through the routes would cost as much as the rest of a request's handling. `openapi.py` describes them.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_to_bytes

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.routing import compile_path
from starlette.types import ASGIApp, Receive, Scope, Send

import turnlog.client.store  # (importing the Python face declares every operation but these)
import turnlog.services.operations.children
import turnlog.services.operations.doctor
import turnlog.services.operations.verdicts  # noqa: F401
from turnlog.api.access import Access, decoded
from turnlog.api.bodies import Bodies
from turnlog.api.stopping import Stopping
from turnlog.api.workers import Workers
from turnlog.client.async_conversation import wait_for_turn
from turnlog.client.write_queue import WriteQueue
from turnlog.domain.commands import BeginTurn, Command, ListConversations, checked
from turnlog.domain.errors import InvalidRequest
from turnlog.domain.results import LogPage
from turnlog.services.engine import Engine
from turnlog.services.operations.base import OPERATIONS, Address, Operation, PlannedRequest
from turnlog.services.operations.drafts import ReadDraft, ResponseDraft
from turnlog.services.operations.streams import ChunkPage
from turnlog.services.read_log import READ, Read, conversations_in

_READING_POSTS = ("sync", "find_doubts")  # they can give content and leave no event


class Capacity(NamedTuple):
    """The threads and the memory that a class of requests shares."""

    workers: Workers
    bodies: Bodies
    queue: WriteQueue | None  # where the database gains from one


class OperationRoute:
    def __init__(
        self, operation: Operation[Any, Any], engine: Engine, access: Access, stopping: Stopping, capacity: Capacity
    ) -> None:
        self.name = operation.name
        self.operation = operation
        self._engine = engine
        self._access = access
        self._stopping = stopping
        self._workers, self._bodies, self._queue = capacity

    async def answer(self, scope: Scope, receive: Receive, ids: Sequence[str]) -> bytes:
        operation, workers = self.operation, self._workers
        is_read = operation.method == "GET" or operation.name in _READING_POSTS
        read = begin_read(scope, operation, ids) if is_read else None
        caller = await self._access.admit(scope, operation)  # before a stranger's body is read

        def run() -> bytes:
            result = operation.run(self._engine, caller, address, command)
            if read is not None:
                read.show(conversations_in(result))
                read.is_idle_poll = _is_idle_poll(command, result)
            return operation.encode(result)

        async def try_turn() -> bytes:
            self._stopping.check()
            await self._access.admit(scope, operation)  # the key may be revoked during the wait
            if await Request(scope, receive).is_disconnected():  # a lease that nobody hears of would hold everyone up
                raise InvalidRequest("The connection closed during the wait.")
            return await workers.write((caller.tenant, address.conversation_id), run)

        if operation.method == "GET":
            address = Address(*path_ids(ids))
            command = checked(operation.command, dict(QueryParams(scope["query_string"])))
            if read is not None and read.conversation is None:
                read.conversation = getattr(command, "conversation_id", None)
            return await workers.run(run)
        with ExitStack() as held:
            command, is_small = await self._bodies.read(scope, receive, operation.command, held)
            address = Address(*path_ids(ids), _idempotency_key(scope))
            if isinstance(command, BeginTurn) and command.on_busy == "wait":
                return await wait_for_turn(try_turn, command.on_busy, command.wait_seconds)
            if address.conversation_id is None:
                return await workers.run(run)
            conversation = caller.tenant, address.conversation_id
            if self._queue and operation.plan and is_small:  # a large one would hold up the rest of the queue
                request = PlannedRequest(operation, address, command)
                return operation.encode(await workers.write_queued(conversation, self._queue, caller, request))
            return await workers.write(conversation, run)


class Routes:
    """Serves the operations, and passes every other request on to `rest`."""

    def __init__(
        self, rest: ASGIApp, engine: Engine, access: Access, stopping: Stopping, usual: Capacity, urgent: Capacity
    ) -> None:
        self._rest = rest
        self._by_method: dict[str, list[tuple[re.Pattern[str], OperationRoute]]] = {}
        for operation in OPERATIONS:
            route = OperationRoute(operation, engine, access, stopping, urgent if operation.urgent else usual)
            self._by_method.setdefault(operation.method, []).append((compile_path(operation.path)[0], route))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            for pattern, route in self._by_method.get(scope["method"], ()):
                if found := pattern.match(scope["path"]):
                    scope["route"] = route
                    body = await route.answer(scope, receive, found.groups())
                    headers = [(b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")]
                    await send({"type": "http.response.start", "status": 200, "headers": headers})
                    return await send({"type": "http.response.body", "body": body})
        await self._rest(scope, receive, send)

    def methods_at(self, path: str) -> set[str]:
        return {method for method, routes in self._by_method.items() for pattern, _ in routes if pattern.match(path)}


def begin_read(scope: Scope, operation: Operation[Any, Any], encoded_ids: Iterable[str]) -> Read:
    """Have a request logged as a read, however it ends."""
    id = next((unquote(part.encode("latin-1")) for part in encoded_ids), None)
    route = f"{operation.method} {operation.path}"
    scope[READ] = read = Read(route, owner=id) if "{owner}" in route else Read(route, id)
    return read


def _is_idle_poll(command: Command, result: Any) -> bool:
    """Workers and followers ask several times a second, and mostly learn nothing."""
    match command, result:
        case (_, LogPage(events=[]) | ChunkPage(chunks=[])):
            return True
        case ReadDraft(after=str()), ResponseDraft(parts=[]):
            return True
        case ListConversations(needs_answer=True), _:
            return not result.conversations
    return False


def path_ids(encoded: Iterable[str]) -> tuple[str | None, str | None]:
    """Return the conversation's id and the call's or turn's, as far as the path has them."""
    ids = [decoded("path", unquote_to_bytes(part.encode("latin-1"))) for part in encoded]
    conversation_id, target, *_ = *ids, None, None
    return conversation_id, target


def _idempotency_key(scope: Scope) -> str | None:
    """An empty key is not taken for a missing one: the operation refuses it."""
    for name, value in scope["headers"]:
        if name == b"idempotency-key":
            return decoded("Idempotency-Key", value)
    return None
