"""Stale repair in two steps: a preview, and then a run that closes only what was already stale in that preview."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field, Json

from turnlog.console import repair_progress
from turnlog.console.queries import console_operation, stale_as_of
from turnlog.console.queries.effects import RepairEffect, effect_of
from turnlog.console.repair_progress import Previewed, ProgressRecord, RepairProgress
from turnlog.domain import commands as c
from turnlog.domain import jsonio
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import CorruptLog, UnknownConversation
from turnlog.domain.times import SECOND, micros
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import require_role
from turnlog.services.operations.cursors import AFTER_ANY_ID
from turnlog.services.operations.repair import admin_repair
from turnlog.services.repair.sweep import Sweep
from turnlog.storage.event_log import fitting
from turnlog.storage.queries.console import BacklogSize, CallSlice, ConsoleQueries, StaleAsOf

MOST_LISTED = 20  # conversations whose calls a preview lists one by one
BATCH = 5000  # conversations that are read at once. The form names the first batch, so that a result can too.
_MOST_FORM_BYTES = 300_000  # of those names

RunId = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]


class PreviewRepair(c.Command):
    conversation_id: c.Id | None = None
    older_than_seconds: c.Age | None = None


@dataclass
class RepairPreview:
    at: int
    size: BacklogSize = field(default_factory=lambda: BacklogSize(0, 0, 0))
    tools: Counter[str] = field(default_factory=Counter)
    named: dict[str, int] = field(default_factory=dict)  # the number of stale calls and turns, by conversation
    effects: list[RepairEffect] = field(default_factory=list)  # on the first `MOST_LISTED`
    unreadable: dict[str, str] = field(default_factory=dict)  # the cause, by conversation


@console_operation("writer", PreviewRepair, RepairPreview)
def preview_repair(engine: Engine, context: Context, command: PreviewRepair) -> RepairPreview:
    """Say what stale repair would do to one conversation, or to the tenant's. Nothing is written."""
    as_of, queries = _permitted(engine, context, command), ConsoleQueries(engine.database)
    preview = RepairPreview(as_of.now)

    def try_out(conversation_id: str) -> None:
        def act(conversation: ConversationAggregate) -> RepairEffect:
            conversation.repair_as_of(as_of.now, as_of.age)
            return effect_of(conversation)

        effect = engine.decide(Context(context.caller, conversation_id), act, dry_run=True)
        preview.effects.append(effect)
        preview.named[conversation_id] = len(effect.names)

    if command.conversation_id is not None:
        try_out(command.conversation_id)
    else:
        stale = queries.backlog(as_of, "", BATCH)
        stale = stale[: fitting((len(jsonio.dumps(found.id)) for found in stale), _MOST_FORM_BYTES)]
        preview.named = {found.id: found.calls + found.turns for found in stale}
        for found in stale[:MOST_LISTED]:
            try:
                try_out(found.id)
            except UnknownConversation:
                del preview.named[found.id]
            except CorruptLog as error:
                preview.unreadable[found.id] = error.detail

    if len(preview.effects) < len(preview.named):
        totals = queries.open_calls(as_of, "overdue", CallSlice("", 0, 0))[1]
        preview.tools = Counter({total.tool: total.calls for total in totals if total.group == "overdue"})
        preview.size = queries.backlog_size(as_of)
    else:
        preview.tools = Counter(call.name for effect in preview.effects for call in effect.aborted)
        turns = sum(effect.ended_turn is not None for effect in preview.effects)
        preview.size = BacklogSize(len(preview.named), preview.tools.total(), turns)
    return preview


class ConfirmRepair(PreviewRepair):
    run: RunId  # the form's own, so that sending it twice starts one run
    seen_at: Annotated[int, Field(ge=0)]
    named: Json[dict[c.Id, c.Count]]
    conversations: c.Count
    calls: c.Count


@console_operation("writer", ConfirmRepair, str)
def confirm_repair(engine: Engine, context: Context, command: ConfirmRepair) -> str:
    """Start the run, unless this form has started it before, and return its id."""
    as_of = _permitted(engine, context, command)
    as_of = as_of._replace(now=min(as_of.now, command.seen_at))
    only = command.conversation_id
    named = command.named if only is None else {only: command.named.get(only, 0)}
    for conversation_id in named:
        engine.limits.check_id("conversation id", conversation_id)

    def backlog() -> Iterator[Previewed]:
        yield from (Previewed(*entry) for entry in named.items())
        if only is None and len(named) < command.conversations:
            after = max(named, default="")
            while batch := ConsoleQueries(engine.database).backlog(as_of, after, BATCH):
                yield from (Previewed(found.id, found.calls + found.turns) for found in batch)
                after = batch[-1].id

    progress = RepairProgress(
        actor=context.caller.actor,
        conversation_id=only,
        conversations=command.conversations,
        calls=command.calls,
        started_at=engine.database.now(),
    )
    record = ProgressRecord(engine, context.caller.tenant, command.run, progress)
    sweep = Sweep(engine, context.caller.actor, older_than=as_of.age, as_of=as_of.now, on_progress=record.note)
    record.start(sweep, backlog())
    return command.run


class ReadRun(c.Command):
    run: c.ShortText


@console_operation("reader", ReadRun, RepairProgress)
def read_run(engine: Engine, context: Context, query: ReadRun) -> RepairProgress:
    return repair_progress.read_progress(engine, context.caller.tenant, query.run)


class OfRun(c.Command):
    progress: RepairProgress


@console_operation("reader", OfRun, Counter)
def still_in_doubt(engine: Engine, context: Context, query: OfRun) -> Counter[str]:
    """Count, by tool, the calls that a repair left in doubt and that nobody has settled since.

    A run keeps no list of its calls, which may be any number, so they are told by when they were aborted. What someone
    else aborted meanwhile can only make a count fall later.
    """
    run, only = query.progress, query.progress.conversation_id
    span = (run.started_at - SECOND, run.updated_at + SECOND)  # a writer's clock is not quite the database's
    ids = (only or "", only or AFTER_ANY_ID)
    unsettled = ConsoleQueries(engine.database).unsettled_between(context.caller.tenant, ids, span)
    return unsettled & Counter({tool: counts["unknown"] for tool, counts in run.closed.items()})


def _permitted(engine: Engine, context: Context, command: PreviewRepair) -> StaleAsOf:
    """A writer repairs one conversation at the server's own age limit. More than that is the admin's repair."""
    if command.conversation_id is None or command.older_than_seconds is not None:
        require_role(context.caller, admin_repair)
    as_of = stale_as_of(engine, context)
    return as_of if command.older_than_seconds is None else as_of._replace(age=micros(command.older_than_seconds))
