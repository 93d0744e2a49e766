"""One run: load, faults, a quiet end, and the dump of the log that the checker reads."""

import json
import random
import time
from functools import partial
from typing import NamedTuple
from urllib.parse import quote

from benchmarks.chaos import clients
from benchmarks.chaos.cluster import REAPERS, SERVERS
from benchmarks.chaos.workloads import WORKLOADS
from tests.support.servers import wait_until


class Plan(NamedTuple):
    configuration: str
    seed: int
    size: int  # in calls or messages
    faults: list
    bug: str | None = None
    mends: bool = True  # the reapers or workers get time at the end, and `turnlog verify` runs
    workload: str = "clients"


def run(plan, folder, report):
    """Leave the evidence in `folder`. Returns what `turnlog verify` has to complain of."""
    chance = random.Random(f"{plan.seed} {plan.configuration}")
    with WORKLOADS[plan.workload].cluster(plan.configuration, folder, plan.seed, plan.bug) as cluster:
        cluster.open()
        for number, fault in enumerate(plan.faults, 1):
            cluster.await_work(plan.size * number // (len(plan.faults) + 1))
            began = time.time()
            fault(cluster, chance)
            with (folder / "faults.log").open("a") as log:
                print(f"{began:.3f} {time.time():.3f} {fault.__name__}", file=log)
            report(number, sum(cluster.tally.made))
        cluster.await_work(plan.size)
        (folder / "outages.jsonl").write_text("".join(json.dumps(o._asdict()) + "\n" for o in cluster.outages))

        cluster.wind_down(plan.mends)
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


def _dump(cluster, path):
    with path.open("w") as dump:
        for conversation in cluster.pages("/v1/conversations?", "conversations"):
            id = quote(conversation["id"], safe="")
            aborted = cluster.pages(f"/v1/calls?state=aborted&conversation_id={id}&", "calls")
            transcript = cluster.get(f"/v1/conversations/{id}/transcript?format=openai-chat")
            fields = {
                "events": list(cluster.pages(f"/v1/conversations/{id}/events?", "events")),
                "transcript": transcript | {"read_at": time.time()},
                "settled": {call["key"]: call["settled"] for call in aborted},
                "stale_after": clients.STALE_AFTER,
            }
            print(json.dumps({"id": conversation["id"], **fields}), file=dump)
