"""The operator's console: pages rendered on the server, at `/`, with no script and nothing from another host.

Ids travel in the query and never in the path, where a browser would fold `..` away, encoded or not.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from starlette.concurrency import run_in_threadpool

from turnlog.console import call_pages, forms, pages, repair_pages, settle_pages, sign_in, templating
from turnlog.console.console_request import ConsoleRequest
from turnlog.domain.errors import TurnlogError, Unauthorized
from turnlog.services.api_keys import Keyring
from turnlog.services.engine import Engine
from turnlog.services.read_log import READ, Read

PageHandler = Callable[[ConsoleRequest], Response]

ROUTES: list[tuple[str, str, PageHandler]] = [
    ("GET", "/", pages.overview),
    ("GET", "/console", pages.overview),
    ("GET", "/console/", pages.overview),
    ("GET", "/console/calls", call_pages.calls),
    ("GET", "/console/unsettled", call_pages.unsettled),
    ("GET", "/console/settled", call_pages.settled),
    ("GET", "/console/export", settle_pages.export_form),
    ("POST", "/console/export", settle_pages.preview_export),
    ("GET", "/console/correct", settle_pages.correction_form),
    ("POST", "/console/settle", settle_pages.settle),
    ("GET", "/console/answers", pages.answers),
    ("GET", "/console/conversations", pages.conversations),
    ("GET", "/console/conversation", pages.conversation),
    ("GET", "/console/event", pages.event),
    ("GET", "/console/file", pages.file),
    ("GET", "/console/repair", repair_pages.preview_repair),
    ("POST", "/console/repair", repair_pages.confirm_repair),
    ("GET", "/console/repaired", repair_pages.show_repair),
    ("GET", "/console/abort", repair_pages.preview_abort),
    ("POST", "/console/abort", repair_pages.confirm_abort),
    ("GET", "/console/sign-in", sign_in.sign_in_form),
    ("POST", "/console/sign-in", sign_in.sign_in),
    ("POST", "/console/sign-out", sign_in.sign_out),
    ("GET", "/console/{page:path}", pages.missing),
]
_PUBLIC = {sign_in.sign_in_form, sign_in.sign_in, sign_in.sign_out}
_UNLOGGED = {sign_in.sign_in_form, sign_in.sign_out}


def install(app: FastAPI, engine: Engine, keyring: Keyring, reap_every: float = 15) -> None:
    """Add the console's routes to `app`. They stay out of its OpenAPI spec.

    `reap_every` is the time between sweeps, in seconds, by which the overview tells that the reaper is late.
    """
    endpoints = [
        (method, path, _endpoint(f"{method} {path}", view, engine, keyring, reap_every))
        for method, path, view in ROUTES
    ]
    for method, path, endpoint in [("GET", "/console/static/{name}", templating.static_file), *endpoints]:
        methods = ["GET", "HEAD"] if method == "GET" else [method]
        # The metrics learn a route's name only where it is FastAPI's own kind.
        app.add_api_route(path, endpoint, methods=methods, name="console", include_in_schema=False)


def _endpoint(
    route: str, view: PageHandler, engine: Engine, keyring: Keyring, reap_every: float
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        page_request = ConsoleRequest(request, engine, keyring, reap_every, read := Read(route))
        request.scope[READ] = None if view in _UNLOGGED else read
        try:
            sent = await forms.read_form(request, takes_a_file=view is settle_pages.preview_export)
            page_request.fields, page_request.files = sent.fields, sent.files
            read.conversation = page_request.fields.get("id") or page_request.fields.get("within")
            if request.method == "POST":
                sign_in.refuse_forgery(page_request)
            response = await run_in_threadpool(page_request.answer, view, is_public=view in _PUBLIC)
        except Unauthorized as error:
            read.status = error.status
            is_form = request.method == "POST"  # which a redirect would lose without a word
            response = page_request.error_page(error) if is_form else sign_in.to_sign_in(page_request)
        except TurnlogError as error:
            response = page_request.error_page(error)
        for name, value in templating.HEADERS.items():
            response.headers.setdefault(name, value)  # a file has a stricter policy of its own
        return response

    return endpoint
