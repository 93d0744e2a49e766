"""One configuration's processes: a database, two servers, two reapers, the workers and a follower."""

import http.client
import itertools
import json
import multiprocessing
import re
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, NamedTuple

from benchmarks.chaos import clients, follower, hosts, proxy
from benchmarks.chaos.patroni import PatroniPair
from tests.support.postgres import PGBOUNCER, PostgresServer, find_binaries, free_port, unprivileged
from tests.support.servers import wait_until

CONFIGURATIONS = ("sqlite", "postgres", "pgbouncer", "patroni")
SERVERS, REAPERS, WORKERS = ("server0", "server1"), ("reaper0", "reaper1"), ("worker0", "worker1", "worker2")

# Each process is forked from one that has only imported turnlog, so that a restart does not cost a second of CPU.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    [
        "turnlog.cli.main",
        "turnlog.api.app",
        "turnlog.storage.postgres.database",
        "turnlog.client.remote",
        "turnlog.runner",
        __name__,
    ]
)
_MENDING_SECONDS = 90


class Tally(NamedTuple):
    """Counts in shared memory. There is no lock for a killed process to hold."""

    made: Any  # the calls of each client, or the messages of each sender
    unavailable: Any  # for each client
    empty_pages: Any  # the times that the follower was at the log's end


def lacking(configuration):
    """Name the Debian packages that a configuration needs and this machine does not have."""
    needed = {} if configuration == "sqlite" else {"postgresql": find_binaries()}
    if configuration == "pgbouncer":
        needed["pgbouncer"] = PGBOUNCER
    elif configuration == "patroni":
        needed |= {"patroni": shutil.which("patroni"), "etcd-server": shutil.which("etcd")}
    return [package for package, found in needed.items() if not found]


