"""What a loop reports of its requests and attempts, and the usage and health that are summed from that."""

from __future__ import annotations

from dataclasses import fields

from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import results as r
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.times import from_datetime, micros
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CALL, CONVERSATION, operation
from turnlog.services.operations.cursors import AFTER_ANY_ID, cut_page, read_cursor
from turnlog.services.operations.inputs import as_json, read_append
from turnlog.services.operations.presenters import (
    append_fields,
    show_started,
)
from turnlog.storage.database import NO_LIMIT
from turnlog.storage.queries.activity import ActivityQueries, Requests, UsageGroup

_REQUEST_FIELDS = [f.name for f in fields(ev.ModelRequestFinished) if f.name in c.ReportRequest.__annotations__]
_GROUPED_BY = {
    "model": ("provider", "model"),
    "conversation": ("conversation_id", "turn_id"),
    "turn": ("conversation_id", "turn_id"),
    "owner": ("owner", "provider", "model"),
}


@operation("POST", CONVERSATION + "/requests", "writer", c.ReportRequest, r.RequestResult)
def report_request(engine: Engine, context: Context, command: c.ReportRequest) -> r.RequestResult:
    """Put a request to a provider on record. Its response, claims and the turn's end may commit with it."""
    facts = {name: getattr(command, name) for name in _REQUEST_FIELDS}
    facts["raw_usage"] = as_json(engine, command.raw_usage)
    engine.limits.check_size(len(command.partial_text or ""))
    entries = read_append(engine, command.format, command.messages)

    def act(conversation: ConversationAggregate) -> r.RequestResult:
        appended, claimed = conversation.report_request(command, facts, entries)
        started = [show_started(conversation, call) for call in claimed]
        return r.RequestResult(**append_fields(conversation, appended), started=started, unread=conversation.has_unread)

    def on_replay(conversation: ConversationAggregate, first: r.RequestResult) -> None:
        for call in first.started:  # "run it" must not be said again once it has stopped being true
            conversation.require_running(conversation.find_call(CallRef(call.key)), command.turn_id)

    return engine.decide(context, act, shares=True, on_replay=on_replay)


@operation("POST", CALL + "/attempts", "writer", c.ReportAttempt, r.ReportResult)
def report_attempt(engine: Engine, context: Context, command: c.ReportAttempt) -> r.ReportResult:
    """Put one attempt of a tool on record. The call's output, or the time of its next attempt, may commit with it."""
    output, effect_data = as_json(engine, command.output), as_json(engine, command.effect_data)

    def act(conversation: ConversationAggregate) -> r.ReportResult:
        call = conversation.find_call(CallRef(context.target, command.turn_id), for_output=output is not None)
        status = conversation.report_attempt(call, command, output, effect_data)
        return r.ReportResult(conversation.version, status)

    return engine.decide(context, act, shares=True)


@operation("POST", CONVERSATION + "/recoveries", "writer", c.ReportRecovery, r.ReportResult)
def report_recovery(engine: Engine, context: Context, command: c.ReportRecovery) -> r.ReportResult:
    """Put a decision to recover or to escalate on record, so that its count outlives the process."""

    def act(conversation: ConversationAggregate) -> r.ReportResult:
        conversation.report_recovery(command)
        return r.ReportResult(conversation.version)

    return engine.decide(context, act)


@operation("GET", CALL + "/claim", "writer", c.ReadClaim, r.StartedCall)
def read_claim(engine: Engine, context: Context, query: c.ReadClaim) -> r.StartedCall:
    """Get a running call that the turn has claimed or adopted, with the idempotency key that its claim gave."""

    def act(conversation: ConversationAggregate) -> r.StartedCall:
        call = conversation.find_call(CallRef(context.target, query.turn_id))
        conversation.require_running(call, query.turn_id)
        conversation.require_not_stopped(query.turn_id)
        return show_started(conversation, call)

    return engine.decide(context, act, dry_run=True)


@operation("GET", "/v1/usage", "reader", c.ReadUsage, r.UsagePage)
def read_usage(engine: Engine, context: Context, query: c.ReadUsage) -> r.UsagePage:
    """Sum the tokens of the reported requests, by model, conversation, turn, or owner and model."""
    names, queries = _GROUPED_BY[query.by], ActivityQueries(engine.database)
    after = read_cursor(query.cursor, *[""] * len(names))
    first = max(query.conversation_id or "", after[0] if names[0] == "conversation_id" else "")
    since = 0 if query.start is None else from_datetime(query.start)
    if query.since_seconds is not None:
        since = engine.database.now() - micros(query.since_seconds)
    until = NO_LIMIT if query.end is None else from_datetime(query.end)
    requests = Requests(context.caller.tenant, first, query.conversation_id or AFTER_ANY_ID, since, until)
    if query.by == "owner":
        groups = queries.usage_by_owner(requests, after, query.limit + 1)
    else:
        groups = queries.usage(requests, query.by, after, query.limit + 1)
    found, cursor = cut_page(groups, query.limit, lambda group: group.key)
    return r.UsagePage([_usage_row(names, group) for group in found], cursor)


def _usage_row(names: tuple[str, ...], group: UsageGroup) -> r.UsageRow:
    key = {name: value or None for name, value in zip(names, group.key, strict=True)}
    where = key.get("conversation_id"), key.get("turn_id"), key.get("provider"), key.get("model")
    return r.UsageRow(*where, group.requests, group.requests - group.known, group.usage, key.get("owner"))


@operation("GET", "/v1/health", "reader", c.ReadHealth, r.Health)
def read_health(engine: Engine, context: Context, query: c.ReadHealth) -> r.Health:
    """Get the calls, errors, aborts, retries and latency percentiles of each tool and provider."""
    since = engine.database.now() - micros(query.since_seconds)
    return ActivityQueries(engine.database).health(context.caller.tenant, since)
