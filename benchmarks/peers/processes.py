"""Figures that need processes of their own: many writers at once, and a first append."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from statistics import median
from time import monotonic

from benchmarks.peers.contenders import CONTENDERS, Turnlog
from benchmarks.peers.workload import history

WRITERS = 8
START_LENGTH = 1000
ROUNDS = 3

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([__name__])


def writers(new_place, appends):
    """Return each contender's appends a second, with 8 processes on one database, each in its own conversation."""
    rates = {kind.name: [] for kind in CONTENDERS}
    for _ in range(ROUNDS):
        for kind in CONTENDERS:
            place = new_place()
            for number in range(WRITERS):
                with closing(kind(place, f"writer-{number}")) as store:
                    store.fill(history(START_LENGTH, number))
            with _context.Manager() as manager, ProcessPoolExecutor(WRITERS, _context) as pool:
                barrier = manager.Barrier(WRITERS, timeout=600)
                jobs = [pool.submit(_write, kind, place, number, appends, barrier) for number in range(WRITERS)]
                starts, ends = zip(*(job.result() for job in jobs), strict=True)
            rates[kind.name].append(WRITERS * appends / (max(ends) - min(starts)))
    return {name: median(each) for name, each in rates.items()}


def _write(kind, place, number, appends, barrier):
    messages = history(START_LENGTH + appends, number)
    with closing(kind(place, f"writer-{number}")) as store:
        barrier.wait()
        began = monotonic()
        store.append(messages[START_LENGTH:])
        ended = monotonic()
        barrier.wait()  # so that no check competes with a writer
        assert store.load() == messages, f"{kind.name} gave back another history"
    return began, ended


def first_append(new_place, sizes):
    """Return the seconds that a new process's first append takes, by the conversation's size."""
    places = {size: new_place() for size in sizes}
    for size, place in places.items():
        with closing(Turnlog(place, "cold")) as store:
            store.fill(history(size))
    times = {size: [] for size in sizes}
    with ProcessPoolExecutor(1, _context, max_tasks_per_child=1) as pool:
        for _ in range(11):
            for size, place in places.items():
                times[size].append(pool.submit(_append_once, place).result())
    return {size: median(each) for size, each in times.items()}


def _append_once(place):
    with closing(Turnlog(place, "cold")) as store:
        return store.append(history(1))[0]
