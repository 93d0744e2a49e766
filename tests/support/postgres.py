"""A throwaway PostgreSQL server from the local binaries."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path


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

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)
