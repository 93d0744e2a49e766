"""What every request passes through: a keyless server's guard, a timeout, metrics and logs, the last catch."""

from __future__ import annotations

import ipaddress
import logging
from functools import lru_cache
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnlog.api.access import Access, header
from turnlog.api.bodies import without_stalls
from turnlog.api.logs import describe_failure
from turnlog.api.metrics import Metrics
from turnlog.api.problems import refusal, unexpected
from turnlog.domain.errors import Forbidden, TurnlogError, quoted
from turnlog.services.read_log import READ, Read

logger = logging.getLogger("turnlog.api")


@lru_cache(64)
def is_loopback(host: str, *, if_a_name: bool = False) -> bool:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return if_a_name or host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Guard:
    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics, body_timeout: float) -> None:
        self._app = app
        self._access = access
        self._metrics = metrics
        self._body_timeout = body_timeout

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, answered = perf_counter(), False

        async def send_counted(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                self._metrics.count_request(_operation(scope), message["status"], perf_counter() - began)
                if (read := scope.get(READ)) is not None:
                    read.log(message["status"])
            await send(message)

        try:
            if (foreign := _foreign(scope)) is not None and not await self._access.needs_keys():
                scope[READ] = Read(None) if scope["method"] == "GET" else None
                raise Forbidden(f"{foreign}, and this server has no keys. Use 127.0.0.1, or `turnlog keys create`.")
            # Routing sees the path still encoded, so that an id may hold a slash.
            scope["path"] = scope["raw_path"].decode("latin-1")
            return await self._app(scope, without_stalls(receive, self._body_timeout), send_counted)
        except TurnlogError as error:
            response = refusal(error)
        except Exception as error:
            # It stops here, because the server would log its message.
            logger.error("%s failed unexpectedly:\n%s", _operation(scope), describe_failure(error))
            response = unexpected()
        if not answered:
            await response(scope, receive, send_counted)


def _foreign(scope: Scope) -> str | None:
    """Say what marks a request as not local. Under a foreign `Host`, a web page could reach a loopback server."""
    host = header(scope, b"host")
    name, colon, port = host.rpartition(":")
    if not is_loopback(name if colon and port.isdigit() else host):
        return f"The Host header {quoted(host)} is not a loopback name"
    if scope.get("client") and not is_loopback(scope["client"][0], if_a_name=True):
        return "The request comes from another host"
    return None


def _operation(scope: Scope) -> str:
    return getattr(scope.get("route"), "name", None) or "other"
