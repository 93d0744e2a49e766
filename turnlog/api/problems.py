"""Errors as RFC 9457 problem documents."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from turnlog.domain import jsonio
from turnlog.domain.errors import TurnlogError, Unauthorized, Unavailable
from turnlog.domain.results import Call

logger = logging.getLogger("turnlog.api")

MEDIA_TYPE = "application/problem+json"
_CONTENT = {"content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
_RETRY_AFTER = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}
REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "Refused. Nothing was written.", **_CONTENT},
    503: {
        "description": "The database is away, or the server is full or stopping.",
        "headers": _RETRY_AFTER,
        **_CONTENT,
    },
}


@dataclass(frozen=True)
class Problem:
    """`code` is stable. `calls` comes with calls_open, `keys` with ambiguous_call, `version` with version_conflict."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    calls: list[Call] | None = None
    keys: list[str] | None = None
    version: int | None = None


class UnsupportedMediaType(TurnlogError, code="unsupported_media_type", status=415):
    """A write is not `application/json`."""


class RequestTimeout(TurnlogError, code="request_timeout", status=408):
    """The body of a request stalled."""


def _title(status: int) -> str:
    # Python 3.13 renamed these two, and an answer should not depend on the version.
    return {413: "Content Too Large", 422: "Unprocessable Content"}.get(status) or HTTPStatus(status).phrase


def problem(status: int, code: str, detail: str, headers: dict[str, str] | None = None, **fields: Any) -> Response:
    body = {"type": "about:blank", "title": _title(status), "status": status, "code": code, "detail": detail}
    return Response(jsonio.dumps(body | fields), status, headers, MEDIA_TYPE)


def refusal(error: TurnlogError) -> Response:
    headers = {}
    if isinstance(error, Unavailable):
        headers["retry-after"] = "1"
    elif isinstance(error, Unauthorized):
        headers["www-authenticate"] = "Bearer"
    elif isinstance(error, RequestTimeout):
        headers["connection"] = "close"
    if error.status >= 500:
        logger.log(logging.WARNING if isinstance(error, Unavailable) else logging.ERROR, "%s", error.detail)
    return problem(error.status, error.code, error.detail, headers, **error.fields)


def unexpected() -> Response:
    return problem(500, TurnlogError.code, "The server met an error that it did not expect. Its log has the place.")


def install(app: FastAPI, other_methods: Callable[[str], set[str]]) -> None:
    """`other_methods` gives those that are served at a path before a request reaches `app`."""

    @app.exception_handler(TurnlogError)
    async def refused(request: Request, error: TurnlogError) -> Response:
        return refusal(error)

    @app.exception_handler(Exception)
    async def failed(request: Request, error: Exception) -> Response:
        return unexpected()  # the error is then raised again, and the guard logs it

    @app.exception_handler(HTTPException)
    async def not_routed(request: Request, error: HTTPException) -> Response:
        if error.status_code == HTTPStatus.NOT_FOUND and (allowed := other_methods(request.scope["path"])):
            error = HTTPException(HTTPStatus.METHOD_NOT_ALLOWED, headers={"Allow": ", ".join(sorted(allowed))})
        code = HTTPStatus(error.status_code).phrase.lower().replace(" ", "_")
        detail = f"{error.detail}. /docs lists the routes; percent-encode an id that holds a slash."
        return problem(error.status_code, code, detail, dict(error.headers or {}))
