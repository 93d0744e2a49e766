"""Saving renderings on a thread of their own, so that no read waits for a write or fails with one."""

from __future__ import annotations

import logging
import math
import os
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from turnlog.storage.database import Database, Write

logger = logging.getLogger("turnlog")

_MOST_WAITING = 16
_PAUSE_SECONDS = 60.0  # after a failure, as on a database that is read-only

# A fork waits for these. A child would inherit SQLite's note that the file is locked, and could never write to it.
_under_way: set[Future[None]] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: wait(_under_way.copy(), _PAUSE_SECONDS), after_in_child=_under_way.clear)


class Saver:
    """A save that is dropped only makes a later first read slower."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._thread = ThreadPoolExecutor(1, "turnlog-saver")  # it starts with the first save
        self._room = threading.Semaphore(_MOST_WAITING)
        self._paused_until = -math.inf

    def save(self, write: Write) -> None:
        if self._room.acquire(blocking=False):
            with suppress(RuntimeError):  # it is closed, or the interpreter is about to exit
                _under_way.add(saving := self._thread.submit(self._write, write))
                saving.add_done_callback(_under_way.discard)

    def close(self) -> None:
        """Finish the saves that wait, and take no more."""
        self._thread.shutdown()

    def _write(self, write: Write) -> None:
        try:
            if time.monotonic() > self._paused_until:
                self._database.write(write)
        except Exception as error:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            logger.warning("A rendering was not saved, so first reads may be slower: %s", error)
        finally:
            self._room.release()
