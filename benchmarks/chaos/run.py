"""One run: load, faults, a quiet end, and the dump of the log that the checker reads."""

import json
import random
import time
from collections import Counter
from contextlib import suppress

from benchmarks.chaos import clients, faults
from benchmarks.chaos.cluster import REAPERS, SERVERS, WORKERS, Cluster
from tests.support.servers import wait_until

_SETTLING_SECONDS = 30


def run(configuration, folder, *, seed, calls, fault_count, bug, report):
    """Leave the evidence in `folder`. Returns the faults by kind, and what `turnlog verify` has to complain of."""
    chance, done = random.Random(f"{seed} {configuration}"), Counter()
    with Cluster(configuration, folder, seed, bug) as cluster:
        cluster.open()
        for number, fault in zip(range(1, fault_count + 1), faults.deal(configuration, chance), strict=False):
            _await_calls(cluster, calls * number // (fault_count + 1))
            fault(cluster, chance)
            done[fault.__name__.replace("_", " ")] += 1
            report(number, sum(cluster.tally.calls))
        _await_calls(cluster, max(calls, sum(cluster.tally.calls) + 1))

        # The workers die in mid-turn, and only the reapers are left to mend that.
        for name in WORKERS:
            cluster.kill(name)
        with suppress(AssertionError):  # the checker will say what hangs
            wait_until(lambda: _is_quiet(cluster), _SETTLING_SECONDS)
        cluster.require_alive()
        for name in SERVERS + REAPERS:
            cluster.kill(name)
        cluster.bug, cluster.skews[SERVERS[0]].value = None, 0
        cluster.start(SERVERS[0])  # with nothing cached
        _dump(cluster, folder / "log.jsonl")
        return done, cluster.verify()


def _await_calls(cluster, wanted):
    """Wait for as long as the clients get on. A minute without a new call fails the run."""
    while (made := sum(cluster.tally.calls)) < wanted:
        wait_until(lambda: cluster.require_alive() and sum(cluster.tally.calls) > made)


def _is_quiet(cluster):
    time.sleep(clients.LEASE)  # also lets a dead worker's last request land
    return not any(c["open_calls"] or c["turn_id"] for c in _pages(cluster, "/v1/conversations", "conversations"))


def _pages(cluster, path, field):
    page = cluster.get(f"{path}?limit=1000")
    yield from page[field]
    while page["next_cursor"]:
        page = cluster.get(f"{path}?limit=1000&cursor={page['next_cursor']}")
        yield from page[field]


def _dump(cluster, path):
    with path.open("w") as dump:
        for conversation in _pages(cluster, "/v1/conversations", "conversations"):
            base = f"/v1/conversations/{conversation['id']}"
            events = list(_pages(cluster, f"{base}/events", "events"))
            transcript = cluster.get(f"{base}/transcript?format=openai-chat") | {"read_at": time.time()}
            fields = {"events": events, "transcript": transcript, "stale_after": clients.STALE_AFTER}
            print(json.dumps({"id": conversation["id"], **fields}), file=dump)
