"""Dropping from this process's memory what another process has erased."""

from __future__ import annotations

import threading
import weakref
from contextlib import suppress
from typing import TYPE_CHECKING

from turnlog.domain.errors import ConfigurationError, Unavailable
from turnlog.domain.times import SECOND
from turnlog.storage.recorder import stream_id

if TYPE_CHECKING:
    from turnlog.services.engine import Engine

EVERY_SECONDS = 2.0
# A receipt is dated before it commits, and a read that was under way may fill the cache again after it.
_OVERLAP = 20 * SECOND


class ErasureWatch:
    """Reads the receipts on a thread of its own, so that an idle process forgets too.

    No answer depends on it: a cached copy is checked against the log at every use.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = weakref.ref(engine)  # a store that nobody closed must still be collected
        self._since = engine.database.now()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="turnlog-erasures", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        with suppress(ConfigurationError):  # the store was closed
            while not self._stopping.wait(EVERY_SECONDS) and self._look():
                pass

    def _look(self) -> bool:
        if (engine := self._engine()) is None:
            return False
        with suppress(Unavailable):
            now = engine.database.now()
            for erased in engine.database.query("select_erased_since", {"since": min(self._since, now) - _OVERLAP}):
                engine.forget(stream_id(*erased))
            self._since = now
        return True
