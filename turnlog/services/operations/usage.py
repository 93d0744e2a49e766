"""The operations that sum up usage and health."""

from __future__ import annotations

from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.times import micros
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import operation
from turnlog.services.operations.cursors import AFTER_ANY_ID, cut_page, read_cursor
from turnlog.storage.queries.activity import ActivityQueries


@operation("GET", "/v1/usage", "reader", c.ReadUsage, r.UsagePage)
def read_usage(engine: Engine, context: Context, query: c.ReadUsage) -> r.UsagePage:
    """Sum the tokens of the reported requests, by model, conversation or turn."""
    after = read_cursor(query.cursor, "", "")
    first = max(query.conversation_id or "", "" if query.by == "model" else after[0])
    groups = ActivityQueries(engine.database).usage(
        context.caller.tenant,
        query.by,
        ids=(first, query.conversation_id or AFTER_ANY_ID),
        after=after,
        since=0 if query.since_seconds is None else engine.database.now() - micros(query.since_seconds),
        limit=query.limit + 1,
    )
    found, cursor = cut_page(groups, query.limit, lambda group: group[:2])
    rows = []
    for major, minor, requests, known, usage in found:
        if query.by == "model":
            rows.append(r.UsageRow(None, None, major, minor, requests, requests - known, usage))
        else:
            rows.append(r.UsageRow(major, minor or None, None, None, requests, requests - known, usage))
    return r.UsagePage(rows, cursor)


@operation("GET", "/v1/health", "reader", c.ReadHealth, r.Health)
def read_health(engine: Engine, context: Context, query: c.ReadHealth) -> r.Health:
    """Get the calls, errors, aborts, retries and latency percentiles of each tool and provider."""
    since = engine.database.now() - micros(query.since_seconds)
    return ActivityQueries(engine.database).health(context.caller.tenant, since)
