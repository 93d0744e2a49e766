"""Repairs and aborts in two steps: a preview, and then no more than that preview showed.

The second step is decided afresh inside its own commit, so what has changed in between is left alone.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import Field, Json

from turnlog.api.console.queries import console_operation
from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import Conflict, TurnlogError, Unavailable
from turnlog.domain.times import micros
from turnlog.domain.tool_calls import CallRecord, require_unclosed
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import require_role
from turnlog.services.operations.presenters import show_calls
from turnlog.services.operations.repair import Sweep, admin_repair
from turnlog.services.operations.writes import admin_abort_call

MOST_PREVIEWED = 100  # calls and turns; a conversation is never split


@dataclass(frozen=True)
class RepairEffect:
    """What one decision does to one conversation."""

    conversation_id: str
    version: int
    aborted: list[CallRecord]
    ended_turn: str | None
    left_open: list[CallRecord]
    resumable_until: int = 0  # up to when the reaper would have waited for the turn's worker

    @property
    def names(self) -> list[str]:
        """The keys of the calls and the id of the turn that it closes."""
        return [call.key for call in self.aborted] + ([self.ended_turn] if self.ended_turn else [])


def effect_of(d: ConversationAggregate) -> RepairEffect:
    ended = next((event.turn_id for event in d.events if isinstance(event, ev.TurnEnded)), None)
    return RepairEffect(d.id.partition("/")[2], d.version, d.aborted, ended, d.state.open_calls)


class PreviewRepair(c.Command):
    conversation_id: c.Id | None = None
    older_than_seconds: c.Age | None = None


@dataclass
class RepairReport:
    at: int
    effects: list[RepairEffect] = field(default_factory=list)
    failed: int = 0  # conversations
    capped: bool = False

    @property
    def seen(self) -> dict[str, list[str]]:
        return {effect.conversation_id: effect.names for effect in self.effects if effect.names}


@dataclass
class _Search(Sweep):
    """A sweep that finds its conversations as any other does, and hands each to `visit`."""

    visit: Callable[[str], None] = lambda conversation_id: None

    def repair(self, tenant: str, conversation_id: str) -> None:
        self.visit(conversation_id)


@console_operation("writer", PreviewRepair, RepairReport)
def preview_repair(engine: Engine, context: Context, command: PreviewRepair) -> RepairReport:
    """Say what stale repair would do to one conversation, or to the tenant's. Nothing is written."""
    age = _permitted_age(context, command)
    report, size = RepairReport(engine.database.now()), 0

    def act(d: ConversationAggregate) -> RepairEffect:
        resumable_until = d.lease_until + d.state.turn.resumable_for if d.state.turn else 0
        d.repair_stale(older_than=age)
        return replace(effect_of(d), resumable_until=resumable_until)

    def visit(conversation_id: str) -> None:
        nonlocal size
        effect = engine.decide(Context(context.caller, conversation_id), act, dry_run=True)
        if effect.names or command.conversation_id:
            report.effects.append(effect)
            size += len(effect.names)

    def is_full() -> bool:
        report.capped = size >= MOST_PREVIEWED
        return report.capped

    if command.conversation_id is None:
        search = _Search(engine, context.caller.actor, older_than=age, should_stop=is_full, visit=visit)
        search.run(context.caller.tenant)
        report.failed = search.failed
    else:
        visit(command.conversation_id)
    return report


class ConfirmRepair(PreviewRepair):
    seen: Json[dict[c.Id, list[str]]]
    seen_at: Annotated[int, Field(ge=0)]


