"""The route that serves a message's files. Anyone may have written one, so a browser must never run it."""

from __future__ import annotations

import re
from urllib.parse import quote

from fastapi import FastAPI, Request, Response

from turnlog.api.access import Access
from turnlog.api.openapi import route_options
from turnlog.api.routes import begin_read, path_ids
from turnlog.api.workers import Workers
from turnlog.domain.commands import Nothing, checked
from turnlog.domain.limits import printable
from turnlog.formats.display.files import UNKNOWN_TYPE
from turnlog.projections.messages.results import FileContent
from turnlog.services.engine import Engine
from turnlog.services.operations.base import Address
from turnlog.services.operations.message_pages import read_file

_SHOWN = re.compile(r"image/(png|jpeg|gif|webp|avif)|(audio|video)/[a-z0-9.-]{1,40}")  # not SVG, which holds scripts
_SAVED = ("application/pdf", "text/plain", "text/csv", "text/markdown")
_LONGEST_NAME = 200
_BINARY = {"content": {"*/*": {"schema": {"type": "string", "format": "binary"}}}, "description": "The file."}


def install(app: FastAPI, engine: Engine, access: Access, workers: Workers) -> None:
    async def endpoint(request: Request) -> Response:
        begin_read(request.scope, read_file, request.path_params.values())
        caller = await access.admit(request.scope, read_file)
        address = Address(*path_ids(request.path_params.values()))
        query = checked(Nothing, dict(request.query_params))
        return file_response(await workers.run(lambda: read_file.run(engine, caller, address, query)))

    options = route_options(read_file, engine.limits)
    options["responses"] = options["responses"] | {200: _BINARY}
    app.add_api_route(read_file.path, endpoint, response_class=Response, **options)


def file_response(file: FileContent) -> Response:
    """Pictures, sound and video are shown in place. All else is a download, and keeps only a harmless type."""
    stated = file.media_type.lower()
    shown = _SHOWN.fullmatch(stated)
    name = quote(printable(file.name or "")[:_LONGEST_NAME], safe="")
    headers = {
        "content-type": stated if shown or stated in _SAVED else UNKNOWN_TYPE,
        "content-disposition": ("inline" if shown else "attachment") + (f"; filename*=UTF-8''{name}" if name else ""),
        "content-security-policy": "default-src 'none'; sandbox",
        "x-content-type-options": "nosniff",
        "cache-control": "no-store",  # a copy in a cache would outlive an erasure
    }
    return Response(file.data, headers=headers)
