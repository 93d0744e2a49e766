"""The cluster whose workers are turnlog's own, with senders and approvers in the place of the clients."""

import time
from contextlib import suppress

from benchmarks.chaos import clients
from benchmarks.chaos.agents import people, worker
from benchmarks.chaos.cluster import WORKERS, Cluster, processes
from tests.support.servers import wait_until

SENDERS = ("sender0", "sender1")
_ANSWERING_SECONDS = 120


class AgentCluster(Cluster):
    def open(self):
        for name in ("ledger.jsonl", "deploys.jsonl"):
            (self.folder / name).touch()
        self._enough = processes.RawValue("b")
        super().open()
        shared = (self.ports, self.folder, self.tally)
        for number, name in enumerate(SENDERS):
            slot = number * people.THREADS
            self._spawn(name, people.work, people.Sender, f"s{abs(self.seed)}", *shared, slot, self._enough)
        slot = len(SENDERS) * people.THREADS
        self._spawn("approvers", people.work, people.Approver, f"a{self.seed}", *shared, slot)

    def start_worker(self, name):
        """The first is embedded and the second is remote. The third is now the one and now the other."""
        number, start = WORKERS.index(name), next(self._starts)
        if (number if number < 2 else start % 3) == 0:
            url, options = self.url, {"stale_after": clients.STALE_AFTER, "actor": name}
        else:
            url, options = f"http://127.0.0.1:{self.ports[number - 1]}", {}
        log = self._spawn(name, worker.work, url, options, self.folder, self.bug)
        wait_until(lambda: self.require_alive() and worker.READY in log.read_text())

    def wind_down(self, mends):
        """The senders stop, and the workers get time to answer what is left."""
        self._enough.value = 1
        self.await_exit(SENDERS)
        with suppress(AssertionError):  # the checker will say what has no answer
            wait_until(lambda: not mends or self._is_all_answered(), _ANSWERING_SECONDS)
        for name in (*WORKERS, "approvers"):
            self.kill(name)

    def _is_all_answered(self):
        """The list is read page by page, so it must be found at rest twice with no change between."""
        time.sleep(0.5)
        self.require_alive()
        listed = self._versions_at_rest()
        return listed and listed == self._versions_at_rest()

    def _versions_at_rest(self):
        versions = {}
        for found in self.pages("/v1/conversations?", "conversations"):
            if any(found[field] for field in ("inbox", "turn_id", "open_calls", "answer_due_at")):
                return None
            versions[found["id"]] = found["version"]
        return versions
