"""The operator's console: pages rendered on the server, at `/`, with no script and nothing from another host.

Ids travel in the query and never in the path, where a browser would fold `..` away, encoded or not.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from starlette.concurrency import run_in_threadpool

from turnlog.api.console import pages
from turnlog.api.console import repair_pages as mending
from turnlog.api.console import sign_in as access
from turnlog.api.console import templating as rendering
from turnlog.api.console.visit import Visit, read_fields
from turnlog.api.keys import Keyring
from turnlog.domain.errors import TurnlogError, Unauthorized
from turnlog.services.engine import Engine

View = Callable[[Visit], Response]

ROUTES: list[tuple[str, str, View]] = [
    ("GET", "/", pages.overview),
    ("GET", "/console/calls", pages.calls),
    ("GET", "/console/conversations", pages.conversations),
    ("GET", "/console/conversation", pages.conversation),
    ("GET", "/console/event", pages.event),
    ("GET", "/console/repair", mending.preview_repair),
    ("POST", "/console/repair", mending.confirm_repair),
    ("GET", "/console/abort", mending.preview_abort),
    ("POST", "/console/abort", mending.confirm_abort),
    ("GET", "/console/sign-in", access.sign_in_form),
    ("POST", "/console/sign-in", access.sign_in),
    ("POST", "/console/sign-out", access.sign_out),
]


def install(app: FastAPI, engine: Engine, keyring: Keyring) -> None:
    """Add the console's routes to `app`. They stay out of its OpenAPI spec."""
    endpoints = [(method, path, _endpoint(view, engine, keyring)) for method, path, view in ROUTES]
    for method, path, endpoint in [*endpoints, ("GET", "/console/static/{name}", rendering.static_file)]:
        methods = ["GET", "HEAD"] if method == "GET" else [method]
        # The metrics learn a route's name only where it is FastAPI's own kind.
        app.add_api_route(path, endpoint, methods=methods, name="console", include_in_schema=False)


def _endpoint(view: View, engine: Engine, keyring: Keyring) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        visit = Visit(request, engine, keyring)
        try:
            visit.fields = await read_fields(request)
            if request.method == "POST":
                access.refuse_forgery(visit)
            response = await run_in_threadpool(view, visit)
        except Unauthorized:
            response = access.to_sign_in(visit)
        except TurnlogError as error:
            response = visit.error_page(error)
        response.headers.update(rendering.HEADERS)
        return response

    return endpoint
