"""The faults that strike all workers at once, and the mix of these with the others."""

import json
import time

from benchmarks.chaos import faults
from benchmarks.chaos.agents.evidence import Deploy
from benchmarks.chaos.clients import LEASE
from benchmarks.chaos.cluster import WORKERS


def kill_all_workers(cluster, random):
    for name in WORKERS:
        cluster.kill(name)
    for name in WORKERS:
        cluster.start(name)


def deploy(cluster, random):
    """SIGTERM to all workers, and new ones once all have gone. A calm comes first, so no other fault is to blame."""
    time.sleep(LEASE / 2)
    calm_since = time.time()
    time.sleep(LEASE)
    began = time.time()
    for name in WORKERS:
        cluster.running[name].terminate()
    cluster.await_exit(WORKERS)
    with (cluster.folder / "deploys.jsonl").open("a") as log:
        print(json.dumps(Deploy(calm_since, began, time.time())._asdict()), file=log)
    for name in WORKERS:
        cluster.start(name)


_WORKERS = {faults.kill_worker: 40, faults.pause_worker: 20, kill_all_workers: 10, deploy: 15}
WEIGHTS = {configuration: weights | _WORKERS for configuration, weights in faults.WEIGHTS.items()}
# A short run leaves most faults of servers and databases to the other workload.
SHORT = {
    "sqlite": [*_WORKERS, faults.cut_http_reply],
    "postgres": [*_WORKERS, faults.crash_postgres, faults.kill_server],
    "pgbouncer": [*_WORKERS, faults.cut_database_reply],
    "patroni": [faults.fail_over, deploy],
}
