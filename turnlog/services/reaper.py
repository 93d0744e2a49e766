"""The reaper: stale repair on a schedule. Correctness does not need it; it mends what nobody comes back to."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler

from turnlog.domain.errors import TurnlogError
from turnlog.domain.results import Call
from turnlog.services.engine import Engine
from turnlog.services.maintenance import retention
from turnlog.services.operations.repair import Sweep
from turnlog.storage.notifications import Notifications
from turnlog.storage.queries.sweeps import SweepQueries

logger = logging.getLogger("turnlog.reaper")


class Reaper:
    def __init__(self, engine: Engine, *, dry_run: bool = False) -> None:
        self._engine = engine
        self._dry_run = dry_run
        self._stopping = threading.Event()
        self._scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})

    def start(self, every_seconds: float, purge_older_than: float | None = None, purge_every: float = 3600) -> None:
        """Sweep now and then at intervals, and likewise purge if that is asked for, each on a thread of its own."""
        self._schedule("sweep", self.sweep, every_seconds)
        if purge_older_than is not None:
            self._schedule("purge", lambda: self.purge(purge_older_than), purge_every)
        self._scheduler.start()

    def stop(self) -> None:
        """Finish the conversation in hand, and stop."""
        self._stopping.set()
        if self._scheduler.running:
            self._scheduler.shutdown()

    def sweep(self) -> Sweep:
        sweep = Sweep(
            self._engine,
            "reaper",
            patient=True,
            dry_run=self._dry_run,
            on_abort=self._log_abort,
            should_stop=self._stopping.is_set,
            servers_seen_at=self._engine.outages.servers_seen_at() if self._scheduler.running else None,
        )
        sweep.run()
        if not self._dry_run:
            SweepQueries(self._engine.database).record(aborted=sweep.aborted_total, failed=sweep.failed)
            retention.expire_answers(self._engine, self._stopping.is_set)
            Notifications(self._engine.database).catch_up()  # keeps the outbox short where nobody follows the log
        counts = {"aborted": sweep.aborted_total, "turns_ended": sweep.turns_ended, "failed": sweep.failed}
        logger.log(
            logging.INFO if any(counts.values()) else logging.DEBUG,
            "%s: %d call(s) aborted, %d turn(s) ended, %d conversation(s) failed",
            "Dry run" if self._dry_run else "Sweep",
            *counts.values(),
            extra={"fields": counts},
        )
        return sweep

    def purge(self, older_than_seconds: float) -> int:
        erased = retention.purge(
            self._engine, older_than_seconds, dry_run=self._dry_run, should_stop=self._stopping.is_set
        )
        logger.log(
            logging.INFO if erased else logging.DEBUG,
            "%s %d conversation(s) that were idle for %d s",
            "Would purge" if self._dry_run else "Purged",
            erased,
            older_than_seconds,
            extra={"fields": {"erased": erased}},
        )
        return erased

    def _schedule(self, name: str, job: Callable[[], object], every_seconds: float) -> None:
        def tick() -> None:
            try:
                job()
            except TurnlogError as error:
                logger.warning("The %s stopped, and the next will try again: %s", name, error.detail)

        self._scheduler.add_job(tick, "interval", name=name, seconds=every_seconds, next_run_time=datetime.now(UTC))

    def _log_abort(self, tenant: str, call: Call) -> None:
        fields = {
            "call": call.key,
            "tool": call.name,
            "conversation_id": call.conversation_id,
            "tenant": tenant,
            "reason": call.reason,
            "outcome": call.outcome,
        }
        logger.info(
            "%s call %s (%r) in conversation %r of tenant %s as %s, outcome %s",
            "Would abort" if self._dry_run else "Aborted",
            *fields.values(),
            extra={"fields": fields},
        )
