"""The operations by which a loop reports its requests, tool attempts and recoveries."""

from __future__ import annotations

from dataclasses import fields

from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import messages as appending
from turnlog.domain import reports as reporting
from turnlog.domain import results as r
from turnlog.domain import turns
from turnlog.domain.call_lookup import find_call
from turnlog.domain.decision import Decision
from turnlog.domain.outputs import OutputStatus, record_bare_output
from turnlog.services.engine import Context, Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.presenters import aborted_by, report_calls, show_calls
from turnlog.services.operations.writes import CALL, as_json, read_append, show_started

_APPEND_FIELDS = ("format", "messages", "turn_id", "based_on", "waiting")
_REQUEST_FIELDS = [f.name for f in fields(ev.ModelRequestFinished) if f.name in c.ReportRequest.__annotations__]


@operation("POST", CONVERSATION + "/requests", "writer", c.ReportRequest, r.RequestResult)
def report_request(engine: Engine, context: Context, command: c.ReportRequest) -> r.RequestResult:
    """Put a request to a provider on record. Its response, claims and the turn's end may commit with it."""
    facts = {name: getattr(command, name) for name in _REQUEST_FIELDS}
    facts["raw_usage"] = as_json(engine, command.raw_usage)
    engine.limits.check_size(len(command.partial_text or ""))
    entries = read_append(engine, command.format, command.messages)
    append = c.checked(c.Append, {name: getattr(command, name) for name in _APPEND_FIELDS}) if entries else None

    def act(d: Decision) -> r.RequestResult:
        reporting.require_known_turn(d, command.turn_id)
        response_id, outputs = (None, []) if append is None else appending.append(d, append, entries)
        reporting.abort_cut_off(d, response_id, command.cut_off)
        d.emit(ev.ModelRequestFinished, response_id=response_id, **facts)
        started = [show_started(engine, context, call) for call in reporting.claim_at_once(d, response_id, command)]
        if command.ends_turn and command.turn_id is not None:
            turns.end_turn(d, command.turn_id)
        open_calls = show_calls(engine.log, d.stream, d.open_calls)
        aborted = report_calls(context.conversation_id, aborted_by(d))
        return r.RequestResult(d.version, open_calls, response_id, outputs, aborted, started)

    def on_replay(d: Decision, first: r.RequestResult) -> None:
        for call in first.started:  # "run it" must not be said again once it has stopped being true
            reporting.require_claim(d, find_call(d, call.key), command.turn_id)

    return engine.decide(context, act, on_replay=on_replay)


@operation("POST", CALL + "/attempts", "writer", c.ReportAttempt, r.ReportResult)
def report_attempt(engine: Engine, context: Context, command: c.ReportAttempt) -> r.ReportResult:
    """Put one attempt of a tool on record. The call's output, or the time of its next attempt, may commit with it."""
    output, effect_data = as_json(engine, command.output), as_json(engine, command.effect_data)

    def act(d: Decision) -> r.ReportResult:
        reporting.require_known_turn(d, command.turn_id)
        call = find_call(d, context.target, turn_id=command.turn_id, for_output=output is not None)
        status: OutputStatus = "recorded"
        if output is not None:
            status = record_bare_output(d, call, output, is_error=command.outcome != "ok")
        if status != "duplicate":
            reporting.note_attempt(d, call, command, effect_data)
        return r.ReportResult(d.version, status)

    return engine.decide(context, act)


@operation("POST", CONVERSATION + "/recoveries", "writer", c.ReportRecovery, r.ReportResult)
def report_recovery(engine: Engine, context: Context, command: c.ReportRecovery) -> r.ReportResult:
    """Put a decision to recover or to escalate on record, so that its count outlives the process."""

    def act(d: Decision) -> r.ReportResult:
        d.require_floor(command.turn_id, "a recovery")
        d.emit(ev.RecoveryDecided, **command.__dict__)
        return r.ReportResult(d.version)

    return engine.decide(context, act)


@operation("GET", CALL + "/claim", "writer", c.ReadClaim, r.StartedCall)
def read_claim(engine: Engine, context: Context, query: c.ReadClaim) -> r.StartedCall:
    """Get a running call that the turn has claimed or adopted, with the idempotency key that its claim gave."""

    def act(d: Decision) -> r.StartedCall:
        call = find_call(d, context.target, turn_id=query.turn_id)
        reporting.require_claim(d, call, query.turn_id)
        return show_started(engine, context, call)

    return engine.decide(context, act, dry_run=True)
