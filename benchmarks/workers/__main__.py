"""Time how soon a worker asks the model, and its idle poll, embedded and over HTTP on both databases.

It exits with 1 if a figure misses its bound.
"""

import argparse
import asyncio
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.peers.places import places
from benchmarks.tables import DATABASES, Bound, number, print_table
from benchmarks.workers import delays, idle
from tests.support.servers import server_process

WAYS = ("embedded", "over HTTP")
DELAYS = {  # in milliseconds
    "From `send` to the model's request, in one process": (delays.in_one_process, "sends", Bound(most=50)),
    "From `send` to the model's request, in two processes": (delays.in_two_processes, "sends", Bound(most=300)),
    "From a dead turn's lease's end to the model's request": (delays.after_a_death, "deaths", Bound(most=1000)),
}
GROWTH = Bound(most=2)


@contextmanager
def reached(place, way):
    """Yield the URL that a store connects to."""
    if way == "embedded":
        yield place.url
        return
    with tempfile.TemporaryDirectory() as folder, server_process(Path(folder) / "log", "--db", place.url) as server:
        yield server.url


def delay_rows(new_place, options):
    rows = [[text, f"{bound.most:,}"] for text, (_, _, bound) in DELAYS.items()]
    for way in WAYS:
        with reached(new_place(), way) as url:
            for row, (measure, samples, bound) in zip(rows, DELAYS.values(), strict=True):
                times = [1000 * seconds for seconds in asyncio.run(measure(url, getattr(options, samples)))]
                row += [bound.judge(median(times)), bound.judge(max(times))]
    return rows


def idle_rows(new_place, options):
    few, many = idle.fill(new_place(), idle.FEW), idle.fill(new_place(), options.conversations)
    for way in WAYS:
        with reached(few, way) as small, reached(many, way) as large:
            times = asyncio.run(idle.polls([small, large], options.polls))
        figures = [number(1000 * pick(each)) for each in times for pick in (median, max)]
        yield [way, *figures, GROWTH.judge(median(times[1]) / median(times[0]))]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.workers", description=__doc__)
    parser.add_argument("--only", choices=DATABASES)
    parser.add_argument("--sends", type=int, default=50)
    parser.add_argument("--deaths", type=int, default=8)
    parser.add_argument("--polls", type=int, default=300)
    parser.add_argument("--conversations", type=int, default=1_000_000)
    options, missed = parser.parse_args(), False
    for database in [options.only] if options.only else DATABASES:
        name, sizes = DATABASES[database], (idle.FEW, options.conversations)
        with places(database) as new_place:
            head = [f"{name}, ms", "Bound", *(f"{text}, {way}" for way in WAYS for text in ("Median", "Worst"))]
            missed |= print_table(head, delay_rows(new_place, options))
            columns = [f"{text} among {size:,}" for size in sizes for text in ("Median", "Worst")]
            head = [f"An idle poll on {name}, ms", *columns, "Ratio of medians"]
            missed |= print_table(head, list(idle_rows(new_place, options)))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
