"""The operations that move a conversation forward: messages, claims, outputs, aborts and turns."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Any

from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import jsonio, turns
from turnlog.domain import messages as appending
from turnlog.domain import results as r
from turnlog.domain.call_lookup import find_call
from turnlog.domain.decision import Decision
from turnlog.domain.entries import Entry
from turnlog.domain.errors import InvalidMessage, InvalidRequest, LimitExceeded, TurnInProgress
from turnlog.domain.limits import Limits
from turnlog.domain.outputs import claim, closes_its_response, idempotency_key, record_bare_output
from turnlog.domain.repair_scopes import abort_named
from turnlog.domain.times import SECOND
from turnlog.domain.tool_calls import CallRecord, next_state
from turnlog.formats import get_format
from turnlog.services.engine import Context, Engine
from turnlog.services.operations.base import CONVERSATION, R, operation
from turnlog.services.operations.presenters import aborted_by, call_fields, report_calls, show_calls

CALL = CONVERSATION + "/calls/{call}"
TURN = CONVERSATION + "/turns/{turn}"


@operation("POST", CONVERSATION + "/messages", "writer", c.Append, r.AppendResult)
def append(engine: Engine, context: Context, command: c.Append) -> r.AppendResult:
    """Append messages. They commit together, and the first append creates the conversation."""
    entries = read_append(engine, command.format, command.messages)

    def act(d: Decision) -> r.AppendResult:
        response_id, outputs = appending.append(d, command, entries)
        open_calls = show_calls(engine.log, d.stream, d.open_calls) if d.calls else []
        aborted = report_calls(context.conversation_id, aborted_by(d)) if d.changed else []
        return r.AppendResult(d.version, open_calls, response_id, outputs, aborted)

    return engine.decide(context, act, creates=True)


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
    read = get_format(format).read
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

    def act(d: Decision) -> r.StartedCall:
        if command.turn_id is not None:
            d.own_turn(command.turn_id)
        call = claim(d, find_call(d, context.target, turn_id=command.turn_id), command.turn_id)
        return show_started(engine, context, call)

    def on_replay(d: Decision, first: r.StartedCall) -> None:
        # The first answer said "run it". That must not be said again once it has stopped being true.
        call = find_call(d, first.key)
        if call.closed_at is not None:
            next_state(call, ev.ToolCallStarted)
        if command.turn_id is not None:
            d.own_turn(command.turn_id)

    return engine.decide(context, act, on_replay=on_replay)


@operation("PUT", CALL + "/output", "writer", c.RecordOutput, r.OutputResult)
def record_output(engine: Engine, context: Context, command: c.RecordOutput) -> r.OutputResult:
    """Give a call its one output. After an abort it is kept as late, and reaches the model as a notice."""
    output = as_json(engine, command.output)

    def act(d: Decision) -> r.OutputResult:
        call = find_call(d, context.target, turn_id=command.turn_id, response_id=command.response_id, for_output=True)
        status = record_bare_output(d, call, output, is_error=command.is_error)
        return r.OutputResult(status, call.key, d.version, closes_its_response(d, call))

    return engine.decide(context, act)


@operation("POST", CALL + "/abort", "writer", c.AbortCall, r.AbortedCall)
def abort_call(engine: Engine, context: Context, command: c.AbortCall) -> r.AbortedCall:
    """Abort one call. Under a live lease this needs that lease's turn_id, or an admin's key."""

    def act(d: Decision) -> r.AbortedCall:
        call = abort_named(
            d, find_call(d, context.target, turn_id=command.turn_id), command.reason, turn_id=command.turn_id,
            never_ran=command.never_ran, note=command.note, overrides=context.caller.overrides_leases,
        )  # fmt: skip
        return r.AbortedCall(*_fields(engine, context, call), closes_its_response(d, call))  # type: ignore[call-arg]

    return engine.decide(context, act)


@operation("POST", "/v1/admin/conversations/{conversation_id}/calls/{call}/abort", "admin", c.AbortCall, r.AbortedCall)
def admin_abort_call(engine: Engine, context: Context, command: c.AbortCall) -> r.AbortedCall:
    """Abort one call, even under another turn's live lease."""
    return abort_call.handler(engine, context._replace(caller=context.caller._replace(overrides_leases=True)), command)


@operation("POST", CONVERSATION + "/turns", "writer", c.BeginTurn, r.TurnResult)
def begin_turn(engine: Engine, context: Context, command: c.BeginTurn) -> r.TurnResult:
    """Run stale repair, and take the conversation's lease."""
    entries = read_append(engine, command.format, command.messages)

    def act(d: Decision) -> r.TurnResult:
        turn = turns.begin_turn(d, command)
        if entries:
            first = c.checked(c.Append, {"format": command.format, "messages": command.messages, "turn_id": turn.id})
            appending.append(d, first, entries)
        return _turn_result(engine, context, d, turn.id, command.lease_seconds)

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


@operation("POST", TURN + "/heartbeat", "writer", c.Nothing, r.HeartbeatResult)
def heartbeat(engine: Engine, context: Context, command: c.Nothing) -> r.HeartbeatResult:
    """Renew a turn's lease. It is refused once the turn has ended, and not merely because it is late."""

    def act(d: Decision) -> r.HeartbeatResult:
        turn = d.own_turn(context.target)
        d.renew(turn)
        return r.HeartbeatResult(turn.id, turn.lease / SECOND)

    return engine.decide(context, act)


@operation("POST", TURN + "/end", "writer", c.Nothing, r.TurnResult)
def end_turn(engine: Engine, context: Context, command: c.Nothing) -> r.TurnResult:
    """Run own-turn repair, and give up the lease. Ending a turn twice is harmless."""

    def act(d: Decision) -> r.TurnResult:
        turns.end_turn(d, context.target)
        return _turn_result(engine, context, d, context.target, 0)

    return engine.decide(context, act)


def _turn_result(engine: Engine, context: Context, d: Decision, turn_id: str, lease_seconds: float) -> r.TurnResult:
    aborted = report_calls(context.conversation_id, aborted_by(d))
    return r.TurnResult(turn_id, d.version, lease_seconds, aborted, show_calls(engine.log, d.stream, d.open_calls))


def show_started(engine: Engine, context: Context, call: CallRecord) -> r.StartedCall:
    return r.StartedCall(*_fields(engine, context, call), idempotency_key(context.stream, call))  # type: ignore[call-arg]


def _fields(engine: Engine, context: Context, call: CallRecord) -> tuple[Any, ...]:
    return call_fields(context.conversation_id, call, show_calls(engine.log, context.stream, [call])[0].arguments)
