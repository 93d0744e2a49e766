"""The operations on one call: its claim, its output, its abort, and settling it afterwards."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import Field, StrictBool

from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.repair_scopes import Holder
from turnlog.domain.tool_calls import require_unclosed
from turnlog.services.commit.pending_command import PendingCommand
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CALL, operation, planned_operation
from turnlog.services.operations.inputs import as_json
from turnlog.services.operations.presenters import (
    fields_with_arguments,
    show_started,
)
from turnlog.services.sub_agents import require_wanted


@operation("POST", CALL + "/start", "writer", c.StartCall, r.StartedCall)
def start_call(engine: Engine, context: Context, command: c.StartCall) -> r.StartedCall:
    """Claim a call. One claimant succeeds and may run it; for a waiting call, that is its approval."""

    def act(conversation: ConversationAggregate) -> r.StartedCall:
        if command.turn_id is not None:
            conversation.own_turn(command.turn_id)
        call = conversation.find_call(CallRef(context.target, command.turn_id))
        require_wanted(engine.log, conversation, call)
        return show_started(conversation, conversation.start_call(call, command))

    def on_replay(conversation: ConversationAggregate, first: r.StartedCall) -> None:
        # The first answer said "run it". That must not be said again once it has stopped being true.
        call = conversation.find_call(CallRef(first.key))
        require_unclosed(call)
        conversation.require_claim(call, Holder(command.turn_id, first.claim_id))

    return engine.decide(context, act, shares=True, on_replay=on_replay)


@operation("POST", CALL + "/release", "writer", c.ReleaseCall, r.Call)
def release_call(engine: Engine, context: Context, command: c.ReleaseCall) -> r.Call:
    """Give a claim back. The call then waits for a person or a client, and can be claimed again."""

    def act(conversation: ConversationAggregate) -> r.Call:
        call = conversation.find_call(CallRef(context.target, command.turn_id))
        released = conversation.release_call(call, Holder(command.turn_id, command.claim_id))
        return r.Call(**fields_with_arguments(conversation, released))

    return engine.decide(context, act, shares=True)


@planned_operation("PUT", CALL + "/output", "writer", c.RecordOutput, r.OutputResult)
def record_output(engine: Engine, context: Context, command: c.RecordOutput) -> PendingCommand[r.OutputResult]:
    """Give a call its one output. After an abort it is kept as late, and reaches the model as a notice."""
    output = as_json(engine, command.output)

    def act(conversation: ConversationAggregate) -> r.OutputResult:
        call = conversation.find_call(CallRef(context.target, command.turn_id, command.response_id), for_output=True)
        status = conversation.record_output(call, output, is_error=command.is_error)
        return r.OutputResult(status, call.key, conversation.version, conversation.closes_its_response(call))

    return PendingCommand(context, act, shares=True)


@operation("POST", CALL + "/abort", "writer", c.AbortCall, r.AbortedCall)
def abort_call(engine: Engine, context: Context, command: c.AbortCall) -> r.AbortedCall:
    """Abort one call. Under a live lease this needs that lease's turn_id, or an admin's key."""

    def act(conversation: ConversationAggregate) -> r.AbortedCall:
        call = conversation.find_call(CallRef(context.target, command.turn_id))
        call = conversation.abort_call(call, command, overrides=context.caller.overrides_leases)
        return r.AbortedCall(
            **fields_with_arguments(conversation, call), resumable=conversation.closes_its_response(call)
        )

    return engine.decide(context, act, shares=True)


@operation("POST", "/v1/admin/conversations/{conversation_id}/calls/{call}/abort", "admin", c.AbortCall, r.AbortedCall)
def admin_abort_call(engine: Engine, context: Context, command: c.AbortCall) -> r.AbortedCall:
    """Abort one call, even under another turn's live lease."""
    return abort_call.handler(engine, context._replace(caller=context.caller._replace(overrides_leases=True)), command)


class LeaveJob(c.Command):
    claim_id: c.Id = Field(description="What the claim gave.")
    resumable: StrictBool = Field(True, description="Another worker may claim the call. Else it is repaired at once.")


@operation("POST", CALL + "/leave", "writer", LeaveJob, r.Call)
def leave_job(engine: Engine, context: Context, command: LeaveJob) -> r.Call:
    """End a job's lease now, with no output, so that a retry need not wait for it to run out."""

    def act(conversation: ConversationAggregate) -> r.Call:
        call = conversation.find_call(CallRef(context.target))
        call = conversation.leave_job(call, command.claim_id, resumable=command.resumable)
        return r.Call(**fields_with_arguments(conversation, call))

    return engine.decide(context, act)


class SettleCall(c.Command):
    ran: StrictBool = Field(description="Whether the tool's side effect happened.")
    output: Any = Field(None, description="If it ran, what the model reads: text, the format's parts, or any JSON.")
    note: Annotated[str, Field(max_length=4000)] | None = Field(None, description="For the record. No model reads it.")
    correct: StrictBool = Field(False, description="This answer takes the place of an earlier, wrong one.")


@operation("POST", CALL + "/settle", "writer", SettleCall, r.Call)
def settle_call(engine: Engine, context: Context, command: SettleCall) -> r.Call:
    """Record whether an aborted call's tool had run. The abort stays, and the model gets a notice, in forks too."""
    output = as_json(engine, command.output)

    def act(conversation: ConversationAggregate) -> r.Call:
        call = conversation.find_call(CallRef(context.target))
        call = conversation.settle(call, ran=command.ran, output=output, note=command.note, correct=command.correct)
        return r.Call(**fields_with_arguments(conversation, call))

    return engine.run(PendingCommand(context, act, awaits_forks=True))
