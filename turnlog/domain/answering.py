"""The commands for agents: asking one for an answer, deciding on what it waits for, and taking its work up.

They are the aggregate's, like those in `conversation.py`. `agenda.py` says what is owed, and when.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from turnlog.domain import commands as c
from turnlog.domain import errors, messages, repair_scopes
from turnlog.domain import events as ev
from turnlog.domain.agenda import PATIENCE, Agenda, Queued, Task
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.ids import minted_version
from turnlog.domain.messages import Entries
from turnlog.domain.tool_calls import CallRecord, next_state

MOST_INPUTS = 100  # in one conversation's inbox
MOST_CHILDREN = 1000  # of one call
_AS_QUEUED = ("format", "message", "joins", "verbatim", "images", "role", "client_id")
_SETBACKS_A_TRY = 10  # a run that makes progress between its deaths gets this many times `max_tries`


class Begun(NamedTuple):
    turn: ev.TurnBegan
    context: Any


# The inbox


def send(conversation: ConversationAggregate, command: c.Send, entries: Entries, most_bytes: int) -> ev.InputSent:
    """Store input. Steering input joins a run that is under way, and where there is none it is queued too."""
    if any(entry.role not in ("user", "system") or entry.compacts for entry, _ in entries):
        raise errors.InvalidRequest("Only a user's and system messages can be sent. Append a response or an output.")
    steers = command.mode == "steer" and _is_under_way(conversation)
    inbox, size = _agenda(conversation).inbox, sum(len(message) for _, message in entries)
    if not steers and (len(inbox) >= MOST_INPUTS or size + sum(entry.size for entry in inbox) > most_bytes):
        raise errors.InboxFull(
            f"The inbox holds {len(inbox)} inputs, and has room for {MOST_INPUTS} with {most_bytes} bytes in all. "
            "Nothing was stored. Wait for an answer, or withdraw one."
        )
    if steers and any(entry.role == "user" for entry, _ in entries):
        conversation.abort_all(repair_scopes.unanswered_approvals(conversation.state, ()))
    if steers and entries:
        conversation.drop_hosted_calls()
    sent = conversation.emit(
        ev.InputSent,
        input_id=conversation.mint("in"),
        agent=command.agent,
        steers=steers,
        attended=command.attended,
        messages=len(entries),
        size=size,
        context=command.context,
        actor=conversation.actor,
    )
    named = next((entry for entry, _ in entries if entry.role == "user"), None)
    for entry, message in entries:
        fields = messages.message_fields(command.format, entry, message)
        fields |= {"role": entry.role, "client_id": (command.client_id or sent.input_id) if entry is named else None}
        conversation.emit(ev.MessageAppended if steers else ev.MessageQueued, **fields)
    return sent


def require_empty_inbox(conversation: ConversationAggregate) -> None:
    """What waits would be answered first, and so take the place of an edit or of a new answer."""
    if _agenda(conversation).inbox:
        raise errors.TurnInProgress("Other input waits in the inbox. Let it be answered, or withdraw it.")


def withdraw(conversation: ConversationAggregate, input_id: str) -> None:
    _find_input(conversation, input_id)
    conversation.emit(ev.InputWithdrawn, input_id=input_id, actor=conversation.actor)


def hold_imported(conversation: ConversationAggregate) -> None:
    """What was asked in another database may have been answered there, so it waits as after a stop."""
    agenda, state = _agenda(conversation), conversation.state
    has_calls = any(
        (call.agent or agenda.works_for) and call.closed_at is None for call in (state.calls | state.recalled).values()
    )
    if (agenda.inbox or agenda.next_task or agenda.decided or has_calls) and agenda.stopped != state.version:
        conversation.emit(ev.AnswerWaived, reason="imported", actor=conversation.actor)


def _is_under_way(conversation: ConversationAggregate) -> bool:
    state = conversation.state
    if state.turn is not None and state.turn.cancelled:
        return False
    return bool(conversation.situation.live_turn or state.open_calls or _agenda(conversation).next_task)


def _find_input(conversation: ConversationAggregate, input_id: str) -> Queued:
    version = minted_version(input_id)
    event = conversation.rules.past.event_at(conversation.id, version) if version else None
    if not isinstance(event, ev.InputSent) or event.input_id != input_id:
        raise errors.UnknownInput(
            f"This conversation has no input {errors.quoted(input_id)}. Use the id that `send` gave."
        )
    for entry in _agenda(conversation).inbox:
        if entry.version == version:
            return entry
    raise errors.NotInInbox(f"The input {input_id} is no longer in the inbox: it was taken up, or withdrawn.")


# Decisions


def approve(conversation: ConversationAggregate, call: CallRecord) -> CallRecord:
    _require_undecided(conversation, call)
    if repair_scopes.has_expired(call, conversation.now):
        raise errors.CallExpired(f"Call {call.key} waited past its expires_at, so it can no longer be approved.")
    conversation.emit(ev.CallApproved, key=call.key, actor=conversation.actor)
    return conversation.state.call(call.key)


def deny(conversation: ConversationAggregate, call: CallRecord, note: str | None) -> CallRecord:
    _require_undecided(conversation, call)
    return conversation.abort_call(call, c.AbortCall(reason="denied", note=note))


def _require_undecided(conversation: ConversationAggregate, call: CallRecord) -> None:
    next_state(call, ev.ToolCallStarted)
    if conversation.state.was_stopped(call):
        raise errors.AlreadyAborted(f"The turn of call {call.key} was stopped, and the call goes with it.")
    if call.state != "waiting":
        raise errors.Conflict(f"Call {call.key} is {call.state}, and does not wait for a decision.")
    if call.may_start:
        raise errors.AlreadyApproved(f"Call {call.key} is approved already, which is final.")


# Beginning turns


def begin(conversation: ConversationAggregate, command: c.BeginTurn) -> Begun:
    """Begin a caller's own turn. One that keeps order goes behind what was sent before it."""
    agenda = _agenda(conversation)
    if command.called_by is not None and (agenda.stopped or command.called_by != agenda.called_by):
        raise _not_its_sub_agent(command.called_by)
    if command.takes is not None:
        inputs = agenda.inbox[: agenda.inbox.index(_find_input(conversation, command.takes)) + 1]
        if agenda.stopped:
            raise errors.TurnEnded("The conversation was stopped. The input stays in its inbox, until more is sent.")
        _require_place_in_line(conversation, inputs[:-1])
        return _begin_with(conversation, command, inputs)
    if command.in_order and (agenda.inbox or agenda.has_a_run_to_resume):
        raise _behind_others()
    turn = conversation.begin_turn(command)
    return Begun(turn, _context_of(conversation, turn))


