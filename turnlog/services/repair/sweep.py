"""Stale repair of many conversations, for the reaper, the admin endpoint and the console."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from turnlog.domain import events as ev
from turnlog.domain import results as r
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import Unavailable, UnknownConversation, cause_of
from turnlog.services.context import Caller, Context
from turnlog.services.engine import Engine
from turnlog.services.operations.presenters import report_calls
from turnlog.services.repair.worker_pools import WorkerPools
from turnlog.storage.commit import lapsed_at
from turnlog.storage.queries.readiness import ReadinessQueries
from turnlog.storage.queries.sweeps import SweepQueries

logger = logging.getLogger("turnlog.repair")
LISTED = 1000
_MOST_PAUSES, _PAUSE_SECONDS = 16, 0.25  # in one pass; together they outlast the gap by which an outage is known


class _HasReconciler(Exception):
    """A repair would have to wait for the reconciler of the tool in `args`."""


class _TooEarly(Exception):
    """A lease has run out, and it is not yet known whether an outage was the cause."""


@dataclass
class Sweep:
    """One pass of stale repair. Each conversation is its own commit, so any number of sweeps may run at once.

    A conversation that must wait for a reconciler is put in that tool's pool, and the pass goes on without it.
    """

    engine: Engine
    actor: str
    older_than: int | None = None
    as_of: int | None = None  # close only what was already stale at this time, as a preview showed it
    patient: bool = False
    dry_run: bool = False
    on_abort: Callable[[str, r.Call], None] = lambda tenant, call: None
    on_failure: Callable[[], None] = lambda: None
    # Told of each conversation, on any thread: as the repair has left it, or why it was not repaired.
    on_progress: Callable[[str, ConversationAggregate | Exception], None] = lambda conversation_id, outcome: None
    should_stop: Callable[[], bool] = lambda: False
    pools: WorkerPools = field(default_factory=WorkerPools)
    waits: bool = True  # for the pools to finish; a reaper that keeps running does not

    aborted: list[r.Call] = field(default_factory=list)  # the first `LISTED`
    aborted_total: int = 0
    turns_ended: int = 0
    failed: int = 0
    _pauses: int = 0
    _counting: threading.Lock = field(default_factory=threading.Lock)

    def run(self, tenant: str | None = None) -> None:
        """Repair what is stale in one tenant, or in all. Only an outage stops it."""
        self.run_on(SweepQueries(self.engine.database).candidates(tenant, self._age, patient=self.patient))

    def run_on(self, conversations: Iterable[tuple[str, str]]) -> None:
        """Repair these conversations, each given by its tenant and its id."""
        try:
            for found in conversations:
                if self.should_stop():
                    return
                self._try(self.repair, *found)
        finally:
            if self.waits:
                self.pools.drain()

    def repair(self, tenant: str, conversation_id: str) -> None:
        try:
            self._commit(tenant, conversation_id, defers=not self.dry_run)
        except _HasReconciler as need:
            pool = ("stale calls", *self.engine.reconcilers.service_of(tenant, *need.args))
            work = partial(self._try, self._commit, tenant, conversation_id)
            while not self.pools.submit(pool, (tenant, conversation_id), work) and self.waits:
                self.pools.drain()

    @property
    def _age(self) -> int:
        return self.engine.rules.stale_after if self.older_than is None else self.older_than

    def _commit(self, tenant: str, conversation_id: str, *, defers: bool = False) -> None:
        def act(conversation: ConversationAggregate) -> ConversationAggregate:
            if self.as_of is not None:
                conversation.repair_as_of(self.as_of, self._age)
            elif self._is_too_early(conversation):
                raise _TooEarly
            else:
                conversation.repair_stale(older_than=self.older_than, patient=self.patient)
            for call in conversation.aborted if defers else ():
                if call.is_unsettled and self.engine.reconcilers.knows(tenant, call):
                    raise _HasReconciler(self.engine.reconcilers.name_for(tenant, call))
            return conversation

        conversation = self.engine.decide(
            Context(Caller(tenant, self.actor, "admin"), conversation_id), act, dry_run=self.dry_run
        )
        aborted = report_calls(conversation.id, conversation.aborted)
        with self._counting:
            self.aborted += aborted[: LISTED - len(self.aborted)]
            self.aborted_total += len(aborted)
            self.turns_ended += turns_ended(conversation)
        for call in aborted:
            self.on_abort(tenant, call)
        self.on_progress(conversation_id, conversation)

    def _try(self, repair: Callable[[str, str], None], tenant: str, conversation_id: str) -> None:
        try:
            if not self.should_stop():  # it may have waited in a pool
                repair(tenant, conversation_id)
        except _TooEarly:
            if self._pause():  # or else it is left for the next pass
                self._try(repair, tenant, conversation_id)
        except UnknownConversation as error:  # erased meanwhile
            self.on_progress(conversation_id, error)
        except Unavailable as error:
            # This raises if it is the database that is away or read-only, and not this conversation that is busy.
            ReadinessQueries(self.engine.database).check_writable()
            self._note_failure(tenant, conversation_id, error)
        except Exception as error:
            self._note_failure(tenant, conversation_id, error)

    def _is_too_early(self, conversation: ConversationAggregate) -> bool:
        end = lapsed_at(conversation.head, conversation.now)
        return self.patient and end is not None and not self.engine.outages.vouches_for(end)

    def _pause(self) -> bool:
        """Give the servers, or the holder's own store, a moment. Returns False once the pass has waited enough."""
        if self._pauses >= _MOST_PAUSES or self.should_stop():
            return False
        self._pauses += 1
        time.sleep(_PAUSE_SECONDS)
        self.engine.outages.account()
        return True

    def _note_failure(self, tenant: str, conversation_id: str, error: Exception) -> None:
        with self._counting:
            self.failed += 1
        self.on_failure()
        logger.error("Could not repair conversation %r of tenant %s: %s", conversation_id, tenant, cause_of(error))
        self.on_progress(conversation_id, error)


def turns_ended(conversation: ConversationAggregate) -> int:
    return sum(isinstance(event, ev.TurnEnded) for event in conversation.events)