class Cluster(ExitStack):
    def __init__(self, configuration, folder, seed, bug):
        super().__init__()
        self.configuration, self.folder, self.seed, self.bug = configuration, folder, seed, bug
        self.running, self.logs, self._starts = {}, {}, itertools.count()
        slots = len(WORKERS) * clients.THREADS
        self.tally = Tally(processes.RawArray("q", slots), processes.RawArray("q", slots), processes.RawValue("q"))
        self.outages = []
        self.skews = {name: processes.RawValue("q") for name in SERVERS + REAPERS}

    def open(self):
        self.file = self.folder / "turnlog.db"
        self.url = f"sqlite:///{self.file}"
        if self.configuration == "patroni":
            self.pair = self.enter_context(PatroniPair(self.folder))
            self.pair.open()
            self.url = self.pair.url
        elif self.configuration != "sqlite":
            self.postgres = self.enter_context(PostgresServer())
            port = self.postgres.port
            if self.configuration == "pgbouncer":
                port = self.enter_context(_pgbouncer(self.postgres, self.folder / "pgbouncer.log"))
            self.database_proxy = self.enter_context(closing(proxy.Proxy(proxy.POSTGRES, port)))
            self.url = f"postgresql://turnlog@127.0.0.1:{self.database_proxy.port}/postgres"
        self.fronts = {name: self.enter_context(closing(proxy.Proxy(proxy.HTTP))) for name in SERVERS}
        self.callback(lambda: [self.kill(name) for name in list(self.running)])
        for name in SERVERS + REAPERS + WORKERS:
            self.start(name)
        self._spawn("follower", follower.follow, self.ports, self.folder, self.tally)

    @property
    def ports(self):
        return [front.port for front in self.fronts.values()]

    def start(self, name):
        """Start a process, and wait until it is at work."""
        if name in WORKERS:
            self.start_worker(name)
            return
        role = ["serve", "--port", "0", "--no-reaper"] if name in SERVERS else ["reap", "--reap-every", "500ms"]
        is_named = self.configuration in ("postgres", "pgbouncer")  # so that a fault can find its transactions
        url = f"{self.url}?application_name={name}" if is_named else self.url
        arguments = [*role, "--db", url, "--stale-after", f"{clients.STALE_AFTER}s"]
        log = self._spawn(name, hosts.run_turnlog, arguments, self.skews[name], self.bug)
        sign = r"http://127\.0\.0\.1:(\d+)" if name in SERVERS else "Sweeping"
        found = wait_until(lambda: self.require_alive() and re.search(sign, log.read_text()))
        if name in SERVERS:
            self.fronts[name].target = int(found[1])
            self.get("/healthz", name)

    def start_worker(self, name):
        seed, slot = f"{self.seed}-{next(self._starts)}", WORKERS.index(name) * clients.THREADS
        self._spawn(name, clients.work, seed, self.ports, self.folder, self.tally, slot)

    def wind_down(self, mends):
        """The workers die in mid-turn, and only the reapers are left to mend that."""
        for name in WORKERS:
            self.kill(name)
        with suppress(AssertionError):  # the checker will say what hangs
            wait_until(lambda: not mends or self._is_quiet(), _MENDING_SECONDS)

    def await_exit(self, names):
        """Wait for processes that have been told to stop. Each must, within a minute and without an error."""
        for name in names:
            (process := self.running[name]).join(60)
            if process.exitcode != 0:
                raise RuntimeError(f"{name} did not stop ({process.exitcode}): {self.logs[name].read_text()[-2000:]}")
            del self.running[name]

    def kill(self, name):
        if name in SERVERS:
            self.fronts[name].target = None
        process = self.running.pop(name)
        process.kill()
        process.join()

    def require_alive(self):
        for name, process in self.running.items():
            if not process.is_alive():
                raise RuntimeError(
                    f"{name} exited by itself ({process.exitcode}): {self.logs[name].read_text()[-2000:]}"
                )
        return True

    def get(self, path, server=SERVERS[0]):
        with closing(http.client.HTTPConnection("127.0.0.1", self.fronts[server].target, timeout=60)) as connection:
            connection.request("GET", path)
            return json.load(connection.getresponse())

    def pages(self, path, field):
        page = self.get(f"{path}limit=1000")
        yield from page[field]
        while page["next_cursor"]:
            page = self.get(f"{path}limit=1000&cursor={page['next_cursor']}")
            yield from page[field]

    def await_work(self, wanted=0):
        """Wait for a new call or message, and until there are so many. A minute without a new one fails the run."""
        wanted = max(wanted, sum(self.tally.made) + 1)
        while (made := sum(self.tally.made)) < wanted:
            wait_until(lambda: self.require_alive() and sum(self.tally.made) > made)

    def verify(self, meanwhile):
        """Run `turnlog verify` beside other work, and return its output if it finds a fault."""
        log = self._spawn("verify", hosts.run_turnlog, ["verify", "--db", self.url])
        meanwhile()
        process = self.running.pop("verify")
        process.join()
        return (log.read_text() or f"It exited with {process.exitcode}.") if process.exitcode else None

    def _is_quiet(self):
        time.sleep(clients.LEASE)  # also lets a dead worker's last request land
        busy = any(c["open_calls"] or c["turn_id"] for c in self.pages("/v1/conversations?", "conversations"))
        return not busy and not any(self.pages("/v1/calls?state=detached&", "calls"))

    def _spawn(self, name, target, *arguments):
        log = self.logs[name] = self.folder / f"{name}-{next(self._starts)}.log"
        log.touch()
        process = processes.Process(target=hosts.enter, args=(log, target, *arguments))
        process.start()
        self.running[name] = process
        return log


@contextmanager
def _pgbouncer(postgres, log):
    port, settings, users = free_port(), postgres.folder / "pgbouncer.ini", postgres.folder / "users.txt"
    users.write_text('"turnlog" ""\n')
    settings.write_text(
        f"[databases]\npostgres = host=127.0.0.1 port={postgres.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\npool_mode = transaction\n"
        f"default_pool_size = 8\nauth_type = trust\nauth_file = {users}\nserver_login_retry = 0.2\n"
    )

    def listens():
        if process.poll() is not None:
            raise RuntimeError(f"PgBouncer did not start: {log.read_text()}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (
        log.open("w") as output,
        subprocess.Popen([PGBOUNCER, settings], stderr=output, **unprivileged()) as process,
    ):
        try:
            wait_until(listens)
            yield port
        finally:
            process.kill()
