"""One run: load, faults, a quiet end, and the dump of the log that the checker reads."""

import json
import random
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from benchmarks.chaos import clients
from benchmarks.chaos.cluster import REAPERS, SERVERS, WORKERS, Cluster
from tests.support.servers import wait_until

_MENDING_SECONDS = 90


class Plan(NamedTuple):
    configuration: str
    seed: int
    calls: int
    faults: list
    bug: str | None = None
    mends: bool = True  # the reapers get time at the end, and `turnlog verify` runs


def run(plan, folder, report):
    """Leave the evidence in `folder`. Returns what `turnlog verify` has to complain of."""
    chance = random.Random(f"{plan.seed} {plan.configuration}")
    with Cluster(plan.configuration, folder, plan.seed, plan.bug) as cluster:
        cluster.open()
        for number, fault in enumerate(plan.faults, 1):
            cluster.await_calls(plan.calls * number // (len(plan.faults) + 1))
            began = time.time()
            fault(cluster, chance)
            with (folder / "faults.log").open("a") as log:
                print(f"{began:.3f} {time.time():.3f} {fault.__name__}", file=log)
            report(number, sum(cluster.tally.calls))
        cluster.await_calls(plan.calls)
        (folder / "outages.jsonl").write_text("".join(json.dumps(o._asdict()) + "\n" for o in cluster.outages))

        # The workers die in mid-turn, and only the reapers are left to mend that.
        for name in WORKERS:
            cluster.kill(name)
        with suppress(AssertionError):  # the checker will say what hangs
            wait_until(lambda: not plan.mends or _is_quiet(cluster), _MENDING_SECONDS)
        cluster.require_alive()
        for name in SERVERS + REAPERS:
            cluster.kill(name)
        cluster.bug, cluster.skews[SERVERS[0]].value = None, 0
        cluster.start(SERVERS[0])  # with nothing cached
        pages = cluster.tally.empty_pages.value + 2  # the first may have been read before the last write
        wait_until(lambda: cluster.require_alive() and cluster.tally.empty_pages.value >= pages, 600)
        cluster.kill("follower")
        dump = partial(_dump, cluster, folder / "log.jsonl")
        return cluster.verify(meanwhile=dump) if plan.mends else dump()


def _is_quiet(cluster):
    time.sleep(clients.LEASE)  # also lets a dead worker's last request land
    busy = any(c["open_calls"] or c["turn_id"] for c in _pages(cluster, "/v1/conversations?", "conversations"))
    return not busy and not any(_pages(cluster, "/v1/calls?state=detached&", "calls"))


def _pages(cluster, path, field):
    page = cluster.get(f"{path}limit=1000")
    yield from page[field]
    while page["next_cursor"]:
        page = cluster.get(f"{path}limit=1000&cursor={page['next_cursor']}")
        yield from page[field]


def _dump(cluster, path):
    with path.open("w") as dump:
        for conversation in _pages(cluster, "/v1/conversations?", "conversations"):
            id = conversation["id"]
            aborted = _pages(cluster, f"/v1/calls?state=aborted&conversation_id={id}&", "calls")
            transcript = cluster.get(f"/v1/conversations/{id}/transcript?format=openai-chat")
            fields = {
                "events": list(_pages(cluster, f"/v1/conversations/{id}/events?", "events")),
                "transcript": transcript | {"read_at": time.time()},
                "settled": {call["key"]: call["settled"] for call in aborted},
                "stale_after": clients.STALE_AFTER,
            }
            print(json.dumps({"id": id, **fields}), file=dump)
