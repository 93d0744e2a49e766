"""Counting the round trips of a piece of work, so that each count can be repeated."""

from contextlib import closing
from itertools import islice
from unittest.mock import patch

from benchmarks.round_trips.work import Setting
from turnlog.client.heartbeats import _Heartbeats
from turnlog.services.store_monitor import StoreMonitor

# In runs. A store's first write to a table asks for its columns' types, and the first rendering comes in about the 8th.
WARM_UP = 10


def count_trips(runs, proxy, url, model_url, times, **options):
    """Return the round trips of each of so many warm runs, with the writes that a run causes in the background.

    The store's monitor and its heartbeats are held still, as they go by the clock and not by the work. The pool has
    one connection, so that no run is the one that happens to prepare its statements on a second.
    """
    counts = []
    with (
        patch.object(StoreMonitor, "_look", return_value=True),
        patch.object(_Heartbeats, "_beat"),
        closing(runs(Setting(url, model_url, {"pool_size": 1, **options}))) as source,
    ):
        for run in islice(source, WARM_UP):
            run()
        proxy.trips_when_quiet()
        for run in islice(source, times):
            before = proxy.trips
            run()
            counts.append(proxy.trips_when_quiet() - before)
    return counts
