"""A tenant's calls: the open, the aborted, the unsettled and the settled, each with its totals by tool."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from turnlog.console.queries import console_operation, read_among, stale_as_of
from turnlog.console.queries.events import read_arguments, read_event
from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.times import SECOND
from turnlog.domain.tool_calls import CallRecord, Known, Settled, idempotency_key
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.cursors import AFTER_ANY_ID
from turnlog.services.settling.export_text import keys_in
from turnlog.storage.database import stream_id
from turnlog.storage.queries.console import CallSlice, ConsoleQueries, OpenCall, Standing, ToolTotal
from turnlog.storage.queries.lists import CallRow
from turnlog.storage.queries.settling import KeyedCalls

TimeSpan = Literal["1h", "24h", "7d"]
# Each span as a number of steps, and the length of one.
SPANS: dict[TimeSpan, tuple[int, int]] = {
    "1h": (60, 60 * SECOND),
    "24h": (48, 1800 * SECOND),
    "7d": (56, 10_800 * SECOND),
}


class ToolTotals:
    """Counts of calls by tool and by group, which is a standing or an outcome. None stands for all of either."""

    def __init__(self, totals: Iterable[ToolTotal]) -> None:
        self._totals = list(totals)

    def by_tool(self, group: str | None = None) -> Counter[str]:
        counts = Counter[str]()
        for total in sorted(self._totals):
            if group in (None, total.group):
                counts[total.tool] += total.calls
        return counts

    def count(self, group: str | None = None, tool: str | None = None) -> int:
        return sum(total.calls for total in self._totals if group in (None, total.group) and tool in (None, total.tool))

    def oldest(self, group: str | None = None) -> int:
        return min(total.oldest for total in self._totals if group in (None, total.group))


class FindCalls(c.Command):
    tool: c.ShortText = ""
    limit: c.Count
    offset: c.Count = 0

    @property
    def page(self) -> CallSlice:
        return CallSlice(self.tool, self.limit, self.offset)


class FindOpen(FindCalls):
    standing: Standing | None = None


@dataclass(frozen=True)
class OpenCalls:
    calls: list[OpenCall]
    totals: ToolTotals


@console_operation("reader", FindOpen, OpenCalls)
def open_calls(engine: Engine, context: Context, query: FindOpen) -> OpenCalls:
    """List the calls that have no output: the overdue first, and the oldest first among equals."""
    calls, totals = ConsoleQueries(engine.database).open_calls(stale_as_of(engine, context), query.standing, query.page)
    return OpenCalls(calls, ToolTotals(totals))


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
    for found in ConsoleQueries(engine.database).abort_counts(context.caller.tenant, start, step, steps):
        counts.by_step[found.step][found.reason] += found.calls
        if found.reason == "hanging":
            counts.hanging_tools[found.tool] += found.calls
    return counts


class FindAborted(FindCalls):
    span: TimeSpan = "24h"
    outcome: Known | None = None


@dataclass(frozen=True)
class AbortedCalls:
    calls: list[CallRow]
    totals: ToolTotals


@console_operation("reader", FindAborted, AbortedCalls)
def aborted_calls(engine: Engine, context: Context, query: FindAborted) -> AbortedCalls:
    """List the aborts of a span, newest first."""
    tenant, queries = context.caller.tenant, ConsoleQueries(engine.database)
    start = _start_of(query.span, engine.database.now())
    calls = queries.aborted_calls(tenant, start, query.outcome or "", query.page)
    totals = queries.abort_totals(tenant, start)
    return AbortedCalls(calls(), ToolTotals(totals()))


class ListedCall(NamedTuple):
    conversation_id: str
    call: CallRecord
    idempotency_key: str
    arguments: str | None
    event: ev.CallSettled | None  # the settlement that stands


@dataclass(frozen=True)
class ListedCalls:
    calls: list[ListedCall]
    totals: ToolTotals


@console_operation("reader", FindCalls, ListedCalls)
def unsettled_calls(engine: Engine, context: Context, query: FindCalls) -> ListedCalls:
    """List the calls that may have run, oldest first: those of one conversation, or all of the tenant's."""
    tenant, queries = context.caller.tenant, ConsoleQueries(engine.database)
    ids = (context.conversation_id, context.conversation_id or AFTER_ANY_ID)
    totals = queries.unsettled_totals(tenant, ids)
    rows = queries.unsettled_calls(tenant, ids, query.page)() if query.limit else []
    return ListedCalls(_listed(engine, tenant, rows), ToolTotals(totals()))


class FindSettled(FindCalls):
    outcome: Settled | None = None


@console_operation("reader", FindSettled, ListedCalls)
def settled_calls(engine: Engine, context: Context, query: FindSettled) -> ListedCalls:
    """List the calls that were once in doubt, the latest finding first. Forks' copies are left out."""
    tenant, queries = context.caller.tenant, ConsoleQueries(engine.database)
    totals, rows = queries.settled_totals(tenant), queries.settled_calls(tenant, query.outcome or "", query.page)
    return ListedCalls(_listed(engine, tenant, rows()), ToolTotals(totals()))


class FindByKey(c.Command):
    text: str


@dataclass(frozen=True)
class CallsByKey:
    calls: list[ListedCall]


@console_operation("reader", FindByKey, CallsByKey)
def calls_by_key(engine: Engine, context: Context, query: FindByKey) -> CallsByKey:
    """Find the calls, in any state, whose idempotency keys are in a text. A text with none costs no query."""
    tenant, keys = context.caller.tenant, keys_in(query.text)
    found = KeyedCalls(engine.database).find(tenant, keys)
    return CallsByKey(_listed(engine, tenant, [found[key] for key in keys if key in found]))


def _listed(engine: Engine, tenant: str, rows: list[CallRow]) -> list[ListedCall]:
    arguments, settlements = read_arguments(engine, tenant, rows), _settlements(engine, tenant, rows)
    return [
        ListedCall(
            id,
            call,
            idempotency_key(stream_id(tenant, id), call),
            arguments.get((id, call.key)),
            settlements.get((id, call.key)),
        )
        for id, call in rows
    ]


def _settlements(engine: Engine, tenant: str, rows: list[CallRow]) -> dict[tuple[str, str], ev.CallSettled]:
    places = [(id, call.output_version) for id, call in rows if call.settled and call.digest is None]
    return {(id, event.key): event for id, event in read_among(engine, tenant, places) if type(event) is ev.CallSettled}


@dataclass(frozen=True)
class LastWord:
    conversation_id: str
    call: CallRecord
    event: ev.DomainEvent | None  # the newest with an output, an abort or a settlement for it


@console_operation("reader", c.Nothing, LastWord)
def last_word(engine: Engine, context: Context, query: c.Nothing) -> LastWord:
    """Read what the log says of a call now. A form's result is told from this, and not from what the form asked."""
    call = engine.decide(context, lambda conversation: conversation.find_call(CallRef(context.target)), dry_run=True)
    return LastWord(context.conversation_id, call, read_event(engine, context.stream, call.output_version))


def _start_of(span: TimeSpan, now: int) -> int:
    """Steps begin on round times, and the last one holds `now`."""
    steps, step = SPANS[span]
    return (now // step + 1 - steps) * step
