"""The operations that sum up usage and health."""

from __future__ import annotations

from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.times import SECOND, micros
from turnlog.services.engine import Context, Engine
from turnlog.services.operations.base import operation
from turnlog.services.operations.cursors import AFTER_ANY_ID, cut_page, read_cursor


@operation("GET", "/v1/usage", "reader", c.ReadUsage, r.UsagePage)
def read_usage(engine: Engine, context: Context, query: c.ReadUsage) -> r.UsagePage:
    """Sum the tokens of the reported requests, by model, conversation or turn."""
    major, minor = read_cursor(query.cursor, "", "")
    params = {
        "tenant": context.caller.tenant,
        "by": query.by,
        "first": max(query.conversation_id or "", "" if query.by == "model" else major),
        "last": query.conversation_id or AFTER_ANY_ID,
        "since": 0 if query.since_seconds is None else engine.database.now() - micros(query.since_seconds),
        "major": major,
        "minor": minor,
        "limit": query.limit + 1,
    }
    found, cursor = cut_page(engine.database.query("sum_usage", params), query.limit, lambda row: row[:2])
    rows = []
    for major, minor, requests, known, *sums in found:
        usage = r.Usage(*[None if total is None else int(total) for total in sums])
        if query.by == "model":
            rows.append(r.UsageRow(None, None, major, minor, requests, requests - known, usage))
        else:
            rows.append(r.UsageRow(major, minor or None, None, None, requests, requests - known, usage))
    return r.UsagePage(rows, cursor)


@operation("GET", "/v1/health", "reader", c.ReadHealth, r.Health)
def read_health(engine: Engine, context: Context, query: c.ReadHealth) -> r.Health:
    """Get the calls, errors, aborts, retries and latency percentiles of each tool and provider."""
    params = {"tenant": context.caller.tenant, "since": engine.database.now() - micros(query.since_seconds)}
    health = r.Health([], [])
    for kind, name, calls, errors, aborts, retries, *latencies in engine.database.query("sum_health", params):
        p50, p95, p99 = [None if latency is None else latency / SECOND for latency in latencies]
        rows = health.tools if kind == "tool" else health.providers
        rows.append(r.HealthRow(name, calls, errors, aborts, retries, p50, p95, p99))
    return health
