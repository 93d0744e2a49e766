"""Plain HTTP to the servers, with each request written down before it is sent, and each answer after."""

import http.client
import itertools
import json
import os
import random
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

MARK = "chaos:"  # begins each text, so that the proxy knows a write


class Site(NamedTuple):
    """What the threads of one process share."""

    ports: list[int]
    journal: int  # a file descriptor
    tally: Any


def open_journal(path: Path):
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)


def run_threads(targets):
    """Run each on a thread, until all have returned. If any of them fails, so does the process."""
    threading.excepthook = lambda failure: (threading.__excepthook__(failure), os._exit(1))
    threads = [threading.Thread(target=target) for target in targets]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


class Caller:
    """One thread's connections. It sends a request again, under the same key and to either server, until answered."""

    def __init__(self, name, site, slot=0, conversation=None):
        self.name, self.site, self.slot, self.conversation = name, site, slot, conversation
        self.random = random.Random(name)
        self.numbers = itertools.count()
        self.servers = [http.client.HTTPConnection("127.0.0.1", port, timeout=60) for port in site.ports]

    def close(self):
        for server in self.servers:
            server.close()

    def note(self, **record):
        os.write(self.site.journal, json.dumps(record).encode() + b"\n")  # unbuffered, so it survives SIGKILL

    def unique(self):
        return f"{self.name}.{next(self.numbers)}"

    def text(self):
        return f"{MARK}{self.unique()};"

    def chance(self, share):
        return self.random.random() < share

    def request(self, method, path, body=None):
        """Ask about the current conversation. Returns the answer's JSON, which holds a `code` if it is a refusal."""
        id = self.unique()
        key = {} if method == "GET" or path.endswith("/heartbeat") else {"Idempotency-Key": id}
        self.note(id=id, conversation=self.conversation, path=path, body=body, sent_at=time.time())
        url = path if path.startswith("/v1/") else f"/v1/conversations/{self.conversation}{path}"
        outcome = self.send(method, url, body, key)
        self.note(id=id, **outcome, answered_at=time.time())
        return json.loads(outcome["answer"])

    def send(self, method, url, body=None, headers=None):
        data = None if body is None else json.dumps(body).encode()
        for tries in itertools.count(1):
            server, tried_at = self.random.choice(self.servers), time.time()
            try:
                server.request(method, url, data, {"Content-Type": "application/json"} | (headers or {}))
                response = server.getresponse()
                status, answer = response.status, response.read().decode()
            except (OSError, http.client.HTTPException):
                server.close()
            else:
                if status != 503:
                    return {"status": status, "answer": answer, "tries": tries, "tried_at": tried_at}
                self.site.tally.unavailable[self.slot] += 1
            time.sleep(min(0.2, 0.005 * tries))
