"""A job's worker leaves. Claiming a job is `start_call`, and its heartbeats are in `leases.py`."""

from __future__ import annotations

from pydantic import Field, StrictBool

from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.conversation import ConversationAggregate
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CALL, operation
from turnlog.services.operations.presenters import fields_with_arguments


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
