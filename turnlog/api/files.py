"""The route that serves a message's files."""

from __future__ import annotations

from fastapi import FastAPI, Request, Response

from turnlog.api.access import Access
from turnlog.api.openapi import route_options
from turnlog.api.routes import begin_read, path_ids
from turnlog.api.workers import Workers
from turnlog.domain.commands import Nothing, checked
from turnlog.services.engine import Engine
from turnlog.services.operations.base import Address
from turnlog.services.operations.message_pages import read_file
from turnlog.services.reads.file_headers import file_headers

_BINARY = {"content": {"*/*": {"schema": {"type": "string", "format": "binary"}}}, "description": "The file."}


def install(app: FastAPI, engine: Engine, access: Access, workers: Workers) -> None:
    async def endpoint(request: Request) -> Response:
        begin_read(request.scope, read_file, request.path_params.values())
        caller = await access.admit(request.scope, read_file)
        address = Address(*path_ids(request.path_params.values()))
        query = checked(Nothing, dict(request.query_params))
        file = await workers.run(lambda: read_file.run(engine, caller, address, query))
        return Response(file.data, headers=file_headers(file))

    options = route_options(read_file, engine.limits)
    options["responses"] = options["responses"] | {200: _BINARY}
    app.add_api_route(read_file.path, endpoint, response_class=Response, **options)
