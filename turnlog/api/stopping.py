"""Hearing of a shutdown as it begins."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from turnlog.domain.errors import Unavailable

IS_FEED = "turnlog.feed"  # a key of the request's scope
_FEED_SECONDS = 1.0


class Stopping:
    """A server tells its app only after every request has ended, and feeds and waiting turns do not end unasked."""

    def __init__(self) -> None:
        self.begun = False

    def check(self) -> None:
        if self.begun:
            raise Unavailable("The server is shutting down. Send the request again.")

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Listen in on the server's own signal handlers."""
        handlers: dict[int, Any] = {}

        def heard(number: int, frame: FrameType | None) -> None:
            self.begun = True
            handlers[number](number, frame)

        for number in (signal.SIGINT, signal.SIGTERM):
            if threading.current_thread() is threading.main_thread() and callable(signal.getsignal(number)):
                handlers[number] = signal.signal(number, heard)
        try:
            yield
        finally:
            for stop, handler in handlers.items():
                signal.signal(stop, handler)


class StoppableConnection(HttpToolsProtocol):
    """Hangs up on a feed's reader who does not take its end. ASGI has no way to, and a close would wait for them."""

    def shutdown(self) -> None:
        super().shutdown()
        if self.cycle is not None and IS_FEED in self.cycle.scope:
            self.loop.call_later(_FEED_SECONDS, self._hang_up)

    def _hang_up(self) -> None:
        if self in self.connections:
            self.transport.abort()
