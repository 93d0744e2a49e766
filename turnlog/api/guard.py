"""What every request passes before it is routed."""

from __future__ import annotations

import ipaddress

from starlette.types import ASGIApp, Receive, Scope, Send

from turnlog.api.problems import refusal
from turnlog.domain.errors import Forbidden, quoted


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """Refuses a foreign `Host`, by which a web page could reach a loopback server under its own name."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            host = next((value for name, value in scope["headers"] if name == b"host"), b"").decode("latin-1")
            name, colon, port = host.rpartition(":")
            if not is_loopback(name if colon and port.isdigit() else host):
                error = Forbidden(f"The Host header {quoted(host)} is not a loopback name. Use 127.0.0.1 or localhost.")
                return await refusal(error)(scope, receive, send)
            # Routing sees the path still encoded, so that an id may hold a slash.
            scope["path"] = scope["raw_path"].decode("latin-1")
        return await self._app(scope, receive, send)
