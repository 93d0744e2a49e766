"""What a run leaves behind: the clients' records, the follower's pages, the outages and the dump of the log."""

import json
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple


class Outage(NamedTuple):
    """Nobody could heartbeat between these times. The real outage began no later, and ended no sooner."""

    of: str  # "servers" or "database"
    began: float
    ended: float


class Followed(NamedTuple):
    """An event as the follower got it."""

    version: int
    fingerprint: int
    position: int
    previous: int  # the furthest position that the follower had reached before


@dataclass
class History:
    """All that is known of one conversation."""

    requests: list = field(default_factory=list)  # with a `status` and an `answer`, unless its worker was killed
    events: list = field(default_factory=list)
    transcript: dict = field(default_factory=dict)  # read after the run
    settled: dict = field(default_factory=dict)  # what the store said of each aborted call after the run, by key
    followed: list = field(default_factory=list)
    outages: list = field(default_factory=list)
    stale_after: float = 0

    def of(self, *types):
        return [event for event in self.events if event["type"] in types]

    def granted(self, ending):
        return [r for r in self.requests if r.get("status") == 200 and r["path"].partition("?")[0].endswith(ending)]

    def transcripts(self, *, whole=False):
        """Every transcript that was given out, or only those with no window."""
        read = [r["answer"] for r in self.granted("/transcript") if not (whole and "&" in r["path"])]
        return read + ([self.transcript] if "messages" in self.transcript else [])


def load(folder):
    """Return the history of each conversation, by its id."""
    outages = [Outage(**record) for record in lines(folder / "outages.jsonl")]
    requests, histories = defaultdict(dict), defaultdict(lambda: History(outages=outages))
    for path in folder.glob("*.records"):
        for record in lines(path):
            requests[record["id"]].update(record)
    for request in requests.values():
        if request.get("status") in (200, 409):
            request["answer"] = json.loads(request["answer"])
        histories[request["conversation"]].requests.append(request)
    for dumped in lines(folder / "log.jsonl"):
        history = histories[dumped["id"]]
        history.transcript, history.settled = dumped["transcript"], dumped["settled"]
        history.stale_after = dumped["stale_after"]
        history.events = [
            e["data"]
            | {"type": e["type"], "version": e["version"], "at": seconds(e["at"]), "fingerprint": fingerprint(e)}
            for e in dumped["events"]
        ]
    reached = 0
    for page in lines(folder / "follower.pages"):
        if "refusal" in page:
            histories["the follower"].requests.append({"path": "/v1/events", "body": None} | page["refusal"])
        reached = max(reached, page["after"])
        for position, conversation, version, mark in page["events"]:
            histories[conversation].followed.append(Followed(version, mark, position, reached))
            reached = max(reached, position)
    return dict(histories)


def fingerprint(event):
    return zlib.crc32(json.dumps([event["type"], event["at"], event["data"]]).encode())


def seconds(moment):
    return datetime.fromisoformat(moment).timestamp()


def lines(path):
    with path.open() as file:
        yield from (json.loads(line) for line in file if line.endswith("\n"))  # a kill can cut the last line short
