"""What ties a sub-agent's conversation to the call that it works for. The two commit apart.

- When the call is aborted, the sub-agent is stopped. If a crash comes between, its approvals are refused all the same.
- When the sub-agent gets a decision, or what it waited for is voided, the call may go on. Until the call has been told,
  the sub-agent's conversation is listed as needing an answer, and the worker that comes for it passes the news on.
- When the sub-agent is erased, nothing would be left to make a crash good. So the call is aborted in that transaction.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from turnlog.domain import answering
from turnlog.domain import events as ev
from turnlog.domain.commands import AbortCall
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import AlreadyAborted, UnknownConversation
from turnlog.domain.ids import minted_version
from turnlog.domain.state import State
from turnlog.domain.tool_calls import CallRecord
from turnlog.services.context import Context
from turnlog.services.repair.forks import Decider
from turnlog.storage.database import keys_of, stream_id
from turnlog.storage.event_log import EventLog

MOST_ANCESTORS = 100


class CallPlace(NamedTuple):
    conversation_id: str
    key: str


def caller_of(state: State) -> CallPlace | None:
    """The call that a conversation works for."""
    agenda, parent = state.agenda, state.descent.parent
    return CallPlace(parent.id, agenda.works_for) if agenda and agenda.works_for and parent else None


def below(log: EventLog, stream: str, calls: Iterable[CallRecord]) -> Iterator[tuple[str, State]]:
    """Yield the stream and the state of these calls' sub-agents, and of those of their open calls, at any depth."""
    found = [(stream, call) for call in calls]
    for parent, call in found:
        for child in (_beside(parent, id) for id in call.children):
            state = log.load(child)[0].state
            if caller_of(state) == (keys_of(parent)["conversation"], call.key):
                yield child, state
                found += [(child, inner) for inner in state.open_calls]


def waiting_below(log: EventLog, stream: str, calls: Iterable[CallRecord]) -> Iterator[tuple[str, CallRecord]]:
    """Yield the calls that wait for a person or a client: among these, and in their sub-agents."""
    own = list(calls)
    for home, held in ((stream, own), *((child, state.open_calls) for child, state in below(log, stream, own))):
        yield from ((home, call) for call in held if call.state == "waiting" and not call.children)


def require_wanted(log: EventLog, conversation: ConversationAggregate, waiting: CallRecord) -> None:
    """Refuse to let a sub-agent's waiting call run, if a call above it has been aborted since it was made."""
    stream, state = conversation.id, conversation.state
    for _ in range(MOST_ANCESTORS):
        if waiting.state != "waiting" or (caller := caller_of(state)) is None:
            return
        stream = _beside(stream, caller.conversation_id)
        call = log.call_at(stream, minted_version(caller.key) or 0)
        if call is None or call.key != caller.key:
            return
        if call.closed_at is not None:
            if call.state == "aborted" and waiting.issued_at <= call.closed_at:
                raise AlreadyAborted(f"Call {waiting.key} was made for {call.key}, which was aborted. Do not run it.")
            return
        state = log.load(stream)[0].state


def stop_orphans(engine: Decider, parent: Context, aborted: Iterable[CallRecord]) -> None:
    def stop(key: str, child: ConversationAggregate) -> None:
        if caller_of(child.state) == (parent.conversation_id, key):
            child.cancel()

    for call in aborted:
        for id in call.children:
            with suppress(UnknownConversation):
                engine.decide(Context(parent.caller, id), partial(stop, call.key))


def abort_caller(parent: ConversationAggregate, caller: CallPlace) -> None:
    """Close the call that an erased conversation worked for. It would wait for ever, or give its task again."""
    if (call := parent.state.calls.get(caller.key)) is not None:
        command = AbortCall(reason="cancelled", note="Its sub-agent's conversation was erased.")
        parent.abort_call(call, command, overrides=True)


def pass_decision_on(engine: Decider, context: Context) -> None:
    """Tell the call that a conversation works for of its newest decision, unless that is done."""
    child = Context(context.caller, context.conversation_id)
    state = engine.log.load(child.stream)[0].state
    if state.agenda is None or not (decided := state.agenda.decided):
        return

    def note(conversation: ConversationAggregate) -> None:
        if conversation.state.agenda is not None and conversation.state.agenda.decided == decided:
            conversation.emit(ev.AnswerWaived, reason="passed_on", actor=conversation.actor)

    if (caller := caller_of(state)) is not None:
        with suppress(UnknownConversation):
            wake = partial(answering.wake_call, call_key=caller.key, was_stopped=state.agenda.stopped > decided)
            engine.decide(Context(context.caller, caller.conversation_id), wake)
    engine.decide(child, note)


def _beside(stream: str, conversation_id: str) -> str:
    return stream_id(keys_of(stream)["tenant"], conversation_id)
