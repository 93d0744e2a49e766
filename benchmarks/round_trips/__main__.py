"""Count the round trips to PostgreSQL of each piece of work, and time it when each of them takes longer.

It exits with 1 if a run takes more round trips than its work may.
"""

import argparse
import sys
from contextlib import ExitStack, closing
from statistics import median, median_low
from time import perf_counter
from urllib.parse import urlsplit

from benchmarks.peers.places import Place, places
from benchmarks.round_trips.counting import WARM_UP, count_trips
from benchmarks.round_trips.work import WORK, Setting
from benchmarks.tables import Bound, number, print_table
from tests.support.mock_model import MockModel
from tests.support.tcp_proxy import RoundTripProxy


def count_row(work, proxy, new_url, model_url, times):
    ours = count_trips(work.runs, proxy, new_url(), model_url, times)
    theirs = median_low(count_trips(work.peer_runs, proxy, new_url(), model_url, times)) if work.peer else ""
    most = Bound(most=work.most_trips).judge(max(ours))
    return [work.text, str(median_low(ours)), most, str(work.most_trips), work.peer, str(theirs)]


def time_row(work, proxy, new_url, model_url, times, delay):
    """turnlog and its peer take turns, and so do the two delays. The store has its defaults, and its own threads."""
    with ExitStack() as stack:
        sources = [
            stack.enter_context(closing(runs(Setting(new_url(), model_url, {}))))
            for runs in filter(None, (work.runs, work.peer_runs))
        ]
        spent = {(source, added): [] for source in sources for added in (0, delay)}
        for _ in range(WARM_UP + times):
            for (source, added), seconds in spent.items():
                proxy.delay = 0
                run = next(source)
                seconds.append(timed(run, proxy, added))
    near, far, *peer = (1000 * median(seconds[WARM_UP:]) for seconds in spent.values())
    beside = [*map(number, peer), number(peer[1] / far)] if peer else ["", "", ""]
    return [work.text, number(near), number(far), *beside]


def timed(run, proxy, delay):
    proxy.delay, began = delay, perf_counter()
    run()
    seconds, proxy.delay = perf_counter() - began, 0
    return seconds


def real_delay(proxy, url, delay):
    """A timer fires late, so measure what the proxy adds."""
    with Place(url).connect() as connection:
        near, far = (
            median(timed(lambda: connection.execute("SELECT"), proxy, added) for _ in range(101))
            for added in (0, delay)
        )
    return far - near


def main():
    names = {work.runs.__name__: work for work in WORK}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.round_trips", description=__doc__)
    parser.add_argument("only", nargs="?", choices=["counts", "times"])
    parser.add_argument("--work", nargs="+", choices=names, default=list(names))
    parser.add_argument("--runs", type=int, default=17, help="of each piece of work")
    parser.add_argument("--delay", type=float, default=2, help="in ms, added to each round trip")
    options = parser.parse_args()
    chosen, delay, missed = [names[name] for name in options.work], options.delay / 1000, False

    with ExitStack() as stack:
        new_place, model = stack.enter_context(places("postgres")), stack.enter_context(MockModel())
        proxy = stack.enter_context(closing(RoundTripProxy(urlsplit(new_place().url).port)))

        def new_url():
            return new_place().url.replace(f":{proxy.target}/", f":{proxy.port}/")

        if options.only != "times":
            rows = [count_row(work, proxy, new_url, model.url, options.runs) for work in chosen]
            head = ["Round trips of", "Usually", "At most", "Bound", "Peer", "The peer's, usually"]
            missed = print_table(head, rows)
        if options.only != "counts":
            rows = [time_row(work, proxy, new_url, model.url, options.runs, delay) for work in chosen]
            added = f"+{options.delay:g} ms"
            print_table(["Time in ms of", "Loopback", added, "Peer, loopback", f"Peer, {added}", "Speed-up"], rows)
            print(f"The proxy added {1000 * real_delay(proxy, new_url(), delay):.1f} ms to a round trip.\n")
    return missed


if __name__ == "__main__":
    sys.exit(main())
