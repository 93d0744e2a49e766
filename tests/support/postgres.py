"""A throwaway PostgreSQL server from the local binaries."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psycopg

from tests.support.servers import wait_until

PGBOUNCER = shutil.which("pgbouncer", path=os.environ.get("PATH", "") + os.pathsep + "/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def find_binaries():
    """Return the folder that holds initdb, or None."""
    debian = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), key=lambda path: float(Path(path).parts[4]))
    found = shutil.which("initdb") or (debian[-1] if debian else None)
    return found and Path(found).resolve().parent


def unprivileged():
    """Arguments for subprocess that drop root, as which PostgreSQL and PgBouncer refuse to run."""
    return {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


@cache
def has_citus(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT FROM pg_extension WHERE extname = 'citus'").rowcount > 0


class PostgresServer:
    def __init__(self, *, fsync=False):
        self.binaries = find_binaries()
        self.folder = Path(tempfile.mkdtemp(prefix="turnlog-pg-"))
        self.port = free_port()
        self.url = f"postgresql://turnlog@127.0.0.1:{self.port}/postgres"
        if unprivileged():
            os.chown(self.folder, unprivileged()["user"], unprivileged()["group"])
        self.run("initdb", "-D", "data", "-U", "turnlog", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        with (self.folder / "data/postgresql.conf").open("a") as conf:
            conf.write(
                f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n"
                f"max_connections = 300\nfsync = {'on' if fsync else 'off'}\n"
            )

    def run(self, program, *arguments):
        command = [self.binaries / program, *arguments]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **unprivileged())

    def start(self):
        self.run("pg_ctl", "-D", "data", "-l", "log", "-w", "start")

    def stop(self):
        """Stop as a crash would, with no checkpoint."""
        if (self.folder / "data/postmaster.pid").exists():
            self.run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    @contextmanager
    def frozen(self):
        """Suspend the server's processes. The kernel still accepts its connections and answers its keepalives."""
        with psycopg.connect(self.url) as connection:
            postmaster = int((self.folder / "data/postmaster.pid").read_text().split()[0])
            os.kill(postmaster, signal.SIGSTOP)
            others = connection.execute("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()").fetchall()
        processes = [postmaster, *(pid for (pid,) in others)]
        try:
            _signal(processes, signal.SIGSTOP)
            yield
        finally:
            _signal(processes, signal.SIGCONT)

    @contextmanager
    def pgbouncer(self, user="turnlog", connections=2):
        """Put PgBouncer in front, in transaction mode, and yield its URL."""
        port = free_port()
        log = self.folder / f"pgbouncer-{port}.log"
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self.port} user={user}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            f"pool_mode = transaction\ndefault_pool_size = {connections}\nserver_round_robin = 1\nlogfile = {log}\n"
        )
        with subprocess.Popen([PGBOUNCER, "-q", "pgbouncer.ini"], cwd=self.folder, **unprivileged()) as pooler:
            try:
                wait_until(lambda: log.exists() and "process up" in log.read_text())
                yield f"postgresql://{user}@127.0.0.1:{port}/postgres"
            finally:
                pooler.terminate()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)


def _signal(processes, number):
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(process, number)
