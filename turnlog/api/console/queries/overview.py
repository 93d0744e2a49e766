"""A tenant at a glance: its open calls, its recent aborts and its newest conversations."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from turnlog.api.console.queries import console_operation
from turnlog.domain import commands as c
from turnlog.domain.results import ConversationInfo
from turnlog.domain.times import SECOND
from turnlog.domain.tool_calls import CallRecord
from turnlog.projections.calls import call_from_row, state_from_bytes
from turnlog.services.engine import Context, Engine
from turnlog.services.operations.presenters import show_conversation
from turnlog.storage.recorder import NO_LIMIT

Standing = Literal["overdue", "working", "waiting"]
STANDINGS: tuple[Standing, ...] = ("overdue", "working", "waiting")  # numbered in this order by the query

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


class OpenCall(NamedTuple):
    standing: Standing
    since: int
    conversation_id: str
    version: int
    name: str
    state: str
    turn_id: str | None
    due_at: int | None


@dataclass(frozen=True)
class OpenCalls:
    calls: list[OpenCall]
    counts: dict[Standing, int]
    oldest: dict[Standing, int]


@console_operation("reader", FindOpen, OpenCalls)
def open_calls(engine: Engine, context: Context, query: FindOpen) -> OpenCalls:
    """Count the open calls, and list them: the overdue first, and the oldest first among equals."""
    now = engine.database.now()
    wanted = range(len(STANDINGS)) if query.standing is None else [STANDINGS.index(query.standing)]
    params = {
        "tenant": context.caller.tenant, "now": now, "cutoff": now - engine.rules.stale_after,
        "least": wanted[0], "most": wanted[-1], "limit": query.limit, "offset": query.offset,
    }  # fmt: skip
    found = OpenCalls([], dict.fromkeys(STANDINGS, 0), {})
    for number, *fields in engine.database.query("console_open_calls", params):
        row = OpenCall(STANDINGS[number], *fields)
        if row.conversation_id:
            found.calls.append(row)
        else:
            found.counts[row.standing], found.oldest[row.standing] = row.version, row.since
    return found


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
    params = {"tenant": context.caller.tenant, "start": start, "end": start + steps * step, "step": step}
    for index, reason, tool, count in engine.database.query("console_abort_counts", params):
        counts.by_step[index][reason] += count
        if reason == "hanging":
            counts.hanging_tools[tool] += count
    return counts


class FindAborted(Slice):
    span: TimeSpan = "24h"
    tool: c.ShortText = ""


@dataclass(frozen=True)
class AbortedCalls:
    calls: list[tuple[str, CallRecord]]  # each with its conversation's id


@console_operation("reader", FindAborted, AbortedCalls)
def aborted_calls(engine: Engine, context: Context, query: FindAborted) -> AbortedCalls:
    """List the aborts of a span, newest first."""
    params = {
        "tenant": context.caller.tenant, "start": _start_of(query.span, engine.database.now()), "tool": query.tool,
        "limit": query.limit, "offset": query.offset,
    }  # fmt: skip
    rows = engine.database.query("console_aborted_calls", params)
    return AbortedCalls([(row[0], call_from_row(row[1:])) for row in rows])


class FindNewest(c.Command):
    limit: c.PageSize
    before: Annotated[int, Field(ge=0, le=NO_LIMIT)] = NO_LIMIT
    before_id: c.ShortText = ""


@dataclass(frozen=True)
class Newest:
    conversations: list[ConversationInfo]


@console_operation("reader", FindNewest, Newest)
def newest_conversations(engine: Engine, context: Context, query: FindNewest) -> Newest:
    params = {
        "tenant": context.caller.tenant, "created_at": query.before, "conversation": query.before_id,
        "limit": query.limit,
    }  # fmt: skip
    rows = engine.database.query("console_newest_conversations", params)
    return Newest([show_conversation(id, state_from_bytes(state), lease) for id, lease, state in rows])


def _start_of(span: TimeSpan, now: int) -> int:
    """Steps begin on round times, and the last one holds `now`."""
    steps, step = SPANS[span]
    return (now // step + 1 - steps) * step
