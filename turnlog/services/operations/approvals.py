"""A person's decisions on waiting calls, in a conversation or in its sub-agents."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import Annotated

from pydantic import Field

from turnlog.domain import answering
from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import AlreadyApproved, Conflict, UnknownCall
from turnlog.domain.ids import minted_version
from turnlog.domain.tool_calls import CallRecord
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CALL, CONVERSATION, operation
from turnlog.services.operations.presenters import fields_with_arguments, show_listed
from turnlog.services.sub_agents import caller_of, require_wanted, waiting_below
from turnlog.storage.database import keys_of
from turnlog.storage.queries.families import Families
from turnlog.storage.queries.lists import CallRow

MOST_LISTED = 1000


class Deny(c.Command):
    note: Annotated[str, Field(max_length=4000)] | None = Field(None, description="Added to the model's text.")


@operation("POST", CALL + "/approve", "writer", c.Nothing, r.Call)
def approve(engine: Engine, context: Context, command: c.Nothing) -> r.Call:
    """Record that a waiting call may run. A worker of its agent then runs it. It may be a sub-agent's call."""

    def decide(conversation: ConversationAggregate, call: CallRecord) -> CallRecord:
        require_wanted(engine.log, conversation, call)
        return answering.approve(conversation, call)

    return _decide(engine, context, decide)


@operation("POST", CALL + "/deny", "writer", Deny, r.Call)
def deny(engine: Engine, context: Context, command: Deny) -> r.Call:
    """Abort a waiting call as denied. A worker of its agent then goes on without it. It may be a sub-agent's call."""
    return _decide(engine, context, lambda conversation, call: answering.deny(conversation, call, command.note))


@operation("GET", CALL + "/decision", "reader", c.Nothing, r.Call)
def read_decision(engine: Engine, context: Context, query: c.Nothing) -> r.Call:
    """Get the call that a decision under this name would be for: the conversation's own, or a sub-agent's."""
    return _decide(engine, context, lambda conversation, call: call, dry_run=True)


@operation("GET", CONVERSATION + "/waiting-calls", "reader", c.Nothing, r.CallPage)
def list_waiting_calls(engine: Engine, context: Context, query: c.Nothing) -> r.CallPage:
    """List the first 1,000 calls that wait for a person or a client: its own, and its sub-agents' at any depth."""
    found = waiting_below(engine.log, context.stream, engine.head(context).state.open_calls)
    rows = [CallRow(keys_of(stream)["conversation"], call) for stream, call in islice(found, MOST_LISTED)]
    return r.CallPage(
        [call for calls in show_listed(engine.database, context.caller.tenant, rows) for call in calls], None
    )


def _decide(
    engine: Engine,
    context: Context,
    decide: Callable[[ConversationAggregate, CallRecord], CallRecord],
    *,
    dry_run: bool = False,
) -> r.Call:
    def find(conversation: ConversationAggregate) -> tuple[str, str]:
        return _find(engine, conversation, context.target)

    def act(conversation: ConversationAggregate) -> r.Call:
        return r.Call(**fields_with_arguments(conversation, decide(conversation, conversation.find_call(CallRef(key)))))

    try:
        stream, key = engine.decide(context, find, dry_run=True)
        return engine.decide(context._replace(conversation_id=keys_of(stream)["conversation"]), act, dry_run=dry_run)
    except Conflict:
        if (first := _first_answer_below(engine, context)) is None:
            raise
        return first


def _first_answer_below(engine: Engine, context: Context) -> r.Call | None:
    """A decision by a parent's key is stored in the sub-agent, to which that key no longer leads a repeat."""
    if context.replay is None:
        return None
    children = islice(Families(engine.database).children(context.stream), 1, MOST_LISTED)
    answers = (context._replace(conversation_id=child.id).first_answer(engine.log) for child in children)
    return next(filter(None, answers), None)


def _find(engine: Engine, conversation: ConversationAggregate, name: str) -> tuple[str, str]:
    """Give the stream and the key of the call that a decision is for."""
    try:
        call = conversation.find_call(CallRef(name))
    except UnknownCall:
        if (stream := _sub_agent_with(engine, conversation, name)) is None:
            raise
        return stream, name
    if call.state != "waiting" or not call.children:
        return conversation.id, call.key
    inner = [found for found in waiting_below(engine.log, conversation.id, [call]) if not found[1].may_start]
    if not inner:
        raise AlreadyApproved(f"Call {call.key} has had the decisions that its sub-agent waited for.")
    # Its key stays the same from one question to the next, so a request that came twice could answer one unseen.
    if len(inner) > 1 or call.approved:
        keys = ", ".join(waiting.key for _, waiting in inner[:10])
        raise Conflict(f"Call {call.key} waits for its sub-agent. Decide on that one's calls by their keys: {keys}.")
    return inner[0][0], inner[0][1].key


def _sub_agent_with(engine: Engine, conversation: ConversationAggregate, key: str) -> str | None:
    """A call that no longer waits is looked for too, so that a second decision is told of the first."""
    for stream, call in waiting_below(engine.log, conversation.id, conversation.state.open_calls):
        if call.key == key:
            return stream
    if (version := minted_version(key)) is not None:
        for child in islice(Families(engine.database).children(conversation.id), 1, MOST_LISTED):
            if (found := engine.log.call_at(child.stream, version)) and found.key == key:
                return child.stream if caller_of(engine.log.load(child.stream)[0].state) else None
    return None
