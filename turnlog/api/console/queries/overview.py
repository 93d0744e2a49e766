"""A tenant at a glance: its open calls, its recent aborts and its newest conversations."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from turnlog.api.console.queries import console_operation
from turnlog.domain import commands as c
from turnlog.domain.results import ConversationInfo
from turnlog.domain.times import SECOND
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.presenters import show_conversation
from turnlog.storage.database import NO_LIMIT
from turnlog.storage.queries.console import ConsoleQueries, OpenCalls, Standing
from turnlog.storage.queries.lists import CallRow

TimeSpan = Literal["1h", "24h", "7d"]
# Each span as a number of steps, and the length of one.
SPANS: dict[TimeSpan, tuple[int, int]] = {
    "1h": (60, 60 * SECOND),
    "24h": (48, 1800 * SECOND),
    "7d": (56, 10_800 * SECOND),
}


class Slice(c.Command):
    limit: c.PageSize
    offset: c.Count = 0


class FindOpen(Slice):
    standing: Standing | None = None


@console_operation("reader", FindOpen, OpenCalls)
def open_calls(engine: Engine, context: Context, query: FindOpen) -> OpenCalls:
    """Count the open calls, and list them: the overdue first, and the oldest first among equals."""
    return ConsoleQueries(engine.database).open_calls(
        context.caller.tenant, engine.rules.stale_after, query.standing, query.limit, query.offset
    )


class CountAborts(c.Command):
    span: TimeSpan = "24h"


@dataclass(frozen=True)
class AbortCounts:
    start: int
    step: int
    by_step: list[Counter[str]]  # of reasons
    hanging_tools: Counter[str]


@console_operation("reader", CountAborts, AbortCounts)
def count_aborts(engine: Engine, context: Context, query: CountAborts) -> AbortCounts:
    steps, step = SPANS[query.span]
    start = _start_of(query.span, engine.database.now())
    counts = AbortCounts(start, step, [Counter() for _ in range(steps)], Counter())
    for index, reason, tool, count in ConsoleQueries(engine.database).abort_counts(
        context.caller.tenant, start, step, steps
    ):
        counts.by_step[index][reason] += count
        if reason == "hanging":
            counts.hanging_tools[tool] += count
    return counts


class FindAborted(Slice):
    span: TimeSpan = "24h"
    tool: c.ShortText = ""


@dataclass(frozen=True)
class AbortedCalls:
    calls: list[CallRow]


@console_operation("reader", FindAborted, AbortedCalls)
def aborted_calls(engine: Engine, context: Context, query: FindAborted) -> AbortedCalls:
    """List the aborts of a span, newest first."""
    start, queries = _start_of(query.span, engine.database.now()), ConsoleQueries(engine.database)
    return AbortedCalls(queries.aborted_calls(context.caller.tenant, start, query.tool, query.limit, query.offset))


class FindNewest(c.Command):
    limit: c.PageSize
    before: Annotated[int, Field(ge=0, le=NO_LIMIT)] = NO_LIMIT
    before_id: c.ShortText = ""


@dataclass(frozen=True)
class Newest:
    conversations: list[ConversationInfo]


@console_operation("reader", FindNewest, Newest)
def newest_conversations(engine: Engine, context: Context, query: FindNewest) -> Newest:
    queries = ConsoleQueries(engine.database)
    rows = queries.newest_conversations(context.caller.tenant, query.before, query.before_id, query.limit)
    return Newest([show_conversation(row) for row in rows])


def _start_of(span: TimeSpan, now: int) -> int:
    """Steps begin on round times, and the last one holds `now`."""
    steps, step = SPANS[span]
    return (now // step + 1 - steps) * step
