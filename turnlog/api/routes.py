"""One route for each operation."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, cast
from urllib.parse import unquote_to_bytes

from fastapi import FastAPI, Request, Response
from starlette.routing import Route, request_response

import turnlog.client.store  # (importing the Python face declares every operation)
import turnlog.services.operations.doctor
import turnlog.services.operations.verdicts  # noqa: F401
from turnlog.api.access import Access
from turnlog.api.bodies import Bodies
from turnlog.api.stopping import Stopping
from turnlog.api.workers import Workers
from turnlog.client.async_store import wait_for_turn
from turnlog.domain.commands import BeginTurn, Command, checked
from turnlog.domain.errors import InvalidRequest
from turnlog.services.context import Caller
from turnlog.services.engine import Engine
from turnlog.services.operations import appends, tool_calls, turns
from turnlog.services.operations.base import OPERATIONS, Address, Operation


class Capacity(NamedTuple):
    """The threads and the memory that a class of requests shares."""

    workers: Workers
    bodies: Bodies


def install(
    app: FastAPI, engine: Engine, access: Access, stopping: Stopping, usual: Capacity, urgent: Capacity
) -> None:
    # Routes are tried in order, so the writes, which are most requests, come first.
    busiest = {module.__name__ for module in (appends, tool_calls, turns)}
    for operation in sorted(OPERATIONS, key=lambda operation: operation.handler.__module__ not in busiest):
        endpoint = _endpoint(operation, engine, access, urgent if operation.urgent else usual, stopping)
        app.add_api_route(
            operation.path, endpoint, methods=[operation.method], name=operation.name, include_in_schema=False
        )
        # `openapi.py` describes the route. FastAPI has nothing to parse or inject, so its handler would only cost time.
        cast("Route", app.routes[-1]).app = request_response(endpoint)


def _endpoint(
    operation: Operation[Any, Any], engine: Engine, access: Access, capacity: Capacity, stopping: Stopping
) -> Callable[[Request], Awaitable[Response]]:
    workers, bodies = capacity

    async def endpoint(request: Request) -> Response:
        caller = await access.admit(request.scope, operation)  # before a stranger's body is read
        if operation.method == "GET":
            address, query = Address(*path_ids(request)), checked(operation.command, dict(request.query_params))
            return _json(await workers.run(lambda: operation.encode(operation.run(engine, caller, address, query))))
        async with bodies.read(request, operation.command) as command:
            return _json(await write(request, caller, command))

    async def write(request: Request, caller: Caller, command: Command) -> bytes:
        key = request.headers.get("idempotency-key")
        address = Address(*path_ids(request), key and _text("Idempotency-Key", key.encode("latin-1")))

        def run() -> bytes:
            return operation.encode(operation.run(engine, caller, address, command))

        async def try_turn() -> bytes:
            stopping.check()
            await access.admit(request.scope, operation)  # the key may be revoked during the wait
            if await request.is_disconnected():  # a lease that nobody hears of would hold everyone up
                raise InvalidRequest("The connection closed during the wait.")
            return await workers.write((caller.tenant, address.conversation_id), run)

        if isinstance(command, BeginTurn) and command.on_busy == "wait":
            return await wait_for_turn(try_turn, command.on_busy, command.wait_seconds)
        if address.conversation_id is None:
            return await workers.run(run)
        return await workers.write((caller.tenant, address.conversation_id), run)

    return endpoint


def path_ids(request: Request) -> tuple[str | None, str | None]:
    """Return the conversation's id and the call's or turn's, as far as the path has them."""
    ids = [_text("path", unquote_to_bytes(part.encode("latin-1"))) for part in request.path_params.values()]
    conversation_id, target, *_ = *ids, None, None
    return conversation_id, target


def _json(body: bytes) -> Response:
    return Response(body, media_type="application/json")


def _text(where: str, raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise InvalidRequest(f"The {where} is not UTF-8.") from None
