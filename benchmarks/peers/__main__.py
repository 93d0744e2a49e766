"""Measure turnlog beside its peers. Run it on a machine that is doing nothing else.

It exits with 1 if a ratio misses its bound.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.peers import processes, report, serving, single, sweeps
from benchmarks.peers.places import places
from benchmarks.tables import DATABASES

PARTS = {
    "single": lambda new: single.measure(new, (100, 1000, 10_000)),
    "writers": lambda new: processes.writers(new, 500),
    "http": lambda new: serving.append_rate(new, 250),
    "cold": lambda new: processes.first_append(new, (1000, 10_000)),
    "idle": lambda new: sweeps.idle(new, (1000, 1_000_000)),
    "reaping": lambda new: sweeps.reaping(new, 10_000),
    "memory": lambda new: serving.memory(new, 100_000),
}
ON_REQUEST = ("memory",)  # it makes 200,000 requests


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=list(DATABASES))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=[p for p in PARTS if p not in ON_REQUEST])
    parser.add_argument("--chart", type=Path, help="write an SVG chart here; it needs the parts single and writers")
    options = parser.parse_args()
    if options.chart and not {"single", "writers"} <= set(options.parts):
        parser.error("--chart needs the parts single and writers")

    results = {database: {} for database in options.databases}
    for database, parts in results.items():
        for part in options.parts:
            print(f"{database}: {part}", file=sys.stderr)
            with places(database) as new_place:
                parts[part] = PARTS[part](new_place)
    missed = report.print_tables(results)
    if options.chart:
        options.chart.write_text(report.chart(results))
    return missed


if __name__ == "__main__":
    sys.exit(main())
