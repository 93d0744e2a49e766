"""Repair: of one conversation under a scope, and of many in a sweep."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import results as r
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import TurnlogError, Unavailable, UnknownConversation
from turnlog.domain.times import micros
from turnlog.services.context import Caller, Context
from turnlog.services.engine import Engine
from turnlog.services.lanes import Lanes
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.presenters import report_calls
from turnlog.services.operations.reads import find_calls
from turnlog.services.outages import GAP
from turnlog.storage.queries.readiness import ReadinessQueries
from turnlog.storage.queries.sweeps import SweepQueries

logger = logging.getLogger("turnlog.repair")

LISTED = 1000


@operation("POST", CONVERSATION + "/repair", "writer", c.Repair, r.RepairResult)
def repair(engine: Engine, context: Context, command: c.Repair) -> r.RepairResult:
    """Abort hanging calls: the caller's own at any age, or anyone's that are stale."""

    def act(conversation: ConversationAggregate) -> r.RepairResult:
        if command.scope == "own_turn":
            conversation.repair_own_turn(command.turn_id, command.response_ids)
        else:
            conversation.repair_stale(caller=command.turn_id)
        return r.RepairResult(
            conversation.version,
            report_calls(conversation.id, conversation.aborted),
            report_calls(conversation.id, conversation.state.open_calls),
        )

    return engine.decide(context, act)


@operation("POST", "/v1/admin/repair", "admin", c.AdminRepair, r.SweepResult)
def admin_repair(engine: Engine, context: Context, command: c.AdminRepair) -> r.SweepResult:
    """Run stale repair on one conversation or on all of the tenant's. A live lease protects its calls at any age."""
    age = None if command.older_than_seconds is None else micros(command.older_than_seconds)
    tenant, name, dry_run = context.caller.tenant, command.conversation_id or "", command.dry_run

    def repair_one(conversation: ConversationAggregate) -> r.SweepResult:
        conversation.repair_stale(older_than=age)
        aborted, left = (
            report_calls(conversation.id, conversation.aborted),
            report_calls(conversation.id, conversation.state.open_calls),
        )
        return r.SweepResult(
            aborted[:LISTED], left[:LISTED], len(aborted), len(left), _turns_ended(conversation), 0, dry_run
        )

    def repair_all() -> r.SweepResult:
        sweep = Sweep(engine, context.caller.actor, older_than=age, dry_run=dry_run)
        sweep.run(tenant)
        left, total = _left_open(engine, tenant, sweep)
        return r.SweepResult(
            sweep.aborted, left[:LISTED], sweep.aborted_total, total, sweep.turns_ended, sweep.failed, dry_run
        )

    if name:  # its idempotency record then commits with the aborts, and is erased with the conversation
        return engine.decide(context._replace(conversation_id=name), repair_one, dry_run=dry_run)
    return engine.once(context, repair_all)


class _HasReconciler(Exception):
    """A repair would have to wait for the reconciler of the tool in `args`."""


