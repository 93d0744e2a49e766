"""Time a whole read by a newly opened store, beside the Agents SDK's session with the same messages.

Both give Python objects, which are compared with the expected messages. A figure is the median of its samples, in
which the two take turns. It exits with 1 if a speed-up misses its bound.
"""

import argparse
import gc
import sys
from contextlib import closing
from itertools import islice
from statistics import median
from time import perf_counter

import turnlog
from benchmarks.cold_reads.cases import CASES
from benchmarks.peers.contenders import AgentsSDK
from benchmarks.peers.places import places
from benchmarks.tables import DATABASES, Bound, number, print_table


def measure(new_place, case, length, samples):
    """Return the milliseconds of turnlog and of the Agents SDK."""
    url, peer_place, copied = new_place().url, new_place(), 0
    ours, theirs = [], []
    for id, expected in islice(case.samples(url, case, length), samples):
        with closing(AgentsSDK(peer_place, "peer")) as session:
            session.fill(expected[copied:])
            copied = len(expected)
        with turnlog.connect(url) as store:
            chat = store.conversation(id)
            ours.append(checked(lambda chat=chat: chat.transcript(case.read_as).messages, expected))
        with closing(AgentsSDK(peer_place, "peer")) as session:
            theirs.append(checked(session.load, expected))
    return 1000 * median(ours), 1000 * median(theirs)


def checked(load, expected):
    gc.collect()
    began = perf_counter()
    loaded = load()
    seconds = perf_counter() - began
    assert loaded == expected, "a read gave back another history"
    return seconds


def main():
    names = {case.name: case for case in CASES}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cold_reads", description=__doc__)
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=list(DATABASES))
    parser.add_argument("--cases", nargs="+", choices=names, default=list(names))
    parser.add_argument("--turns", type=int, default=200, help="at the first sample")
    parser.add_argument("--samples", type=int, default=13)
    options = parser.parse_args()
    gc.freeze()  # the heap holds both sides' modules, and neither should pay for walking that

    head, rows = ["Cold read"], {name: [names[name].text] for name in options.cases}
    for database in options.databases:
        head += [f"{DATABASES[database]}: speed-up", "ms", "Peer, ms"]
        with places(database) as new_place:
            for name, row in rows.items():
                ours, theirs = measure(new_place, names[name], options.turns, options.samples)
                bound = Bound(least=names[name].least)
                row += [bound.judge(theirs / ours), number(ours), number(theirs)]
    return print_table(head, rows.values())


if __name__ == "__main__":
    sys.exit(main())
