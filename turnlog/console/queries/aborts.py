"""Aborting one call in two steps: a preview, and then no more than that preview showed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import Field, Json

from turnlog.console.queries import console_operation
from turnlog.console.queries.effects import RepairEffect, effect_of
from turnlog.console.queries.events import read_arguments, read_event
from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import repair_scopes, texts
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import AlreadyAborted, Conflict
from turnlog.domain.tool_calls import CallRecord, idempotency_key, require_unclosed
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import require_role
from turnlog.services.operations.tool_calls import admin_abort_call
from turnlog.storage.queries.lists import CallRow


class AbortOption(NamedTuple):
    text: str  # what the model is told
    effect: RepairEffect  # under a lease that has run out, any abort but a denial repairs the whole turn
    needs_override: bool


@dataclass(frozen=True)
class AbortPreview:
    call: CallRecord
    idempotency_key: str
    arguments: str | None
    options: dict[ev.Reason, AbortOption]


@console_operation("writer", c.Nothing, AbortPreview)
def preview_abort(engine: Engine, context: Context, command: c.Nothing) -> AbortPreview:
    """Say what aborting a call would do, for each reason that an operator may give."""

    def act(conversation: ConversationAggregate) -> AbortPreview:
        call = conversation.find_call(CallRef(context.target))
        require_unclosed(call)
        options = {
            reason: _try_out(conversation, call, reason)
            for reason in repair_scopes.operator_reasons(conversation.situation, call)
        }
        found = read_arguments(engine, context.caller.tenant, [CallRow(context.conversation_id, call)])
        return AbortPreview(
            call, idempotency_key(context.stream, call), found.get((context.conversation_id, call.key)), options
        )

    return engine.decide(context, act, dry_run=True)


class ConfirmAbort(c.Command):
    reason: ev.Reason
    note: Annotated[str, Field(max_length=4000)] = ""
    override: bool = False
    state: str  # the call's, in the preview
    seen: Json[dict[ev.Reason, list[str]]]  # what the preview said that each reason closes


@console_operation("writer", ConfirmAbort, CallRecord)
def confirm_abort(engine: Engine, context: Context, command: ConfirmAbort) -> CallRecord:
    """Abort a call, unless that would now do something that its preview did not show. A repeat changes nothing."""
    if command.override:
        require_role(context.caller, admin_abort_call)

    def act(conversation: ConversationAggregate) -> CallRecord:
        call = conversation.find_call(CallRef(context.target))
        if call.state == "aborted":
            _require_same_abort(engine, context, call, command)
            return call
        reasons = repair_scopes.operator_reasons(conversation.situation, call)
        abort = c.AbortCall(reason=command.reason, note=command.note or None)
        aborted = conversation.abort_call(call, abort, overrides=command.override)
        unseen = set(effect_of(conversation).names) - set(command.seen.get(command.reason, []))
        if call.state != command.state or command.reason not in reasons or unseen:
            raise Conflict("The conversation changed after this page was shown. Nothing was aborted. Check it again.")
        return aborted

    return engine.decide(context, act)


def _try_out(original: ConversationAggregate, call: CallRecord, reason: ev.Reason) -> AbortOption:
    trial = ConversationAggregate(
        original.id, original.head, original.rules, original.now, original.actor, original.nonce
    )
    trial.abort_call(trial.find_call(CallRef(call.key)), c.AbortCall(reason=reason), overrides=True)
    abort = next(event for event in trial.events if isinstance(event, ev.ToolCallAborted) and event.key == call.key)
    return AbortOption(abort.text, effect_of(trial), needs_override=abort.scope == "admin")


def _require_same_abort(engine: Engine, context: Context, call: CallRecord, command: ConfirmAbort) -> None:
    last = read_event(engine, context.stream, call.output_version)
    asked = texts.abort_text(command.reason, call.outcome or "unknown", command.note)
    abort = last if isinstance(last, ev.ToolCallAborted) else None  # else a late output or a settlement has followed
    if call.reason != command.reason or (abort and (abort.actor, abort.text) != (context.caller.actor, asked)):
        by = f" by {abort.actor}" if abort else ""
        raise AlreadyAborted(f"This form changed nothing: the call had been aborted as {call.reason}{by} before.")