@console_operation("writer", ConfirmRepair, RepairReport)
def confirm_repair(engine: Engine, context: Context, command: ConfirmRepair) -> RepairReport:
    """Close those of the previewed calls and turns that are still stale, and no others."""
    age = _permitted_age(context, command)
    for conversation_id in command.seen:
        engine.limits.check_id("conversation id", conversation_id)
    report = RepairReport(engine.database.now())

    def act(d: ConversationAggregate) -> RepairEffect:
        seen = set(command.seen[d.id.partition("/")[2]])
        # A call that was claimed after the preview is not the idle one that the operator saw.
        spare = {call.key for call in d.state.open_calls if call.key not in seen or call.since > command.seen_at}
        unseen_turn = d.state.turn.id if d.state.turn is not None and d.state.turn.id not in seen else None
        d.repair_stale(older_than=age, caller=unseen_turn, spare=spare)
        return effect_of(d)

    for conversation_id in command.seen:
        try:
            report.effects.append(engine.decide(Context(context.caller, conversation_id), act))
        except TurnlogError as error:
            if isinstance(error, Unavailable):
                engine.database.now()  # raises if it is the database that is away, and not this conversation
            report.failed += 1
    return report


def _permitted_age(context: Context, command: PreviewRepair) -> int | None:
    """A writer repairs one conversation at the server's own age limit. More than that is the admin's repair."""
    if command.conversation_id is None or command.older_than_seconds is not None:
        require_role(context.caller, admin_repair)
    return None if command.older_than_seconds is None else micros(command.older_than_seconds)


@dataclass(frozen=True)
class AbortPreview:
    call: CallRecord
    arguments: str
    leased: bool  # a live turn is working on it
    effect: RepairEffect
    texts: dict[ev.Reason, str]  # the reasons that an operator may give, and what the model is told for each


@console_operation("writer", c.Nothing, AbortPreview)
def preview_abort(engine: Engine, context: Context, command: c.Nothing) -> AbortPreview:
    """Say what aborting a call would do. Under a lease that has run out, it repairs the whole turn."""

    def act(d: ConversationAggregate) -> AbortPreview:
        call = d.find_call(CallRef(context.target))
        leased = d.situation.live_turn is not None and d.situation.live_turn.id == call.turn_id
        reasons: list[ev.Reason] = ["cancelled", "denied" if call.state == "waiting" else "hanging"]
        texts = {}
        for reason in reasons:
            trial = ConversationAggregate(d.id, d.head, d.rules, d.now, d.actor, d.nonce)
            _abort(trial, trial.find_call(CallRef(call.key)), reason, None, overrides=True)
            texts[reason] = [event.text for event in trial.events if isinstance(event, ev.ToolCallAborted)][-1]
        arguments = show_calls(engine.log, d.id, [call])[0].arguments or ""
        return AbortPreview(call, arguments, leased, _abort(d, call, "cancelled", None, overrides=True), texts)

    return engine.decide(context, act, dry_run=True)


class ConfirmAbort(c.Command):
    reason: ev.Reason
    note: Annotated[str, Field(max_length=4000)] = ""
    override: bool = False
    state: str  # the call's, in the preview
    seen: Json[list[str]]


@console_operation("writer", ConfirmAbort, RepairEffect)
def confirm_abort(engine: Engine, context: Context, command: ConfirmAbort) -> RepairEffect:
    """Abort a call, unless that would now do something that its preview did not show."""
    if command.override:
        require_role(context.caller, admin_abort_call)

    def act(d: ConversationAggregate) -> RepairEffect:
        call = d.find_call(CallRef(context.target))
        effect = _abort(d, call, command.reason, command.note or None, overrides=command.override)
        if call.state != command.state or not set(effect.names) <= set(command.seen):
            raise Conflict("The conversation changed after this page was shown. Nothing was aborted. Check it again.")
        return effect

    return engine.decide(context, act)


def _abort(
    d: ConversationAggregate, call: CallRecord, reason: ev.Reason, note: str | None, *, overrides: bool
) -> RepairEffect:
    require_unclosed(call)  # a person is told that it was aborted before, where a program is not
    d.abort_call(call, c.AbortCall(reason=reason, note=note), overrides=overrides)
    return effect_of(d)
