"""The reaper: stale repair on a schedule. Correctness does not need it; it mends what nobody comes back to."""

from __future__ import annotations

import logging
import threading
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler

from turnlog.domain.commands import DAY
from turnlog.domain.errors import Unavailable
from turnlog.domain.results import Call
from turnlog.domain.times import micros
from turnlog.services.engine import Engine
from turnlog.services.repair import Sweep

logger = logging.getLogger("turnlog.reaper")

_ANSWERS_LAST = micros(DAY)
_EXPIRY_BATCH = 1000


class Reaper:
    def __init__(self, engine: Engine, *, dry_run: bool = False) -> None:
        self._engine = engine
        self._dry_run = dry_run
        self._stopping = threading.Event()
        self._scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})

    def start(self, every_seconds: float) -> None:
        """Sweep now, and then at this interval, on a thread of its own."""
        self._scheduler.add_job(self.tick, "interval", seconds=every_seconds, next_run_time=datetime.now(UTC))
        self._scheduler.start()

    def stop(self) -> None:
        """Finish the conversation in hand, and stop."""
        self._stopping.set()
        if self._scheduler.running:
            self._scheduler.shutdown()

    def tick(self) -> None:
        try:
            self.sweep()
        except Unavailable as error:
            logger.warning("The sweep stopped, and the next will try again: %s", error.detail)

    def sweep(self) -> Sweep:
        sweep = Sweep(
            self._engine, "reaper", patient=True, dry_run=self._dry_run, on_abort=self._log_abort,
            should_stop=self._stopping.is_set,
        )  # fmt: skip
        sweep.run()
        if not self._dry_run:
            self._expire_answers()
        logger.log(
            logging.INFO if sweep.aborted_total or sweep.turns_ended or sweep.failed else logging.DEBUG,
            "%s: %d call(s) aborted, %d turn(s) ended, %d conversation(s) failed",
            "Dry run" if self._dry_run else "Sweep", sweep.aborted_total, sweep.turns_ended, sweep.failed,
        )  # fmt: skip
        return sweep

    def _expire_answers(self) -> None:
        while not self._stopping.is_set():
            with self._engine.database.transaction() as tx:
                if tx.execute("expire_answers", {"age": _ANSWERS_LAST, "limit": _EXPIRY_BATCH}) < _EXPIRY_BATCH:
                    return

    def _log_abort(self, tenant: str, call: Call) -> None:
        logger.info(
            "%s call %s (%r) in conversation %r of tenant %s as %s, outcome %s",
            "Would abort" if self._dry_run else "Aborted",
            call.key, call.name, call.conversation_id, tenant, call.reason, call.outcome,
        )  # fmt: skip
