"""Giving a call a sub-agent."""

from __future__ import annotations

from pydantic import Field

from turnlog.domain import answering
from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.conversation import ConversationAggregate
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CALL, operation
from turnlog.services.operations.details import find_parent, refuse_a_cycle
from turnlog.services.operations.presenters import show_state


class CallChild(c.Command):
    turn_id: c.Id
    child: c.Id = Field(description="The id of the sub-agent's conversation. It is created if it is new.")


@operation("POST", CALL + "/children", "writer", CallChild, r.ConversationInfo)
def call_child(engine: Engine, context: Context, command: CallChild) -> r.ConversationInfo:
    """Make a conversation this call's sub-agent. It stops if the call is aborted. Sending it again is harmless."""
    parent, child = context._replace(replay=None), Context(context.caller, command.child)
    refuse_a_cycle(engine, child, parent.conversation_id)

    def note_in_parent(conversation: ConversationAggregate) -> tuple[str, str | None]:
        call = conversation.find_call(CallRef(context.target, command.turn_id))
        return call.key, answering.call_child(conversation, call, command.turn_id, command.child)

    def link(conversation: ConversationAggregate) -> r.ConversationInfo:
        created_at = find_parent(engine, child, conversation, parent.conversation_id)
        conversation.update(conversation.state.details._replace(parent=parent.conversation_id), created_at)
        answering.work_for(conversation, key, command.turn_id, top_agent)
        return show_state(conversation.id, conversation.state, conversation.lease_until)

    key, top_agent = engine.decide(parent, note_in_parent)
    linked = engine.decide(child, link, creates=True)
    engine.decide(parent, note_in_parent, dry_run=True)  # a stop between the two commits has not found the child
    return linked
