"""Talking to the service as a client in any language would."""

import json
import time
from contextlib import closing, contextmanager

import httpx

from tests.support.chat import CHAT
from turnlog.services.api_keys import Keyring

C = "/v1/conversations/c"


def client(url, key=None):
    headers = {"authorization": f"Bearer {key}"} if key else {}
    return httpx.Client(base_url=url, headers=headers, timeout=60, verify=False)  # plain HTTP: load no certificates


def post_messages(http, *messages, to=C, headers=None, **fields):
    return http.post(to + "/messages", json={"format": CHAT, "messages": messages, **fields}, headers=headers)


def post_raw(http, body, path=C + "/messages"):
    return http.post(path, content=body, headers={"content-type": "application/json"})


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def refused(response):
    """Return a problem document's status and code."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["code"]


@contextmanager
def keyring_of(db):
    with closing(db.open_engine()) as engine:
        yield Keyring(engine)


def make_key(db, tenant="acme", role="admin", name=None):
    with keyring_of(db) as keyring:
        return keyring.create(tenant, role, name)


class Listener:
    """Reads server-sent events, and keeps the last id as a browser does."""

    def __init__(self, response):
        assert response.status_code == 200, response.read()
        assert response.headers["content-type"].startswith("text/event-stream")
        self._lines = response.iter_lines()
        self.last_id = None
        self._deadline = time.monotonic() + 60
        self._block()

    def _block(self):
        fields = {}
        for line in self._lines:
            if not line:
                self.last_id = fields.get("id", self.last_id)
                return fields
            assert time.monotonic() < self._deadline, "only keep-alives came"
            name, _, value = line.partition(": ")
            fields[name] = value
        return None

    def __iter__(self):
        while (fields := self._block()) is not None:
            if "data" in fields:
                yield json.loads(fields["data"])

    def take(self, count):
        return [event for _, event in zip(range(count), self, strict=False)]


@contextmanager
def listening(http, path, last_id=None):
    with http.stream("GET", path, headers={"last-event-id": last_id} if last_id else {}) as response:
        listener = Listener(response)  # held, since dropping it would close the connection
        yield listener
