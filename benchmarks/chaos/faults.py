"""The faults. Each returns once it has really happened, so none is counted that missed."""

import fcntl
import os
import resource
import signal
import struct
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from benchmarks.chaos.clients import LEASE
from benchmarks.chaos.cluster import REAPERS, SERVERS, WORKERS
from benchmarks.chaos.evidence import Outage
from tests.support.servers import wait_until

_CUTS = 5  # connections in one fault
_OUTAGE = (3, 3.5)  # seconds: longer than a lease, and than the gap by which turnlog knows an outage
_PAST_ALL_DEADLINES = 11  # seconds; turnlog and PostgreSQL give up on each other within 10
_FLOCK = struct.Struct("hhqqi4x")  # Linux's struct flock
_WAL_WRITE_LOCK = 120  # the byte of SQLite's -shm file that the writer locks


def kill_server(cluster, random):
    _kill(cluster, random.choice(SERVERS))


def kill_reaper(cluster, random):
    _kill(cluster, random.choice(REAPERS))


def kill_worker(cluster, random):
    _kill(cluster, random.choice(WORKERS))


def pause_worker(cluster, random):
    with _frozen(cluster.running[random.choice(WORKERS)].pid):
        time.sleep(LEASE * random.uniform(1.2, 2))


def cut_http_reply(cluster, random):
    _cut(cluster.fronts[random.choice(SERVERS)])


def cut_database_reply(cluster, random):
    _cut(cluster.database_proxy)


def crash_postgres(cluster, random):
    cluster.postgres.stop()
    cluster.postgres.start()
    cluster.await_calls()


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


def stop_all_servers(cluster, random):
    for name in SERVERS:
        cluster.kill(name)
    _sit_out(cluster, "servers", random.uniform(*_OUTAGE))
    for name in SERVERS:
        cluster.start(name)
    cluster.await_calls()


def stop_database(cluster, random):
    cluster.postgres.stop()
    _sit_out(cluster, "database", random.uniform(*_OUTAGE))
    cluster.postgres.start()
    cluster.await_calls()


def freeze_database(cluster, random):
    postmaster = int((cluster.postgres.folder / "data/postmaster.pid").read_text().split()[0])
    with _frozen(postmaster), _frozen(*_children(postmaster)):
        _sit_out(cluster, "database", _freeze_length(random))
    cluster.await_calls()


def freeze_writer(cluster, random):
    """Stop a server while it holds a write lock. On SQLite that is the only one, so nobody can heartbeat."""
    name, seconds = random.choice(SERVERS), _freeze_length(random)

    def caught():
        with _frozen(cluster.running[name].pid):
            time.sleep(0.02)  # for its last statement to finish
            if not _holds_a_write_lock(cluster, name):
                return False
            if cluster.configuration == "sqlite":
                _sit_out(cluster, "database", seconds)
            else:
                time.sleep(seconds)
            return True

    wait_until(lambda: time.sleep(0.03) or caught(), 180)
    cluster.await_calls()


def fail_over(cluster, random):
    """The primary's host dies. Patroni promotes the standby, and the old primary comes back to follow it."""
    primary, standby = cluster.pair.await_pair()
    cluster.await_calls()
    cluster.pair.kill(primary)
    began = time.time()
    cluster.outages.append(Outage("database", began, cluster.pair.await_promotion(standby)))
    cluster.pair.start(primary)
    cluster.await_calls()


# How often each fault comes in a round. Those that stop all work for seconds are rare.
_EVERYWHERE = {kill_server: 14, kill_reaper: 20, kill_worker: 20, pause_worker: 6, cut_http_reply: 24}
_ONE_POSTGRES = {
    skew_clock: 16,
    cut_database_reply: 20,
    crash_postgres: 3,
    stop_all_servers: 1,
    stop_database: 1,
    freeze_database: 1,
    freeze_writer: 1,
}
WEIGHTS = {
    # SQLite's clock is its one host's, so there is no second clock to skew.
    "sqlite": _EVERYWHERE | {fill_disk: 8, stop_all_servers: 2, freeze_writer: 1},
    "postgres": _EVERYWHERE | _ONE_POSTGRES,
    "pgbouncer": _EVERYWHERE | _ONE_POSTGRES,
    "patroni": _EVERYWHERE | {skew_clock: 16, fail_over: 3},
}


def deal(configuration, count, random):
    """Return so many faults: first each kind once, and then rounds in which each comes by its weight."""
    weights = WEIGHTS[configuration]
    dealt = random.sample(list(weights), len(weights))
    while len(dealt) < count:
        dealt += random.sample(list(weights), sum(weights.values()), counts=weights.values())
    return dealt[:count]


def _kill(cluster, name):
    cluster.kill(name)
    cluster.start(name)


def _cut(proxy):
    proxy.cuts_owed = _CUTS
    wait_until(lambda: not proxy.cuts_owed)


def _sit_out(cluster, what, seconds):
    """Let an outage that has begun last, and put it on record."""
    began = time.time()
    time.sleep(seconds)
    cluster.outages.append(Outage(what, began, time.time()))


def _freeze_length(random):
    return _PAST_ALL_DEADLINES if random.random() < 0.15 else random.uniform(*_OUTAGE)


@contextmanager
def _frozen(*pids):
    def send(number):
        for pid in pids:
            with suppress(ProcessLookupError):  # a backend of PostgreSQL's may just have left
                os.kill(pid, number)

    try:
        send(signal.SIGSTOP)
        yield
    finally:
        send(signal.SIGCONT)


def _children(parent):
    """Unlike pg_stat_activity, this also lists a backend that is only starting."""
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{parent}\n" in status.read_text():
                yield int(status.parent.name)


def _holds_a_write_lock(cluster, name):
    if cluster.configuration == "sqlite":
        with open(f"{cluster.file}-shm", "rb") as index:
            asked = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, _WAL_WRITE_LOCK, 1, 0)
            kind, *_, holder = _FLOCK.unpack(fcntl.fcntl(index, fcntl.F_GETLK, asked))
        return kind == fcntl.F_WRLCK and holder == cluster.running[name].pid
    with psycopg.connect(cluster.postgres.url) as connection:
        writing = "state = 'idle in transaction' AND backend_xid IS NOT NULL AND application_name = %s"
        return connection.execute(f"SELECT FROM pg_stat_activity WHERE {writing}", [name]).rowcount > 0
