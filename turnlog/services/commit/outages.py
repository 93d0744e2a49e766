"""Time during which nobody could heartbeat does not count against a lease.

When an outage ends, each lease that was running when it began starts afresh. Three things are evidence of one:

- The database has started anew.
- This process has itself gone unanswered by the database, or has been refused again and again.
- This process is a server, and no server has written its pulse for a while.

That a process is new is no evidence, so `reap --once` and a short-lived embedded store repair at once.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from turnlog.domain.commands import DAY
from turnlog.domain.errors import Unavailable
from turnlog.domain.times import SECOND
from turnlog.storage.database import Database
from turnlog.storage.queries.leases import LeaseQueries

logger = logging.getLogger("turnlog")

PULSE = SECOND
GAP = 5 * SECOND // 2  # a longer silence is an outage
_LONGEST_LEASE = DAY * SECOND


class Outages:
    def __init__(self, database: Database) -> None:
        self.serves = False  # this process is a server, and so writes the pulse
        # An injected clock jumps, and a jump would look like an outage.
        self.enabled = database.clock is None
        self._database = database
        self._accounted_at = 0
        self._known_start = 0
        self._silent_since: int | None = None  # when the oldest request that is still unanswered was sent
        self._failures = (0, 0)  # when the newest run of failures began, and when it last went on
        self._missed_since: int | None = None  # when an outage began that has not been made up for

    @contextmanager
    def witness(self) -> Iterator[None]:
        """Note it as an outage if the database's work inside the block fails, or takes too long."""
        sent_at = self._database.estimate_now()
        self._silent_since = began = min(sent_at, self._silent_since or sent_at)
        try:
            yield
        except Unavailable:
            self._note_failure(sent_at)
            raise
        self._silent_since = None
        self._note_wait(began)

    def account(self, lapsed_at: int | None = None) -> bool:
        """Make up for any outage that has ended. Returns whether leases may have moved.

        With `lapsed_at`, the end of a lease that is to be judged, it does nothing if it has run since then, and
        no outage has been noted.
        """
        is_settled = lapsed_at is not None and lapsed_at <= self._accounted_at and self._missed_since is None
        if not self.enabled or is_settled:
            return False
        leases = LeaseQueries(self._database.reserved())
        with self.witness():
            now, servers_seen_at, started_at, is_read_only = leases.pulse_when_writable()
        if is_read_only:
            self._note_failure(self._database.estimate_now())
            if lapsed_at is None and not self.serves:
                return False  # this store may be meant to read from a standby, and a write would cost its connections
        restarted = started_at != self._known_start and now - started_at < _LONGEST_LEASE
        if restarted:
            leases.extend(0, started_at)
        starts = [] if self._missed_since is None else [self._missed_since - PULSE]
        if self.serves and servers_seen_at is not None and now - servers_seen_at > GAP:
            starts.append(servers_seen_at)
        if starts:
            leases.extend(min(starts), now)
            logger.info(
                "After an outage of %d s, the leases that were running start afresh", (now - min(starts)) / SECOND
            )
        self._accounted_at, self._known_start, self._missed_since = now, started_at, None
        if self.serves and (servers_seen_at is None or now - servers_seen_at > PULSE // 2):
            with self.witness():
                leases.write_pulse(now)  # with a later time, a pulse that had to wait would hide the gap
        return restarted or bool(starts)

    def require_pulse(self) -> None:
        """If the servers' pulse is overdue, write it or raise. Only a write shows that commits fail or hang."""
        if (seen := self.servers_seen_at()) is not None and self._database.estimate_now() - seen > GAP:
            self.account()

    def servers_seen_at(self) -> int | None:
        """When a server was last known to be up, if one ever was."""
        return LeaseQueries(self._database).pulse().servers_seen_at if self.enabled else None

    def _note_failure(self, sent_at: int) -> None:
        """Failures that follow each other closely are one wait, even if reads were answered between them."""
        first, last = self._failures
        first = min(first, sent_at) if sent_at - last <= GAP else sent_at
        self._failures = first, self._database.estimate_now()
        self._note_wait(first)

    def _note_wait(self, began: int) -> None:
        if self.enabled and self._database.estimate_now() - began > GAP:
            self._missed_since = min(began, self._missed_since or began)