def take_up(conversation: ConversationAggregate, command: c.TakeUp, progressed_at: int = 0) -> Begun | None:
    """Begin the turn that an agent owes next, if it is due. `progressed_at` is that of the open calls' sub-agents."""
    if not _is_due(conversation, command.agent) or _agenda(conversation).decided:
        return None
    if not _agenda(conversation).has_a_run_to_resume:
        conversation.repair_stale()
        if conversation.state.open_calls or not _is_due(conversation, command.agent):
            return None
    agenda = _agenda(conversation)
    options = {name: getattr(command, name) for name in ("agent", "lease_seconds", "claims", "resumable_for")}
    if (task := agenda.next_task) is None:
        return _begin_with(conversation, c.BeginTurn(**options), agenda.next_inputs)
    if progressed_at > task.began_at:
        task = task._replace(failures=min(task.failures, 1), deaths=min(task.deaths, 1))
    if task.answered and not command.resume_answered:
        conversation.repair_stale()
        conversation.emit(ev.AnswerWaived, reason="answered", actor=conversation.actor)
        return None
    if task.failures >= command.max_tries or task.setbacks >= _SETBACKS_A_TRY * command.max_tries:
        conversation.repair_stale()
        _give_up(conversation, task, task.setbacks, None)
        conversation.abort_all(repair_scopes.unused_approvals(conversation.state))
        return None
    counts = {name: getattr(task, name) for name in ("failures", "deaths", "setbacks", "context_version")}
    turn = conversation.begin_turn(c.BeginTurn(**options, resume=task.resumes), **counts)
    return Begun(turn, _context_of(conversation, turn))


def give_up(conversation: ConversationAggregate, turn_id: str, error: str) -> None:
    """End an agent's turn without an answer, because another try would fail as this one has."""
    conversation.own_turn(turn_id)
    task = _agenda(conversation).running
    conversation.end_turn(turn_id)
    if task is not None:  # or it was stopped, or is no agent's
        _give_up(conversation, task, task.setbacks + 1, error)


def _give_up(conversation: ConversationAggregate, task: Task, tries: int, error: str | None) -> None:
    fields = {"agent": task.agent, "turn_id": task.resumes, "tries": tries, "error": error}
    conversation.emit(ev.AnswerGivenUp, **fields, actor=conversation.actor)


