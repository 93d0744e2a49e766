"""The reaper: stale repair on a schedule. Correctness does not need it; it mends what nobody comes back to.

It also asks reconcilers about unsettled calls, and delivers webhooks. Both run in pools, and hold up no sweep.
Each sweep erases the conversations that have expired, and completes the overwriting that a lifted hold had put off.
"""

from __future__ import annotations

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from itertools import takewhile

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from turnlog.domain.errors import CorruptLog, TurnlogError
from turnlog.domain.results import Call
from turnlog.services.engine import Engine
from turnlog.services.removal import retention
from turnlog.services.removal.holds import complete_deferred
from turnlog.services.repair.reconcilers.follow_up import FollowUp
from turnlog.services.repair.sweep import Sweep
from turnlog.services.repair.worker_pools import WorkerPools
from turnlog.services.search.indexer import drop_deleted_terms, keep_up
from turnlog.services.webhooks.courier import Courier
from turnlog.storage.notifications import Notifications
from turnlog.storage.queries.chunks import ChunkQueries
from turnlog.storage.queries.families import Member
from turnlog.storage.queries.retention import RetentionQueries
from turnlog.storage.queries.sweeps import SweepQueries

logger = logging.getLogger("turnlog.reaper")

DELIVER_EVERY_SECONDS = 1
_EXECUTOR = "turnlog"


class Reaper:
    def __init__(self, engine: Engine, *, tenant: str | None = None, dry_run: bool = False) -> None:
        self._engine = engine
        self._tenant = tenant  # or every tenant
        self._dry_run = dry_run
        self._stopping = threading.Event()
        self._scheduler = _quiet_scheduler()
        self._was_started = False
        self._must_scrub = False  # something was removed, and may still be in the database's files
        self._pools = WorkerPools()
        self._follow_up = FollowUp(engine, self._pools, self._stopping.is_set)
        self._courier = Courier(engine.database, self._pools, self._stopping.is_set)
        # Aborts and failures since the last sweep's record. A pool may outlast the sweep that filled it.
        self._unrecorded: Counter[str] = Counter()
        self._counting = threading.Lock()

    def start(self, every_seconds: float, purge_older_than: float | None = None, purge_every: float = 3600) -> None:
        """Sweep now and then at intervals, and likewise purge if that is asked for, each on a thread of its own."""
        self._was_started = self._engine.outages.reaps = True
        self._schedule("sweep", self.sweep, every_seconds)
        if not self._dry_run:
            self._schedule("delivery", self.deliver, min(every_seconds, DELIVER_EVERY_SECONDS))
        if purge_older_than is not None:
            self._schedule("purge", lambda: self.purge(purge_older_than), purge_every)
        self._scheduler.start()

    def stop(self) -> None:
        """Finish the conversations and the requests in hand, and stop."""
        self._stopping.set()
        if self._scheduler.running:
            self._scheduler.shutdown()
        self._pools.drain()

    def sweep(self) -> Sweep:
        """Sweep once. Outside a schedule, that includes waiting for reconcilers and for one round of deliveries."""
        scheduled = self._was_started  # the scheduler's own state changes while its last sweep is still to run
        sweep = Sweep(
            self._engine,
            "reaper",
            patient=True,
            dry_run=self._dry_run,
            on_abort=self._log_abort,
            on_failure=lambda: self._count("failed"),
            should_stop=self._stopping.is_set,
            pools=self._pools,
            waits=not scheduled,
        )
        sweep.run(self._tenant)
        self._remove_what_is_due()
        with self._counting:
            counted, self._unrecorded = self._unrecorded, Counter()
        if not self._dry_run:
            SweepQueries(self._engine.database).record(aborted=counted["aborted"], failed=counted["failed"])
            self._follow_up.start(self._tenant)
            ChunkQueries(self._engine.database).expire()
            retention.expire_answers(self._engine, self._stopping.is_set)
            Notifications(self._engine.database).catch_up()  # keeps the outbox short where nobody follows the log
            keep_up(self._engine.database)
            if not scheduled:
                self._pools.drain()
                self.deliver()
                self._pools.drain()
        counts = {"aborted": counted["aborted"], "turns_ended": sweep.turns_ended, "failed": counted["failed"]}
        logger.log(
            logging.INFO if any(counts.values()) else logging.DEBUG,
            "%s: %d call(s) aborted, %d turn(s) ended, %d conversation(s) failed",
            "Dry run" if self._dry_run else "Sweep",
            *counts.values(),
            extra={"fields": counts},
        )
        self._scrub()
        return sweep

    def deliver(self) -> None:
        self._courier.start(self._tenant)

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

    def _remove_what_is_due(self) -> None:
        engine, due = self._engine, RetentionQueries(self._engine.database)
        expired = due.expired(self._tenant, engine.database.now())
        if erased := self._each(expired, lambda one: retention.expire(engine, one, dry_run=self._dry_run)):
            verb = "Would erase" if self._dry_run else "Erased"
            logger.info("%s %d conversation(s) that had expired", verb, erased, extra={"fields": {"erased": erased}})
        if not self._dry_run:
            self._each(due.deferred(self._tenant), lambda one: complete_deferred(engine, one, "reaper"))

    def _scrub(self) -> None:
        """It comes last, since a long read by another program can make it fail."""
        if self._must_scrub:
            drop_deleted_terms(self._engine.database)
            self._engine.database.scrub()
            self._must_scrub = False

    def _each(self, streams: Iterable[str], remove: Callable[[Member], int]) -> int:
        """Add up what is removed. A damaged conversation holds up no other."""
        total = 0
        for stream in takewhile(lambda _: not self._stopping.is_set(), streams):
            try:
                if (state := self._engine.log.load(stream)[0].state).version:
                    total += remove(Member.of(stream, state))
                    self._must_scrub |= total > 0 and not self._dry_run
            except CorruptLog as error:
                self._count("failed")
                logger.warning("What is due to be removed of %r stays: %s", stream, error.detail)
        return total

    def _schedule(self, name: str, job: Callable[[], object], every_seconds: float) -> None:
        failing = False

        def tick() -> None:
            nonlocal failing
            try:
                job()
                failing = False
            except TurnlogError as error:
                level, failing = logging.DEBUG if failing else logging.WARNING, True
                logger.log(level, "The %s stopped, and the next will try again: %s", name, error.detail)

        self._scheduler.add_job(
            tick, "interval", name=name, seconds=every_seconds, next_run_time=datetime.now(UTC), executor=_EXECUTOR
        )

    def _count(self, what: str) -> None:
        with self._counting:
            self._unrecorded[what] += 1

    def _log_abort(self, tenant: str, call: Call) -> None:
        self._count("aborted")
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


def _quiet_scheduler() -> BackgroundScheduler:
    """APScheduler logs every run, and warns when one outlasts its interval. A host's log needs only its errors."""
    own_logger = logging.getLogger(f"apscheduler.executors.{_EXECUTOR}")  # the name that it gives our executor's
    own_logger.setLevel(logging.ERROR)
    return BackgroundScheduler(
        timezone=UTC,
        job_defaults={"misfire_grace_time": None},
        executors={_EXECUTOR: ThreadPoolExecutor()},
        logger=own_logger,
    )
