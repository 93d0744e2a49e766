"""One writer: append, load and disk as a conversation grows, with the contenders taking turns."""

import gc
from contextlib import ExitStack, closing
from statistics import median
from time import perf_counter

import orjson

from benchmarks.peers.contenders import CONTENDERS, AgentsSDK, Turnlog
from benchmarks.peers.workload import FORMAT, TURN, history

BLOCK = 50  # appends before the next contender has its go
WINDOW = 500  # the appends that lead up to a size, and are timed for it
LOADS = 7
NAME = "ticket-42"


def measure(new_place, sizes):
    """Return seconds for each append, load and next transcript, and bytes on disk, by size and contender."""
    messages = history(max(sizes) + TURN)
    places = {kind: new_place() for kind in CONTENDERS}
    figures = {"append": {}, "load": {}}
    with ExitStack() as stack:
        stores = [stack.enter_context(closing(kind(place, NAME))) for kind, place in places.items()]
        done = 0
        for size in sizes:
            start = max(done, size - WINDOW)
            for store in stores:
                store.append(messages[done:start])
            times = {store.name: [] for store in stores}
            for block in range(start, size, BLOCK):
                for store in stores:
                    times[store.name] += store.append(messages[block : min(size, block + BLOCK)])
            figures["append"][size] = {name: _typical(each) for name, each in times.items()}
            figures["load"][size] = _loads(places, messages[:size])
            done = size
        figures["disk"] = {kind.name: place.disk() for kind, place in places.items()}
        figures["next"] = _next_transcript({type(store): store for store in stores}, messages[:done])
    return figures


def _typical(times):
    """The median turn's time for each append, so that cheap and dear messages all count."""
    return median(sum(times[start : start + TURN]) for start in range(0, len(times), TURN)) / TURN


def _loads(places, expected):
    """Each load is the first of a newly opened store, so nothing is cached but the database's own pages."""
    times = {kind.name: [] for kind in places}
    for _ in range(LOADS):
        for kind, place in places.items():
            with closing(kind(place, NAME)) as store:
                seconds, loaded = _timed(store.load)
            assert loaded == expected, f"{kind.name} gave back another history"
            times[kind.name].append(seconds)
            del loaded
    return {name: median(each) for name, each in times.items()}


def _next_transcript(stores, expected):
    ours, theirs = stores[Turnlog], stores[AgentsSDK]
    ours.load()
    times = {ours.name: [], theirs.name: []}
    for number in range(LOADS):
        expected = [*expected, {"role": "user", "content": f"One more, number {number}."}]
        for store in (ours, theirs):
            store.append(expected[-1:])
        seconds, text = _timed(lambda: ours.chat.transcript(FORMAT).messages_json)
        assert orjson.loads(text) == expected
        times[ours.name].append(seconds)
        times[theirs.name].append(_timed(theirs.load)[0])  # it is not charged for encoding them again
    return {name: median(each) for name, each in times.items()}


def _timed(work):
    # The heap holds every contender's modules and the input. Nobody should pay for walking that.
    gc.collect()
    gc.freeze()
    began = perf_counter()
    result = work()
    seconds = perf_counter() - began
    gc.unfreeze()
    return seconds, result
