"""The faults. Each returns once it has really happened, so none is counted that missed."""

import fcntl
import os
import resource
import signal
import sqlite3
import struct
import time
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

import psycopg

from benchmarks.chaos.clients import LEASE
from benchmarks.chaos.cluster import REAPERS, SERVERS, WORKERS
from benchmarks.chaos.evidence import Outage
from tests.support.servers import wait_until

_CUTS = 5  # connections in one fault
_OUTAGE = (3, 3.5)  # seconds: longer than a lease, and than the gap by which turnlog knows an outage
_PAST_ALL_DEADLINES = 11  # seconds; turnlog and PostgreSQL give up on each other within 10
_GAPS = (0, 0.1, 0.5)  # seconds between two outages in a row
_TO_RECONNECT = 0.5  # seconds; PgBouncer refuses a new process until it has found the database again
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
    cluster.await_work()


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
    with _servers_away(cluster):
        time.sleep(random.uniform(*_OUTAGE))
    cluster.await_work()


def stop_database(cluster, random):
    with _database_stopped(cluster):
        time.sleep(random.uniform(*_OUTAGE))
    cluster.await_work()


def freeze_database(cluster, random):
    with _database_frozen(cluster):
        time.sleep(_freeze_length(random))
    cluster.await_work()


def overlap_outages(cluster, random):
    """The database is away for longer than a reaper waits for servers. They die meanwhile, and come back later.

    One reaper lives through it all. The other is replaced, by one that has seen nothing of the database's outage.
    """
    reaper = random.choice(REAPERS)
    with ExitStack() as servers:
        with _database_away(cluster, random):
            time.sleep(_PAST_ALL_DEADLINES - 1)
            servers.enter_context(_servers_away(cluster))
            cluster.kill(reaper)
            time.sleep(1)
        time.sleep(_TO_RECONNECT)
        cluster.start(reaper)
        time.sleep(random.uniform(*_OUTAGE))
    cluster.await_work()


def chain_outages(cluster, random):
    """Three outages in a row, of both kinds, with too little time between them to count on a heartbeat."""
    kinds = [partial(_database_away, cluster, random), partial(_servers_away, cluster)]
    for outage in random.sample([*kinds, random.choice(kinds)], 3):
        with outage():
            time.sleep(random.uniform(*_OUTAGE))
        time.sleep(random.choice(_GAPS))
    cluster.await_work()


def freeze_writer(cluster, random):
    """Stop a server while it holds a write lock. On SQLite that is the only one, so nobody can heartbeat."""
    name, seconds = random.choice(SERVERS), _freeze_length(random)

    def caught():
        with _frozen(cluster.running[name].pid):
            time.sleep(0.02)  # for its last statement to finish
            if not _holds_a_write_lock(cluster, name):
                return False
            with _on_record(cluster, "database") if cluster.configuration == "sqlite" else nullcontext():
                time.sleep(seconds)
            return True

    wait_until(lambda: time.sleep(0.03) or caught(), 180)
    cluster.await_work()


def fail_over(cluster, random):
    """The primary's host dies. Patroni promotes the standby, and the old primary comes back to follow it."""
    primary, standby = cluster.pair.await_pair()
    cluster.await_work()
    cluster.pair.kill(primary)
    began = time.time()
    cluster.outages.append(Outage("database", began, cluster.pair.await_promotion(standby)))
    cluster.pair.start(primary)
    cluster.await_work()


# How often each fault comes in a round. Those that stop all work for seconds are rare.
_EVERYWHERE = {kill_server: 14, kill_reaper: 20, kill_worker: 20, pause_worker: 6, cut_http_reply: 24}
_IN_SEQUENCE = {overlap_outages: 1, chain_outages: 1}
_ONE_POSTGRES = _IN_SEQUENCE | {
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
    "sqlite": _EVERYWHERE | _IN_SEQUENCE | {fill_disk: 8, stop_all_servers: 2, freeze_writer: 1},
    "postgres": _EVERYWHERE | _ONE_POSTGRES,
    "pgbouncer": _EVERYWHERE | _ONE_POSTGRES,
    "patroni": _EVERYWHERE | {skew_clock: 16, fail_over: 3},
}


def deal(weights, count, random):
    """Return so many faults: first each kind once, and then rounds in which each comes by its weight."""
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


@contextmanager
def _on_record(cluster, what):
    """Put on record an outage that has begun, and lasts as long as the block."""
    began = time.time()
    yield
    cluster.outages.append(Outage(what, began, time.time()))


@contextmanager
def _servers_away(cluster):
    for name in SERVERS:
        cluster.kill(name)
    with _on_record(cluster, "servers"):
        yield
    for name in SERVERS:
        cluster.start(name)


def _database_away(cluster, random):
    if cluster.configuration == "sqlite":
        return _file_locked(cluster)
    return random.choice((_database_stopped, _database_frozen, _database_read_only))(cluster)


@contextmanager
def _database_stopped(cluster):
    cluster.postgres.stop()
    with _on_record(cluster, "database"):
        yield
    cluster.postgres.start()


@contextmanager
def _database_frozen(cluster):
    postmaster = int((cluster.postgres.folder / "data/postmaster.pid").read_text().split()[0])
    with _frozen(postmaster), _frozen(*_children(postmaster)), _on_record(cluster, "database"):
        yield


@contextmanager
def _database_read_only(cluster):
    def switch(value):
        connection.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        connection.execute("SELECT pg_reload_conf()")
        wait_until(lambda: connection.execute("SHOW transaction_read_only").fetchone()[0] == value)

    with psycopg.connect(cluster.postgres.url, autocommit=True) as connection:
        switch("on")
        with _on_record(cluster, "database"):
            yield
        switch("off")


@contextmanager
def _file_locked(cluster):
    with closing(sqlite3.connect(cluster.file, timeout=60, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        with _on_record(cluster, "database"):
            yield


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
