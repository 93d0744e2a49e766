"""One route for each operation.

The body is read here and not by FastAPI, whose parser has no size limit and takes NaN.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, cast
from urllib.parse import unquote_to_bytes

from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect
from starlette.routing import Route, request_response

import turnlog.client.store  # (importing the Python face declares every operation)
import turnlog.services.operations.doctor  # noqa: F401
from turnlog.api.access import Access
from turnlog.api.openapi import route_options
from turnlog.api.problems import UnsupportedMediaType
from turnlog.api.stopping import Stopping
from turnlog.client.async_store import wait_for_turn
from turnlog.client.threads import Threads
from turnlog.domain import jsonio
from turnlog.domain.commands import BeginTurn, checked
from turnlog.domain.errors import InvalidRequest, MalformedJson
from turnlog.domain.limits import Limits
from turnlog.services.engine import Engine
from turnlog.services.operations import writes
from turnlog.services.operations.base import OPERATIONS, Address, Operation


def install(app: FastAPI, engine: Engine, access: Access, threads: Threads, stopping: Stopping) -> None:
    # Routes are tried in order, so the writes, which are most requests, come first.
    urgent = Threads()  # heartbeats wait behind no other request
    for operation in sorted(OPERATIONS, key=lambda operation: operation.handler.__module__ != writes.__name__):
        endpoint = _endpoint(operation, engine, access, urgent if operation.urgent else threads, stopping)
        options = route_options(operation, engine.limits)
        app.add_api_route(operation.path, endpoint, response_model=operation.body_type, **options)
        # FastAPI describes the route. It has nothing to parse or inject, so its own handler would only cost time.
        cast("Route", app.routes[-1]).app = request_response(endpoint)


def _endpoint(
    operation: Operation[Any, Any], engine: Engine, access: Access, threads: Threads, stopping: Stopping
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        caller = await access.admit(request.scope, operation)  # before a stranger's body is read
        fields: object
        if operation.method == "GET":
            fields, key = dict(request.query_params), None
        else:
            fields, key = await read_json(request, engine.limits), request.headers.get("idempotency-key")
        address = Address(*path_ids(request), key and _text("Idempotency-Key", key.encode("latin-1")))
        command = checked(operation.command, fields)

        def run() -> bytes:
            return operation.encode(operation.run(engine, caller, address, command))

        async def try_turn() -> bytes:
            stopping.check()
            await access.admit(request.scope, operation)  # the key may be revoked during the wait
            if await request.is_disconnected():  # a lease that nobody hears of would hold everyone up
                raise InvalidRequest("The connection closed during the wait.")
            return await threads.run(run)

        if isinstance(command, BeginTurn) and command.on_busy == "wait":
            body = await wait_for_turn(try_turn, command.on_busy, command.wait_seconds)
        else:
            body = await threads.run(run)
        return Response(body, media_type="application/json")

    return endpoint


def path_ids(request: Request) -> tuple[str | None, str | None]:
    """Return the conversation's id and the call's or turn's, as far as the path has them."""
    ids = [_text("path", unquote_to_bytes(part.encode("latin-1"))) for part in request.path_params.values()]
    conversation_id, target, *_ = *ids, None, None
    return conversation_id, target


async def read_json(request: Request, limits: Limits) -> object:
    """Read a write's body. An empty one stands for `{}`."""
    # A web page can send a form or plain text to another origin unasked, but neither JSON nor a DELETE.
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type != "application/json" and request.method != "DELETE":
        raise UnsupportedMediaType("A write needs the header Content-Type: application/json.")
    limits.check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            limits.check_size(len(body))
    except ClientDisconnect:
        raise MalformedJson("The connection closed before the whole body had come.") from None
    fields = jsonio.parse(bytes(body)) if body.strip() else {}
    if not isinstance(fields, dict):
        raise InvalidRequest("The body must be a JSON object.")
    return fields


def _text(where: str, raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise InvalidRequest(f"The {where} is not UTF-8.") from None
