"""Repair: of one conversation under a scope, and of many in a sweep."""

from __future__ import annotations

from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.times import micros
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.presenters import report_calls
from turnlog.services.operations.reads import find_calls
from turnlog.services.repair.sweep import LISTED, Sweep, turns_ended
from turnlog.storage.queries.sweeps import SweepQueries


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
            aborted[:LISTED], left[:LISTED], len(aborted), len(left), turns_ended(conversation), 0, dry_run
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


def _left_open(engine: Engine, tenant: str, sweep: Sweep) -> tuple[list[r.Call], int]:
    total = SweepQueries(engine.database).count_open_calls(tenant)
    if sweep.dry_run and sweep.aborted_total > LISTED:
        return [], max(0, total - sweep.aborted_total)  # the capped list cannot tell the rest apart
    gone = {(call.conversation_id, call.key) for call in sweep.aborted}
    query = c.ListCalls.model_construct(state="open", limit=LISTED + len(gone))
    calls = find_calls(engine, tenant, query, with_arguments=False).calls
    left = [call for call in calls if (call.conversation_id, call.key) not in gone]
    return left, max(0, total - sweep.aborted_total) if sweep.dry_run else total
