"""Sending input to an agent, and the inbox in which it waits."""

from __future__ import annotations

from dataclasses import dataclass

from turnlog.domain import answering
from turnlog.domain import commands as c
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.results import Call
from turnlog.projections.messages.marks import message_ids
from turnlog.projections.messages.results import WaitingInput
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.inputs import read_append
from turnlog.services.operations.message_pages import go_back_before
from turnlog.services.operations.presenters import report_calls
from turnlog.services.reads.inbox import read_inbox

INBOX = CONVERSATION + "/inbox"


@dataclass(frozen=True, slots=True)
class SendResult:
    id: str
    version: int
    queued: bool  # it waits in the inbox. If not, it has joined the run that is under way
    message_ids: list[str]  # as `messages()` shows them, unless it is queued
    aborted: list[Call]  # the approvals that it has voided


@dataclass(frozen=True, slots=True)
class Inbox:
    inputs: list[WaitingInput]  # in the order in which they will be taken up


@operation("POST", INBOX, "writer", c.Send, SendResult)
def send(engine: Engine, context: Context, command: c.Send) -> SendResult:
    """Store input, and ask an agent for an answer. It never waits for a turn."""
    entries = read_append(engine, command.format, command.messages)
    if command.owner is not None:
        engine.limits.check_id("owner", command.owner)

    def act(conversation: ConversationAggregate) -> SendResult:
        if command.owner is not None and not conversation.version:
            conversation.update(conversation.state.details._replace(owner=command.owner))
        require_owner(conversation)
        if command.rewind_before is not None:
            conversation.require_floor(None, "a rewind")
            answering.require_empty_inbox(conversation)
            go_back_before(engine, conversation, command.rewind_before, None)
        sent = answering.send(conversation, command, entries, engine.limits.max_bytes)
        appended = message_ids(conversation.events)
        aborted = report_calls(conversation.id, conversation.aborted)
        return SendResult(sent.input_id, conversation.version, not sent.steers, appended, aborted)

    def require_owner(conversation: ConversationAggregate, first_answer: SendResult | None = None) -> None:
        if command.owner not in (None, conversation.state.details.owner):
            raise context.unknown()

    shares = command.rewind_before is None
    return engine.decide(context, act, creates=bool(entries), shares=shares, on_replay=require_owner)


@operation("GET", INBOX, "reader", c.Nothing, Inbox)
def list_inbox(engine: Engine, context: Context, query: c.Nothing) -> Inbox:
    """List what was sent, and has not been taken up."""
    return Inbox(read_inbox(engine.log, context.stream, engine.head(context).state))


@dataclass(frozen=True, slots=True)
class WithdrawResult:
    id: str
    version: int


@operation("DELETE", INBOX + "/{input}", "writer", c.Nothing, WithdrawResult)
def withdraw(engine: Engine, context: Context, command: c.Nothing) -> WithdrawResult:
    """Take an input back, unless a turn has taken it up. No model gets it, and its text stays in the log."""

    def act(conversation: ConversationAggregate) -> WithdrawResult:
        answering.withdraw(conversation, context.target)
        return WithdrawResult(context.target, conversation.version)

    return engine.decide(context, act)