def _is_due(conversation: ConversationAggregate, agent: str) -> bool:
    due = _agenda(conversation).due
    return (
        due is not None and due.agent == agent and due.at <= conversation.now and not conversation.situation.live_turn
    )


def _require_place_in_line(conversation: ConversationAggregate, ahead: Sequence[Queued]) -> None:
    """Attended input that nobody comes for is taken along. Each caller waits longer than those ahead of it."""
    agenda = _agenda(conversation)
    if not all(entry.attended for entry in ahead):
        raise _behind_others()
    lease_until = conversation.lease_until if conversation.state.turn else 0
    free_since = max(agenda.free_since, lease_until, *(entry.at for entry in ahead))
    if (ahead or agenda.has_a_run_to_resume) and conversation.now < free_since + PATIENCE * (len(ahead) + 1):
        raise _behind_others()


def _behind_others() -> errors.TurnInProgress:
    return errors.TurnInProgress("Earlier input is yet to be answered. Try later, or send this to the inbox.")


def _begin_with(conversation: ConversationAggregate, command: c.BeginTurn, inputs: Sequence[Queued]) -> Begun:
    """Begin a turn, and append these inputs of the inbox. The last one gives it its context."""
    if conversation.situation.live_turn is not None:  # before their messages are read for nothing
        raise _behind_others()
    read = conversation.rules.past.read
    events = [read(conversation.id, entry.version - 1, entry.version + entry.messages) for entry in inputs]
    sent = events[-1][0] if events[-1] else None
    context = sent.context if isinstance(sent, ev.InputSent) else None
    source = 0 if context is None else inputs[-1].version
    turn = conversation.begin_turn(command, takes=tuple(entry.version for entry in inputs), context_version=source)
    conversation.abort_all(repair_scopes.unanswered_approvals(conversation.state, ()))
    for queued in (event for group in events for event in group if isinstance(event, ev.MessageQueued)):
        conversation.drop_hosted_calls()
        same = {name: getattr(queued, name) for name in _AS_QUEUED}
        conversation.emit(ev.MessageAppended, **same, turn_id=turn.turn_id, queued_version=queued.originator_version)
    return Begun(turn, context)


def _context_of(conversation: ConversationAggregate, turn: ev.TurnBegan) -> Any:
    if turn.context is not None or not turn.context_version:
        return turn.context
    source = conversation.rules.past.event_at(conversation.id, turn.context_version)
    return source.context if isinstance(source, ev.InputSent | ev.TurnBegan) else None


# Sub-agents


def call_child(conversation: ConversationAggregate, call: CallRecord, turn_id: str, child: str) -> str | None:
    """Note that a call has a sub-agent. Returns the agent at the top of the family."""
    if conversation.own_turn(turn_id).cancelled:
        raise errors.TurnEnded(f"Turn {turn_id} was stopped, so it may start no sub-agent.")
    if call.closed_at is None and child not in call.children:
        if len(call.children) >= MOST_CHILDREN:
            raise errors.LimitExceeded(f"Call {call.key} has {MOST_CHILDREN} sub-agents, which is the limit.")
        conversation.emit(ev.ChildCalled, key=call.key, child=child)
    return call.agent or _agenda(conversation).top_agent


def work_for(conversation: ConversationAggregate, call_key: str, turn_id: str, top_agent: str | None) -> None:
    """Hand a sub-agent to a turn of its parent. That fences the turns before it, whose process may only be frozen."""
    agenda = _agenda(conversation)
    if agenda.works_for == call_key and (minted_version(agenda.called_by or "") or 0) > (minted_version(turn_id) or 0):
        raise _not_its_sub_agent(turn_id)
    if agenda.stopped or (agenda.works_for, agenda.called_by) != (call_key, turn_id):
        conversation.emit(ev.WorksForCall, call_key=call_key, turn_id=turn_id, agent=top_agent)


def _not_its_sub_agent(turn_id: str) -> errors.TurnEnded:
    return errors.TurnEnded(f"This sub-agent was stopped, or works for a later turn than {turn_id}.")


def wake_call(conversation: ConversationAggregate, call_key: str, *, was_stopped: bool) -> None:
    """Let a call go on whose sub-agent has had a decision, or was stopped.

    A decision counts even if the call has not begun to wait yet. A stop does not, since the call may have made it.
    """
    call = conversation.state.calls.get(call_key)
    if call is not None and not call.may_start and (call.state == "waiting" or not was_stopped):
        conversation.emit(ev.CallApproved, key=call_key, actor=conversation.actor)


def _agenda(conversation: ConversationAggregate) -> Agenda:
    return conversation.state.agenda or _NOTHING


_NOTHING = Agenda()
