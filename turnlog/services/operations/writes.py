"""The operations that move a conversation forward: messages, claims, outputs, aborts and turns."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Any

from turnlog.domain import commands as c
from turnlog.domain import jsonio
from turnlog.domain import results as r
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.entries import Entry
from turnlog.domain.errors import InvalidMessage, InvalidRequest, LimitExceeded, TurnInProgress
from turnlog.domain.limits import Limits
from turnlog.domain.repair_scopes import Holder
from turnlog.domain.tool_calls import require_unclosed
from turnlog.formats import get_format
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CALL, CONVERSATION, TURN, R, operation, planned_operation
from turnlog.services.operations.presenters import (
    append_fields,
    fields_with_arguments,
    open_calls_of,
    report_calls,
    show_started,
)
from turnlog.services.work import Work


@planned_operation("POST", CONVERSATION + "/messages", "writer", c.Append, r.AppendResult)
def append(engine: Engine, context: Context, command: c.Append) -> Work[r.AppendResult]:
    """Append messages. They commit together, and the first append creates the conversation."""
    entries = read_append(engine, command.format, command.messages)

    def act(conversation: ConversationAggregate) -> r.AppendResult:
        return r.AppendResult(**append_fields(conversation, conversation.append(command, entries)))

    return Work(context, act, creates=True, shares=True)


def read_append(engine: Engine, format: str | None, messages: list[Any]) -> list[tuple[Entry, bytes]]:
    """Read one request's messages, within its limits."""
    limits = engine.limits
    if len(messages) > limits.max_messages:
        raise LimitExceeded(f"The append has {len(messages)} messages. The limit is {limits.max_messages}: split it.")
    entries = read_entries(format, messages, limits) if format else []
    limits.check_size(sum([len(message) for _, message in entries]))
    return entries


def as_json(engine: Engine, value: Any) -> Any:
    """Return a caller's value as plain JSON, within the limits."""
    if type(value) is str:
        engine.limits.check_size(len(value) if value.isascii() else len(value.encode(errors="surrogatepass")))
        return value
    data = jsonio.dumps_result(value, engine.limits.max_depth)
    engine.limits.check_size(len(data))
    return jsonio.loads(data)


def read_entries(format: str, messages: list[Any], limits: Limits) -> list[tuple[Entry, bytes]]:
    read = get_format(format).read_new
    entries = []
    for index, given in enumerate(messages):
        try:
            message = jsonio.plain(given)
            whole = jsonio.dumps_checked(message, limits.max_depth)
            try:
                found = read(message)
            except InvalidMessage:
                found = read(message := jsonio.loads(whole))  # SDK objects inside it are plain JSON now
            for entry in found:
                for named in entry.calls or (entry,):
                    if named.call_id:
                        limits.check_id("call id", named.call_id)
                entries.append((entry, whole if entry.message is message else jsonio.dumps(entry.message)))
        except InvalidRequest as error:
            raise type(error)(f"messages[{index}], read as {format}: {error.detail.rstrip('.')}.") from None
    return entries


@operation("POST", CALL + "/start", "writer", c.StartCall, r.StartedCall)
def start_call(engine: Engine, context: Context, command: c.StartCall) -> r.StartedCall:
    """Claim a call. One claimant succeeds and may run it; for a waiting call, that is its approval."""

    def act(conversation: ConversationAggregate) -> r.StartedCall:
        if command.turn_id is not None:
            conversation.own_turn(command.turn_id)
        call = conversation.find_call(CallRef(context.target, command.turn_id))
        return show_started(conversation, conversation.start_call(call, command))

    def on_replay(conversation: ConversationAggregate, first: r.StartedCall) -> None:
        # The first answer said "run it". That must not be said again once it has stopped being true.
        call = conversation.find_call(CallRef(first.key))
        require_unclosed(call)
        if first.claim_id is not None or command.turn_id is not None:  # an answer of format 1 has no claim_id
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
def record_output(engine: Engine, context: Context, command: c.RecordOutput) -> Work[r.OutputResult]:
    """Give a call its one output. After an abort it is kept as late, and reaches the model as a notice."""
    output = as_json(engine, command.output)

    def act(conversation: ConversationAggregate) -> r.OutputResult:
        call = conversation.find_call(CallRef(context.target, command.turn_id, command.response_id), for_output=True)
        status = conversation.record_output(call, output, is_error=command.is_error)
        return r.OutputResult(status, call.key, conversation.version, conversation.closes_its_response(call))

    return Work(context, act, shares=True)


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


@operation("POST", CONVERSATION + "/turns", "writer", c.BeginTurn, r.TurnResult)
def begin_turn(engine: Engine, context: Context, command: c.BeginTurn) -> r.TurnResult:
    """Run stale repair, and take the conversation's lease."""
    entries = read_append(engine, command.format, command.messages)

    def act(conversation: ConversationAggregate) -> r.TurnResult:
        turn = conversation.begin_turn(command)
        if entries:
            first = c.checked(c.Append, {"format": command.format, "messages": command.messages, "turn_id": turn.id})
            conversation.append(first, entries)
        return _turn_result(conversation, turn.id, command.lease_seconds)

    return engine.decide(context, act, creates=True)


def pauses(on_busy: str, wait_seconds: float) -> Iterator[float]:
    """Yield the sleeps between tries to begin a turn. The caller sleeps, so that no pooled thread has to."""
    try:
        deadline, pause = time.monotonic() + float(wait_seconds), 0.01
    except (TypeError, ValueError):  # the try that follows refuses it by name
        return
    while on_busy == "wait" and (left := deadline - time.monotonic()) > 0:
        yield min(pause, left)
        pause = min(pause * 1.5, 0.25)


def block_for_turn(begin: Callable[[], R], on_busy: str, wait_seconds: float) -> R:
    for pause in pauses(on_busy, wait_seconds):
        try:
            return begin()
        except TurnInProgress:
            time.sleep(pause)
    return begin()


@operation("POST", TURN + "/end", "writer", c.Nothing, r.TurnResult)
def end_turn(engine: Engine, context: Context, command: c.Nothing) -> r.TurnResult:
    """Run own-turn repair, and give up the lease. Ending a turn twice is harmless."""

    def act(conversation: ConversationAggregate) -> r.TurnResult:
        conversation.end_turn(context.target)
        return _turn_result(conversation, context.target, 0)

    return engine.decide(context, act)


def _turn_result(conversation: ConversationAggregate, turn_id: str, lease_seconds: float) -> r.TurnResult:
    aborted = report_calls(conversation.id, conversation.aborted)
    return r.TurnResult(turn_id, conversation.version, lease_seconds, aborted, open_calls_of(conversation))
