"""One route for each operation.

The body is read here and not by FastAPI, whose parser has no size limit and takes NaN.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote_to_bytes

from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect

import turnlog.services.doctor
import turnlog.services.store  # noqa: F401  (importing the Python face declares every operation)
from turnlog.api.problems import MEDIA_TYPE, UnsupportedMediaType
from turnlog.domain import jsonio
from turnlog.domain.commands import BeginTurn, checked
from turnlog.domain.errors import InvalidRequest, MalformedJson
from turnlog.domain.limits import Limits
from turnlog.services.async_store import wait_for_turn
from turnlog.services.engine import Engine
from turnlog.services.operation import DEFAULT_TENANT, OPERATIONS, Address, Caller, Operation
from turnlog.services.threads import Threads

_PATH_TEXTS = {
    "conversation_id": "Any printable text, percent-encoded.",
    "call": "The call's key, or its provider id.",
    "turn": "The turn's id.",
}
_PROBLEM = {"content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "Refused. Nothing was written.", **_PROBLEM},
    503: {"description": "The database is away. Retry after the time in Retry-After.", **_PROBLEM},
}


def install(app: FastAPI, engine: Engine) -> None:
    threads = Threads()
    for operation in OPERATIONS:
        app.add_api_route(
            operation.path,
            _endpoint(operation, engine, threads),
            methods=[operation.method],
            name=operation.name,
            operation_id=operation.name,
            description=inspect.getdoc(operation.handler),
            response_model=operation.body_type,
            responses=_REFUSALS,
            openapi_extra=_describe(operation, engine.limits),
        )


def _endpoint(
    operation: Operation[Any, Any], engine: Engine, threads: Threads
) -> Callable[[Request], Awaitable[Response]]:
    names = re.findall(r"\{(\w+)\}", operation.path)
    caller = Caller(DEFAULT_TENANT, "admin" if operation.role == "admin" else "api", "admin")

    async def endpoint(request: Request) -> Response:
        ids = [_text("path", unquote_to_bytes(request.path_params[name].encode("latin-1"))) for name in names]
        fields: object
        if operation.method == "GET":
            fields, key = dict(request.query_params), None
        else:
            fields, key = await read_json(request, engine.limits), request.headers.get("idempotency-key")
        conversation_id, target = [*ids, None, None][:2]
        address = Address(conversation_id, target, key and _text("Idempotency-Key", key.encode("latin-1")))
        command = checked(operation.command, fields)

        def run() -> bytes:
            return operation.encode(engine.run(caller, operation, address, command))

        if isinstance(command, BeginTurn):
            body = await wait_for_turn(lambda: threads.run(run), command.on_busy, command.wait_seconds)
        else:
            body = await threads.run(run)
        return Response(body, media_type="application/json")

    return endpoint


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


def _describe(operation: Operation[Any, Any], limits: Limits) -> dict[str, Any]:
    an_id = {"type": "string", "minLength": 1, "maxLength": limits.max_id_length}
    parameters = [
        {"name": name, "in": "path", "required": True, "description": _PATH_TEXTS[name], "schema": an_id}
        for name in re.findall(r"\{(\w+)\}", operation.path)
    ]
    schema = operation.command.model_json_schema()
    if operation.method == "GET":
        for name, field in schema["properties"].items():
            plain = field.pop("anyOf", [{}])[0] | {
                k: v for k, v in field.items() if v is not None
            }  # a query has no null
            parameters.append(
                {"name": name, "in": "query", "required": name in schema.get("required", ()), "schema": plain}
            )
        return {"parameters": parameters}
    text = "The same request under this key gets the first answer again, for at least 24 hours."
    parameters.append({"name": "Idempotency-Key", "in": "header", "description": text, "schema": an_id})
    if operation.method == "DELETE":
        return {"parameters": parameters}
    return {
        "parameters": parameters,
        "requestBody": {"required": True, "content": {"application/json": {"schema": schema}}},
    }