@dataclass
class Sweep:
    """One pass of stale repair. Each conversation is its own commit, so any number of sweeps may run at once.

    A conversation that must wait for a reconciler is put in that tool's lane, and the pass goes on without it.
    """

    engine: Engine
    actor: str
    older_than: int | None = None
    patient: bool = False
    servers_seen_at: int | None = None  # given by a reaper that keeps running, and can afford to wait for them
    dry_run: bool = False
    on_abort: Callable[[str, r.Call], None] = lambda tenant, call: None
    on_failure: Callable[[], None] = lambda: None
    should_stop: Callable[[], bool] = lambda: False
    lanes: Lanes = field(default_factory=Lanes)
    waits: bool = True  # for the lanes to finish; a reaper that keeps running does not

    aborted: list[r.Call] = field(default_factory=list)  # the first `LISTED`
    aborted_total: int = 0
    turns_ended: int = 0
    failed: int = 0
    _counting: threading.Lock = field(default_factory=threading.Lock)

    def run(self, tenant: str | None = None) -> None:
        """Repair what is stale in one tenant, or in all. Only an outage stops it."""
        age = self.engine.rules.stale_after if self.older_than is None else self.older_than
        try:
            for found in SweepQueries(self.engine.database).candidates(tenant, age, patient=self.patient):
                if self.should_stop():
                    return
                self._try(self.repair, *found)
        finally:
            if self.waits:
                self.lanes.drain()

    def repair(self, tenant: str, conversation_id: str) -> None:
        try:
            self._commit(tenant, conversation_id, defers=not self.dry_run)
        except _HasReconciler as need:
            lane, work = ("stale calls", tenant, *need.args), partial(self._try, self._commit, tenant, conversation_id)
            while not self.lanes.submit(lane, conversation_id, work) and self.waits:
                self.lanes.drain()

    def _commit(self, tenant: str, conversation_id: str, *, defers: bool = False) -> None:
        def act(conversation: ConversationAggregate) -> ConversationAggregate:
            if not self._may_wait_for_servers(conversation):
                conversation.repair_stale(older_than=self.older_than, patient=self.patient)
            for call in conversation.aborted if defers else ():
                if call.is_unsettled and self.engine.reconcilers.knows(tenant, call.name):
                    raise _HasReconciler(call.name)
            return conversation

        conversation = self.engine.decide(
            Context(Caller(tenant, self.actor, "admin"), conversation_id), act, dry_run=self.dry_run
        )
        aborted = report_calls(conversation.id, conversation.aborted)
        with self._counting:
            self.aborted += aborted[: LISTED - len(self.aborted)]
            self.aborted_total += len(aborted)
            self.turns_ended += _turns_ended(conversation)
        for call in aborted:
            self.on_abort(tenant, call)

    def _try(self, repair: Callable[[str, str], None], tenant: str, conversation_id: str) -> None:
        try:
            if not self.should_stop():  # it may have waited in a lane
                repair(tenant, conversation_id)
        except UnknownConversation:
            pass  # erased meanwhile
        except Unavailable:
            # This raises if it is the database that is away or read-only, and not this conversation that is busy.
            ReadinessQueries(self.engine.database).check_writable()
            self._note_failure(tenant, conversation_id, "it stayed busy")
        except Exception as error:
            cause = error.detail if isinstance(error, TurnlogError) else type(error).__name__
            self._note_failure(tenant, conversation_id, cause)

    def _may_wait_for_servers(self, conversation: ConversationAggregate) -> bool:
        """Say whether a lease was last renewed while servers were up, and none has been seen since it ran out.

        Its holder may only have lost its server. The first server that comes back starts the lease afresh.
        """
        if (seen := self.servers_seen_at) is None or conversation.now - seen > conversation.rules.stale_after:
            return False
        leases = [
            (call.lease_until or 0, call.lease) for call in conversation.state.calls.values() if call.lease is not None
        ]
        leases += [(conversation.lease_until, conversation.state.turn.lease)] if conversation.state.turn else []
        return any(seen < until <= conversation.now and until - length <= seen + GAP for until, length in leases)

    def _note_failure(self, tenant: str, conversation_id: str, cause: str) -> None:
        with self._counting:
            self.failed += 1
        self.on_failure()
        logger.error("Could not repair conversation %r of tenant %s: %s", conversation_id, tenant, cause)


def _turns_ended(conversation: ConversationAggregate) -> int:
    return sum(isinstance(event, ev.TurnEnded) for event in conversation.events)


def _left_open(engine: Engine, tenant: str, sweep: Sweep) -> tuple[list[r.Call], int]:
    total = SweepQueries(engine.database).count_open_calls(tenant)
    if sweep.dry_run and sweep.aborted_total > LISTED:
        return [], max(0, total - sweep.aborted_total)  # the capped list cannot tell the rest apart
    gone = {(call.conversation_id, call.key) for call in sweep.aborted}
    query = c.ListCalls.model_construct(state="open", limit=LISTED + len(gone))
    calls = find_calls(engine, tenant, query, with_arguments=False).calls
    left = [call for call in calls if (call.conversation_id, call.key) not in gone]
    return left, max(0, total - sweep.aborted_total) if sweep.dry_run else total
