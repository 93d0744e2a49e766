"""Settling: putting on record what became of a call whose tool may have run."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import Field, StrictBool

from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.conversation import ConversationAggregate
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CALL, operation
from turnlog.services.operations.inputs import as_json
from turnlog.services.operations.presenters import fields_with_arguments


class SettleCall(c.Command):
    ran: StrictBool = Field(description="Whether the tool's side effect happened.")
    output: Any = Field(None, description="What the model reads with that: text, the format's own parts, or any JSON.")
    note: Annotated[str, Field(max_length=4000)] | None = Field(None, description="For the record. No model reads it.")


@operation("POST", CALL + "/settle", "writer", SettleCall, r.Call)
def settle_call(engine: Engine, context: Context, command: SettleCall) -> r.Call:
    """Record whether an aborted call's tool had run. The abort stays, and the model gets a notice."""
    output = as_json(engine, command.output)

    def act(conversation: ConversationAggregate) -> r.Call:
        call = conversation.find_call(CallRef(context.target))
        call = conversation.settle(call, ran=command.ran, output=output, note=command.note)
        return r.Call(**fields_with_arguments(conversation, call))

    return engine.decide(context, act)
