"""Work that waits for somebody else's service. Each service has threads of its own, so a slow one delays no other."""

from __future__ import annotations

import logging
import threading
from collections import Counter
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor

from turnlog.domain.errors import TurnlogError

logger = logging.getLogger("turnlog.reaper")

WIDTH = 8  # threads in a pool
_MOST_WAITING = 10_000  # in a pool


class WorkerPools:
    def __init__(self) -> None:
        self._executors: dict[Hashable, ThreadPoolExecutor] = {}
        self._pending: set[tuple[Hashable, Hashable]] = set()
        self._sizes: Counter[Hashable] = Counter()
        self._changed = threading.Condition()

    def submit(self, pool: Hashable, name: Hashable, work: Callable[[], object]) -> bool:
        """Queue the work, unless some of that name is still in the pool. Returns False if the pool is full."""
        with self._changed:
            if (pool, name) in self._pending:
                return True
            if self._sizes[pool] >= _MOST_WAITING:
                return False
            if pool not in self._executors:
                self._executors[pool] = ThreadPoolExecutor(WIDTH, thread_name_prefix="turnlog-pool")
            self._executors[pool].submit(self._run, pool, name, work)
            self._pending.add((pool, name))
            self._sizes[pool] += 1
            return True

    def drain(self) -> None:
        """Wait for all the work, and let the threads go."""
        with self._changed:
            self._changed.wait_for(lambda: not self._pending)
            executors, self._executors = self._executors, {}
        for executor in executors.values():
            executor.shutdown()

    def _run(self, pool: Hashable, name: Hashable, work: Callable[[], object]) -> None:
        try:
            work()
        except TurnlogError as error:
            logger.warning("The work on %s stopped, and will be tried again: %s", pool, error.detail)
        except Exception:
            logger.exception("The work on %s failed, and will be tried again", pool)
        finally:
            with self._changed:
                self._pending.remove((pool, name))
                self._sizes[pool] -= 1
                self._changed.notify_all()
