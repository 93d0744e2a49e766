"""Figures of the reaper: an idle sweep, and a busy one."""

from contextlib import ExitStack, closing
from statistics import median
from time import perf_counter

import turnlog
from benchmarks.peers.contenders import Turnlog
from benchmarks.peers.workload import FORMAT, history
from turnlog.projections.calls import CALL_COLUMNS
from turnlog.services.engine import open_engine
from turnlog.services.repair.reaper import Reaper

CALLS_EACH = 1000


def idle(new_place, counts):
    """Return the seconds of a sweep that finds nothing, by the number of closed calls in the database."""
    times = {count: [] for count in counts}
    with ExitStack() as stack:
        reapers = {}
        for count in counts:
            place = new_place()
            _seed_closed_calls(place, count)
            reapers[count] = Reaper(stack.enter_context(closing(open_engine(place.url))))
        for _ in range(101):
            for count, reaper in reapers.items():
                began = perf_counter()
                reaper.sweep()
                times[count].append(perf_counter() - began)
    return {count: median(each) for count, each in times.items()}


def _seed_closed_calls(place, count):
    """Append one conversation, and copy its calls in SQL. A sweep reads no events, so those are not copied."""
    with closing(Turnlog(place, "seed")) as store:
        store.fill(history(CALLS_EACH * 5 // 2))
    columns = ", ".join(CALL_COLUMNS)
    place.sql(
        f"WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {count // CALLS_EACH}) "
        f"INSERT INTO turnlog_calls (tenant, conversation, {columns}) "
        f"SELECT tenant, 'copy-' || n, {columns} FROM copies, turnlog_calls WHERE n > 1"
    )
    if not place.is_sqlite:
        place.sql("ANALYZE")  # as autovacuum would have, over the time that it takes to make so many
    assert place.sql("SELECT count(*) FROM turnlog_calls WHERE closed_at IS NOT NULL") == [(count,)]


def reaping(new_place, count):
    """Return the rate of a cold reaper with one stale call in each conversation, and that of appends around it."""
    place, messages = new_place(), history(4000)
    question, response = messages[:2]
    with turnlog.connect(place.url) as store:
        for number in range(count):
            hanging = response | {"tool_calls": response["tool_calls"][:1]}
            store.conversation(f"stale-{number}").append([question, hanging], FORMAT)
    with closing(Turnlog(place, "busy")) as store, closing(open_engine(place.url, stale_after=0)) as engine:
        times = store.append(messages[:2000])
        began = perf_counter()
        aborted = Reaper(engine).sweep().aborted_total
        seconds = perf_counter() - began
        times += store.append(messages[2000:])
    assert aborted == count
    return {"reaped": count / seconds, "appended": len(times) / sum(times)}
