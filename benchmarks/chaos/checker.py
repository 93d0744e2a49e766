"""Holds what the clients were told against the log. It uses the standard library only, and no code of turnlog's."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime

_TEXT = re.compile(r"chaos:[^;]*;")
_CLOSINGS = ("ToolOutputRecorded", "ToolCallAborted")
_SLACK = 0.005  # seconds, between two readings of one machine's clock


@dataclass
class History:
    """All that is known of one conversation."""

    requests: list = field(default_factory=list)  # with a `status` and an `answer`, unless its worker was killed
    events: list = field(default_factory=list)
    transcript: dict = field(default_factory=dict)  # read after the run
    stale_after: float = 0

    def of(self, *types):
        return [event for event in self.events if event["type"] in types]

    def granted(self, ending):
        return [r for r in self.requests if r.get("status") == 200 and r["path"].partition("?")[0].endswith(ending)]


def load(folder):
    """Read a run's evidence: the workers' records, and the dump of the log."""
    requests, histories = defaultdict(dict), defaultdict(History)
    for path in folder.glob("*.records"):
        for line in path.read_text().split("\n")[:-1]:  # a kill can cut the last line short
            record = json.loads(line)
            requests[record["id"]].update(record)
    for request in requests.values():
        histories[request["conversation"]].requests.append(request)
    for line in (folder / "log.jsonl").read_text().splitlines():
        dumped = json.loads(line)
        history = histories[dumped["id"]]
        history.transcript, history.stale_after = dumped["transcript"], dumped["stale_after"]
        history.events = [e["data"] | e | {"at": _seconds(e["at"])} for e in dumped["events"]]
    return dict(histories)


def check(histories):
    """Return each violation as its rule, its conversation and what was seen."""
    return [(rule.__name__, id, seen) for id, history in histories.items() for rule in RULES for seen in rule(history)]


def count(histories):
    """Say what the run exercised."""
    counts = Counter()
    for history in histories.values():
        counts["calls"] += len(history.of("ToolCallIssued"))
        counts["aborted"] += len(history.of("ToolCallAborted"))
        counts["late outputs"] += len(history.of("LateOutputRecorded"))
        counts["leases run out"] += sum(event["reason"] == "expired" for event in history.of("TurnEnded"))
        counts["requests"] += len(history.requests)
        counts["sent again"] += sum(request.get("tries", 1) > 1 for request in history.requests)
        counts["never answered"] += sum("status" not in request for request in history.requests)
    return counts


def one_output_per_call(h):
    for types in (_CLOSINGS, ("LateOutputRecorded",), ("ToolCallStarted",)):
        for key, times in Counter(event["key"] for event in h.of(*types)).items():
            if times > 1:
                yield f"{key} has {times} of {' or '.join(types)}"
    aborted = {event["key"]: event["version"] for event in h.of("ToolCallAborted")}
    for event in h.of("LateOutputRecorded"):
        if aborted.get(event["key"], event["version"]) >= event["version"]:
            yield f"{event['key']} has a late output and no abort before it"
    for path, times in Counter(request["path"] for request in h.granted("/start")).items():
        if times > 1:
            yield f"{times} workers were granted {path}"


def nothing_lost(h):
    stored = {event["message"]["content"]: event for event in h.events if event.get("message")}
    calls = {(event["response_id"], event["call_id"]): event["key"] for event in h.of("ToolCallIssued")}
    kinds = {"recorded": "ToolOutputRecorded", "late": "LateOutputRecorded"}

    def output(text, key, status):
        event = stored.get(text, {})
        if not event or event["key"] != key or event["type"] != kinds.get(status, event["type"]):
            yield f"the output {text} was acknowledged as {status} for {key}, and is not stored so"

    for request in h.granted("/messages"):
        body, statuses = request["body"], iter(json.loads(request["answer"])["outputs"])
        for message in body["messages"]:
            if message["role"] == "tool":
                key = calls.get((body["response_id"], message["tool_call_id"]))
                yield from output(message["content"], key, next(statuses))
            elif stored.get(message["content"], {}).get("message") != message:
                yield f"the message {message['content']} was acknowledged, and is not stored as it was sent"
    for request in h.granted("/output"):
        yield from output(request["body"]["output"], _named(request), json.loads(request["answer"])["status"])
    for ending, kind, name in (("/start", "ToolCallStarted", "key"), ("/turns", "TurnBegan", "turn_id")):
        logged = {event[name] for event in h.of(kind)}
        for request in h.granted(ending):
            if json.loads(request["answer"])[name] not in logged:
                yield f"{request['path']} was granted to {request['id']}, and has no {kind}"
    shown = set(_texts(h.transcript.get("messages", [])))
    for text in _texts(event["message"] for event in stored.values()):
        if text not in shown and "messages" in h.transcript:
            yield f"{text} is stored, and missing from the last transcript"


def nothing_doubled_or_invented(h):
    # A request that was refused at its only try must have left nothing.
    may_be_stored = [r for r in h.requests if r.get("status", 200) == 200 or r["tries"] > 1]
    sent = {text for request in may_be_stored for text in _TEXT.findall(json.dumps(request["body"]))}
    stored = [event["message"] for event in h.events if event.get("message")]
    for place, messages in (("log", stored), ("last transcript", h.transcript.get("messages", []))):
        for text, times in Counter(_texts(messages)).items():
            if times > 1 or text not in sent:
                yield f"{text} is in the {place} {times} time(s), and was {'sent once' if text in sent else 'refused'}"
    if [event["version"] for event in h.events] != list(range(1, len(h.events) + 1)):
        yield "the log's versions do not count up from 1"


def nothing_live_aborted(h):
    # A lease lasts at least its length from when the request that renewed it was sent.
    renewed, leases, current, calls = defaultdict(float), {}, None, {}
    for request in h.granted("/turns") + h.granted("/heartbeat"):
        turn = json.loads(request["answer"])["turn_id"]
        renewed[turn] = max(renewed[turn], request["sent_at"])
    for event in h.events:
        kind, turn = event["type"], event.get("turn_id")
        if kind == "TurnBegan":
            if current is not None:
                yield f"{turn} began during {current}"
            current, leases[turn] = turn, event["lease_seconds"]
        elif turn not in (None, current):
            yield f"event {event['version']} comes from the fenced {turn}"
        elif kind == "TurnEnded":
            if event["reason"] == "expired" and event["at"] < renewed[turn] + leases[turn] - _SLACK:
                yield f"{turn} was reaped {event['at'] - renewed[turn]:.3f} s after it renewed its lease"
            current = None
        if kind in ("ToolCallIssued", "ToolCallStarted"):
            calls[event["key"]] = event
        elif kind == "ToolCallAborted" and event["scope"] in ("stale", "own_turn", "interrupt"):
            call = calls[event["key"]]
            if call.get("state") == "waiting":
                early = event["at"] <= _seconds(call["expires_at"])
            elif call["turn_id"] is None:
                early = event["at"] - call["at"] < h.stale_after - _SLACK
            else:
                early = event["scope"] == "stale" and call["turn_id"] == current
            if early:
                yield f"{event['key']} was aborted by {event['scope']} repair while it was alive"


def every_transcript_sendable(h):
    transcripts = [json.loads(request["answer"]) for request in h.granted("/transcript")]
    for transcript in [*transcripts, h.transcript]:
        awaited = []
        for message in [*transcript.get("messages", []), {"role": "end"}]:
            if message["role"] == "tool" and message["tool_call_id"] in awaited:
                awaited.remove(message["tool_call_id"])
            elif message["role"] == "tool" or awaited:
                yield f"the transcript at version {transcript['version']} does not pair its calls and outputs"
                break
            else:
                awaited = [call["id"] for call in message.get("tool_calls", [])]


def answered_history_unchanged(h):
    answered, previous = set(), 0
    for event in h.of("MessageAppended"):
        if event["role"] == "model":
            if event["based_on"] >= previous:  # else two models ran at once, as they may without turns
                answered.add(event["based_on"])
            previous = event["version"]
    for request in h.granted("/transcript") if "messages" in h.transcript else ():
        read = json.loads(request["answer"])
        if read["version"] in answered and h.transcript["messages"][: len(read["messages"])] != read["messages"]:
            yield f"a model answered version {read['version']}, which is no prefix of the last transcript"


def repairs_honest(h):
    ran = {_named(request) for request in h.granted("/start")}
    must_claim = {event["key"] for event in h.of("ToolCallIssued") if event["claims"]}
    # Nothing is stored before the first request is sent, or after the log is dumped.
    first = min((request["sent_at"] for request in h.requests), default=0) - 1
    for event in h.of("ToolCallAborted"):
        key, unknown = event["key"], event["outcome"] == "unknown"
        if not unknown and (key in ran or not (key in must_claim or event["reason"] == "denied")):
            yield f"{key} is on record as not run, which nobody could know"
        if not (event["actor"] and event["scope"]) or ("may have run" in event["text"]) != unknown:
            yield f"the record of {key}'s abort is incomplete or misleading"
    for event in h.events:
        if not first <= event["at"] <= h.transcript["read_at"]:
            yield f"event {event['version']} bears the time of a wrong clock"


def nothing_left_hanging(h):
    for key in {event["key"] for event in h.of("ToolCallIssued")} - {event["key"] for event in h.of(*_CLOSINGS)}:
        yield f"{key} is still open"
    if len(h.of("TurnBegan")) != len(h.of("TurnEnded")):
        yield "a turn never ended"
    if h.events and "messages" not in h.transcript:
        yield f"the last transcript was refused as {h.transcript['code']}"


def no_unexpected_answer(h):
    for request in h.requests:
        if request.get("status", 200) not in (200, 409):
            yield f"{request['path']} got {request['status']}: {request['answer']}"


RULES = (
    one_output_per_call,
    nothing_lost,
    nothing_doubled_or_invented,
    nothing_live_aborted,
    every_transcript_sendable,
    answered_history_unchanged,
    repairs_honest,
    nothing_left_hanging,
    no_unexpected_answer,
)


def _texts(messages):
    return [text for message in messages for text in _TEXT.findall(message["content"])]


def _named(request):
    return request["path"].split("/")[2]


def _seconds(moment):
    return datetime.fromisoformat(moment).timestamp()
