"""Keeping a turn's lease alive."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable

from turnlog.domain.errors import TurnlogError, Unavailable

logger = logging.getLogger("turnlog")


class Heartbeat:
    """Beats on a thread of its own, so it goes on while a tool blocks the turn's thread or event loop."""

    def __init__(self, beat: Callable[[], object], lease_seconds: float) -> None:
        self._beat = beat
        self._interval = lease_seconds / 4
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name="turnlog-heartbeat", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        pause = self._interval
        while not self._stopped.wait(pause):
            try:
                self._beat()
                pause = self._interval
            except Unavailable as error:
                logger.warning("A heartbeat failed, and will be sent again: %s", error.detail)
                pause = min(self._interval, 1)
            except TurnlogError:
                return  # the turn is fenced, which its next write will tell its owner
