"""Holds the senders' records and the bank's ledger against the log. It uses no code of turnlog's.

Each rule takes one family, and yields what it finds wrong. None fails because something was slow.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from benchmarks.chaos import checker
from benchmarks.chaos.agents.tasks import CHARGE, DELEGATE, MAX_TRIES, REFUND, answered_by, origin_of, read_task

_NEVER = float("inf")


class Call(NamedTuple):
    key: str
    tool: str
    reference: str
    started: list  # its `ToolCallStarted` events
    closing: dict  # its output or its abort, if it has one

    @property
    def has_output(self):
        return self.closing.get("type") == "ToolOutputRecorded" and not self.closing["is_error"]


def check(families):
    """Return each violation as its rule, its conversation and what was seen."""
    return [(rule.__name__, id, seen) for id, family in families.items() for rule in RULES for seen in rule(family)]


def count(families):
    """Say what the run exercised. Each message is answered, given up or withdrawn."""
    counts = Counter()
    for f in families.values():
        sends, given_up, calls = _sends(f), _given_up(f), _calls(f)
        counts["messages"] += len(sends)
        counts["answered"] += len(set(_answers(f.top)) - given_up)
        counts["given up"] += len(given_up)
        counts["given up after deaths"] += sum(event["error"] is None for event in f.top.of("AnswerGivenUp"))
        counts["withdrawn"] += len(_withdrawn(f))
        counts["steering"] += sum(not request["answer"]["queued"] for request in sends.values())
        counts["sent again"] += sum(request["tries"] > 1 for request in sends.values())
        counts["sub-agents"] += len(f.children)
        counts["charges"] += len({entry["key"] for entry in f.ledger})
        counts["charges asked for again"] += len(f.ledger) - len({entry["key"] for entry in f.ledger})
        counts["charges in doubt"] += sum(c.tool != DELEGATE and c.closing.get("outcome") == "unknown" for c in calls)
        counts["decisions"] += len(decided := _decided(f, "/approve") + _decided(f, "/deny"))
        counts["decisions for sub-agents"] += len(set(decided) - {e["key"] for e in f.top.of("ToolCallIssued")})
        counts["turns handed over"] += len(_handed_over(f.top))
        counts["turns dead or failed"] += len(_setbacks(f.top))
        counts["sub-agents' turns cut short"] += sum(len(_cut_short(child)) for child in f.children.values())
    return counts


def taken_up_once(f):
    sends, withdrawn = _sends(f), _withdrawn(f)
    appended = Counter(task.id for task, _ in _tasks(f.top))
    for id in sends.keys() | appended.keys():
        if appended[id] != (owed := int(id in sends and id not in withdrawn)):
            yield f"{id} is in the history {appended[id]} time(s), and should be {owed} time(s)"
    if sorted(e["input_id"] for e in f.top.of("InputSent")) != sorted(r["answer"]["id"] for r in sends.values()):
        yield "the inputs in the log are not those that were acknowledged"


def answered_once_or_given_up(f):
    answers, given_up = _answers(f.top), _given_up(f)
    for id, times in Counter(answers).items():
        if times > 1:
            yield f"{id} was answered {times} times"
    for task, events in _spans(f.top):
        if task.id not in given_up and not any(task.id in _answered_in(event) for event in events):
            yield f"{task.id} was neither answered nor given up before the next in the inbox, or the end"


def answered_in_order(f):
    """The order is that of the acknowledged versions, and that in which the senders saw their requests pass."""
    queued = {id: request for id, request in _sends(f).items() if request["answer"]["queued"]}
    version = sent_at = 0
    for id in filter(queued.__contains__, _answers(f.top)):
        request = queued[id]
        if request["answer"]["version"] < version or request["answered_at"] < sent_at:
            yield f"{id} was answered after a message that was sent later"
        version, sent_at = max(version, request["answer"]["version"]), max(sent_at, request["sent_at"])


def given_up_for_cause(f):
    """Without this rule, a worker that gave everything up would pass."""
    setbacks, refused, tries = _setbacks(f.top), False, 0
    for event in f.top.events:
        if event["type"] == "MessageAppended" and event["queued_version"]:
            refused = read_task(event["message"]).is_refused
        elif event["type"] == "TurnBegan":
            tries = (0 if event["takes"] else tries) + (event["turn_id"] in setbacks)
        elif event["type"] == "AnswerGivenUp" and not (refused if event["error"] else tries >= MAX_TRIES):
            yield f"{event['turn_id']} was given up after {tries} dead or failed turn(s), with {event['error']}"


def no_charge_twice(f):
    for reference, times in Counter(reference for reference, _ in _charges(f)).items():
        if times > 1:
            yield f"{reference} was charged {times} times"


def ledger_matches_log(f):
    charged, calls = {reference for reference, _ in _charges(f)}, [c for c in _calls(f) if c.tool != DELEGATE]
    for reference in charged - {call.reference for call in calls if call.started}:
        yield f"{reference} was charged, and no call of it was claimed"
    for call in calls:
        if call.has_output and call.reference not in charged:
            yield f"{call.reference} is on record as paid, and was not charged"
        if call.closing.get("outcome") == "not_run" and call.reference in charged:
            yield f"{call.reference} is on record as not run, and was charged"
    for entry in f.ledger:
        if entry["payer"] != f.id:
            yield f"{entry['reference']} was charged with the context {entry['payer']}"


def decisions_obeyed(f):
    approved, denied = _decided(f, "/approve"), _decided(f, "/deny")
    for key, times in Counter(approved + denied).items():
        if times > 1:
            yield f"{times} decisions on {key} were acknowledged"
    dropped = _dropped(f)
    for call in _calls(f):
        if call.tool == REFUND and call.started and call.key not in approved:
            yield f"{call.reference} ran without an approval"
        if call.key in approved and not call.started and origin_of(call.reference) not in dropped:
            yield f"{call.reference} was approved, and never ran"


def work_resumed_not_repeated(f):
    for id, child in f.children.items():
        if (tasks := len(_tasks(child))) > 1 or len(_answers(child)) > 1:
            yield f"the sub-agent {id} got {tasks} task(s), and gave {len(_answers(child))} answer(s)"
    calls, dropped = _calls(f), _dropped(f)
    for reference, times in Counter(call.reference for call in calls).items():
        if times > 1:
            yield f"{reference} was called {times} times"
    for call in calls:
        may_be_lost = call.tool == REFUND or (call.tool == CHARGE and call.started)
        if call.tool == DELEGATE and call.has_output and answered_by(call.closing["message"]) != [call.reference]:
            yield f"the output of {call.reference} is not its sub-agent's answer"
        elif not (call.has_output or may_be_lost or origin_of(call.reference) in dropped):
            yield f"the {call.tool} {call.reference} could have been resumed, and has no result"


def deploys_cost_nothing(f):
    turns, handed_over = {event["turn_id"]: event for event in f.top.of("TurnBegan")}, _handed_over(f.top)
    for turn in turns.values():
        if turn["resumes"] in handed_over:
            for name in ("failures", "deaths", "setbacks"):
                if turn[name] > turns[turn["resumes"]][name]:
                    yield f"the handover of {turn['resumes']} counts among its {name}"
    for event in f.top.of("AnswerGivenUp"):
        if event["turn_id"] in handed_over:
            yield f"{event['turn_id']} was handed over, and then given up"
    in_doubt = {c.started[-1]["turn_id"] for c in _calls(f) if c.started and c.closing.get("reason") == "hanging"}
    for history in f.members.values():
        stops = {event["turn_id"]: event for event in reversed(history.of("TurnLeft", "TurnEnded"))}
        for turn in history.of("TurnBegan"):
            id, stop = turn["turn_id"], stops.get(turn["turn_id"], {"at": _NEVER})
            for deploy in (d for d in f.deploys if d.calm_since <= turn["at"] <= d.ended and stop["at"] >= d.began):
                if stop["at"] > deploy.ended or stop.get("error"):
                    yield f"{id} was not handed over by the time that its worker had exited"
                elif stop["type"] == "TurnLeft" and id in in_doubt:
                    yield f"{id} was handed over in the middle of a tool"


def log_sound(f):
    """The rules of the other workload that need no record of who held a lease."""
    for id, history in f.members.items():
        for rule in _SHARED_RULES:
            yield from (f"{rule.__name__} in {id}: {seen}" for seen in rule(history))


RULES = (
    taken_up_once,
    answered_once_or_given_up,
    answered_in_order,
    given_up_for_cause,
    no_charge_twice,
    ledger_matches_log,
    decisions_obeyed,
    work_resumed_not_repeated,
    deploys_cost_nothing,
    log_sound,
)
_SHARED_RULES = (
    checker.one_output_per_call,
    checker.every_transcript_sendable,
    checker.followed_once_and_in_order,
    checker.nothing_left_hanging,
    checker.no_unexpected_answer,
)


# What the people were told


def _sends(f):
    return {read_task(request["body"]["messages"][0]).id: request for request in f.top.granted("/inbox")}


def _withdrawn(f):
    paths = {request["path"] for request in f.top.requests if request.get("status") == 200}
    return {id for id, request in _sends(f).items() if f"/inbox/{request['answer']['id']}" in paths}


def _decided(f, ending):
    return [request["answer"]["key"] for request in f.top.granted(ending)]


def _charges(f):
    return {(entry["reference"], entry["key"]) for entry in f.ledger}


# What the log says


def _tasks(history):
    return [(task, event) for event in history.of("MessageAppended") if (task := read_task(event["message"]))]


def _answered_in(event):
    return answered_by(event["message"]) if event.get("role") == "model" and not event["partial"] else []


def _answers(history):
    return [id for event in history.events for id in _answered_in(event)]


def _spans(history):
    """Yield each task with the events that follow it, up to the next input from the inbox."""
    tasks = _tasks(history)
    for task, event in tasks:
        end = next((e["version"] for _, e in tasks if e["queued_version"] and e["version"] > event["version"]), _NEVER)
        yield task, [later for later in history.events if event["version"] < later["version"] < end]


def _given_up(f):
    """A refusal covers only the message that was refused. Deaths cover all that had no answer by then."""
    found = set()
    for task, events in _spans(f.top):
        for event in events:
            if task.id in _answered_in(event):
                break
            if event["type"] == "AnswerGivenUp" and (task.is_refused or event["error"] is None):
                found.add(task.id)
    return found


def _dropped(f):
    """The messages whose work need not finish: it was given up, or steering voided an approval in it."""
    return _given_up(f) | {origin_of(c.reference) for c in _calls(f) if c.closing.get("scope") == "user_message"}


def _calls(f):
    calls = []
    for history in f.members.values():
        closings, starts = {e["key"]: e for e in history.of("ToolOutputRecorded", "ToolCallAborted")}, defaultdict(list)
        for event in history.of("ToolCallStarted"):
            starts[event["key"]].append(event)
        for event in history.of("ToolCallIssued"):
            key = event["key"]
            calls.append(Call(key, event["name"], event["call_id"], starts[key], closings.get(key, {})))
    return calls


def _handed_over(history):
    return {event["turn_id"] for event in history.of("TurnLeft") if event["error"] is None}


def _cut_short(history):
    return {event["turn_id"] for event in history.of("TurnEnded") if event["reason"] in ("expired", "resumed")}


def _setbacks(history):
    return _cut_short(history) - _handed_over(history)
