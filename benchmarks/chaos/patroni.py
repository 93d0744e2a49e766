"""A synchronous pair of PostgreSQL servers under Patroni, with one etcd. Everything listens on loopback."""

import http.client
import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psycopg

from tests.support.postgres import find_binaries, free_port, unprivileged
from tests.support.servers import wait_until

NODES = ("node0", "node1")
_PATIENCE = 180  # seconds, for a node to join or to be promoted


class PatroniPair(ExitStack):
    def __init__(self, logs):
        super().__init__()
        self.logs, self.running = logs, {}
        self.ports = {node: free_port() for node in NODES}
        hosts = ",".join(f"127.0.0.1:{port}" for port in self.ports.values())
        self.url = f"postgresql://turnlog@{hosts}/postgres?target_session_attrs=read-write"

    def open(self):
        self.folder = Path(tempfile.mkdtemp(prefix="turnlog-patroni-"))
        self.callback(shutil.rmtree, self.folder, ignore_errors=True)
        if owner := unprivileged():
            os.chown(self.folder, owner["user"], owner["group"])
        self.callback(lambda: [self.kill(name) for name in reversed(list(self.running))])
        self.etcd, peer = f"127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        options = {
            "name": "etcd",
            "data-dir": "etcd",
            "listen-client-urls": f"http://{self.etcd}",
            "advertise-client-urls": f"http://{self.etcd}",
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"etcd={peer}",
        }
        self._spawn("etcd", shutil.which("etcd"), *(f"--{name}={value}" for name, value in options.items()))
        for node in NODES:
            self.start(node)
        self.await_pair()

    def start(self, node):
        settings = self.folder / f"{node}.yml"
        settings.write_text(json.dumps(self._settings(node)))
        self._spawn(node, shutil.which("patroni"), settings)

    def kill(self, name):
        """End etcd, or a node as the loss of its host would: first its Patroni, and then its PostgreSQL."""
        process = self.running.pop(name)
        process.kill()
        process.wait()
        if name in NODES:
            stop = [find_binaries() / "pg_ctl", "-D", name, "-m", "immediate", "-w", "stop"]
            subprocess.run(stop, cwd=self.folder, capture_output=True, **unprivileged())  # fails if it is not running

    def await_pair(self):
        """Wait until Patroni would promote the standby. Returns the primary and the standby."""

        def ready():
            for primary, standby in (NODES, NODES[::-1]):
                is_synchronous = self._ask(primary, "SELECT true FROM pg_stat_replication WHERE sync_state = 'sync'")
                if is_synchronous and self._is_on_record(standby):
                    return primary, standby
            return None

        return wait_until(ready, _PATIENCE)

    def await_promotion(self, node):
        """Wait until a standby takes writes. Returns the last time at which it was seen not to."""
        seen_at = time.time()

        def promoted():
            nonlocal seen_at
            asked_at = time.time()
            if recovering := self._ask(node, "SELECT pg_is_in_recovery()"):
                seen_at = asked_at
            return recovering is False

        wait_until(promoted, _PATIENCE)
        return seen_at

    def _is_on_record(self, standby):
        """Patroni answers 200 here for the standby that etcd names as synchronous."""
        api = json.loads((self.folder / f"{standby}.yml").read_text())["restapi"]["listen"]
        with suppress(OSError, http.client.HTTPException), closing(http.client.HTTPConnection(api, timeout=5)) as node:
            node.request("GET", "/synchronous")
            return node.getresponse().status == 200
        return False

    def _ask(self, node, query):
        """Return the query's one value, or None if it has none or the node is away."""
        for name, process in self.running.items():
            if process.poll() is not None:
                raise RuntimeError(f"{name} exited by itself: {(self.logs / f'{name}.log').read_text()[-2000:]}")
        time.sleep(0.1)
        url = f"postgresql://turnlog@127.0.0.1:{self.ports[node]}/postgres"
        with suppress(psycopg.OperationalError), psycopg.connect(url, connect_timeout=5) as connection:
            return next((value for (value,) in connection.execute(query)), None)
        return None

    def _spawn(self, name, *command):
        environment = {"PATH": os.defpath, "HOME": str(self.folder)}
        with (self.logs / f"{name}.log").open("a") as log:
            self.running[name] = subprocess.Popen(
                command, cwd=self.folder, env=environment, stdout=log, stderr=log, **unprivileged()
            )

    def _settings(self, node):
        api, address = f"127.0.0.1:{free_port()}", f"127.0.0.1:{self.ports[node]}"
        shared = {
            "ttl": 6,
            "loop_wait": 1,
            "retry_timeout": 2,
            "synchronous_mode": True,
            "postgresql": {"use_pg_rewind": True, "parameters": {"max_connections": 300, "wal_keep_size": "1GB"}},
        }
        return {
            "scope": "chaos",
            "name": node,
            "restapi": {"listen": api, "connect_address": api},
            "etcd3": {"host": self.etcd},
            "watchdog": {"mode": "off"},
            "bootstrap": {"dcs": shared, "initdb": [{"encoding": "UTF8"}, "no-locale", "no-sync"]},
            "postgresql": {
                "listen": address,
                "connect_address": address,
                "data_dir": str(self.folder / node),
                "bin_dir": str(find_binaries()),
                "pgpass": str(self.folder / f"{node}.pgpass"),
                "authentication": {"superuser": {"username": "turnlog"}, "replication": {"username": "replicator"}},
                "pg_hba": ["host all all 127.0.0.1/32 trust", "host replication all 127.0.0.1/32 trust"],
                "parameters": {"unix_socket_directories": "", "fsync": "off"},
                "basebackup": [{"checkpoint": "fast"}, "no-sync"],
                "remove_data_directory_on_rewind_failure": True,
            },
        }
