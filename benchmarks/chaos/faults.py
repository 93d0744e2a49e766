"""The faults. Each returns once it has really happened, so none is counted that missed."""

import os
import resource
import signal
import time

from benchmarks.chaos.clients import LEASE
from benchmarks.chaos.cluster import REAPERS, SERVERS, WORKERS
from tests.support.servers import wait_until

_CUTS = 5  # connections in one fault


def kill_server(cluster, random):
    _kill(cluster, random.choice(SERVERS))


def kill_reaper(cluster, random):
    _kill(cluster, random.choice(REAPERS))


def kill_worker(cluster, random):
    _kill(cluster, random.choice(WORKERS))


def pause_worker(cluster, random):
    pid = cluster.running[random.choice(WORKERS)].pid
    os.kill(pid, signal.SIGSTOP)
    time.sleep(LEASE * random.uniform(1.2, 2))
    os.kill(pid, signal.SIGCONT)


def cut_http_reply(cluster, random):
    _cut(cluster.fronts[random.choice(SERVERS)])


def cut_database_reply(cluster, random):
    _cut(cluster.database_proxy)


def crash_postgres(cluster, random):
    cluster.postgres.stop()
    cluster.postgres.start()
    calls = sum(cluster.tally.calls)
    wait_until(lambda: sum(cluster.tally.calls) > calls)


def skew_clock(cluster, random):
    """Put one host's clock wrong by seconds or by an hour, and the others' right."""
    host = random.choice(SERVERS + REAPERS)
    seconds = random.choice([s for s in (-3600, -5, 5, 3600) if s != cluster.skews[host].value])
    for name, skew in cluster.skews.items():
        skew.value = seconds if name == host else 0


def fill_disk(cluster, random):
    """Let no file be written past a size, and lower that until a client is told 503."""
    pids = [cluster.running[name].pid for name in SERVERS + REAPERS]
    before, unlimited = sum(cluster.tally.unavailable), resource.getrlimit(resource.RLIMIT_FSIZE)
    size = int(os.path.getsize(f"{cluster.file}-wal") * random.random())

    def refused():
        nonlocal size
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, unlimited[1]))
        time.sleep(0.2)
        size //= 2
        return sum(cluster.tally.unavailable) > before

    wait_until(refused)
    for pid in pids:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, unlimited)


def deal(configuration, random):
    """Yield faults without end, each kind once in every round."""
    deck = [kill_server, kill_reaper, kill_worker, pause_worker, cut_http_reply]
    # SQLite's clock is its one host's, so there is no second clock to skew.
    deck += [fill_disk] if configuration == "sqlite" else [cut_database_reply, crash_postgres, skew_clock]
    while True:
        yield from random.sample(deck, len(deck))


def _kill(cluster, name):
    cluster.kill(name)
    cluster.start(name)


def _cut(proxy):
    proxy.cuts_owed = _CUTS
    wait_until(lambda: not proxy.cuts_owed)
