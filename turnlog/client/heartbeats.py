"""Keeping a turn's lease alive."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable

from turnlog.domain.errors import NotFound, TurnEnded, TurnlogError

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
        failing = False
        while not self._stopped.wait(min(self._interval, 1) if failing else self._interval):
            try:
                self._beat()
                failing = False
            except (TurnEnded, NotFound):
                return  # the turn is fenced or erased, which its next write will tell its owner
            except Exception as error:
                # Any other fault may pass, and giving up would let a live turn be reaped.
                if not failing:
                    cause = error.detail if isinstance(error, TurnlogError) else type(error).__name__
                    logger.warning("A heartbeat failed, and will be sent again: %s", cause)
                failing = True
