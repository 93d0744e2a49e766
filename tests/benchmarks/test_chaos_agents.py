"""The checker of the agents' workload passes sound evidence and fails on damaged, and its model hides no fault."""

import subprocess
import sys

import pytest

from benchmarks.chaos.agents import checker
from benchmarks.chaos.agents.evidence import Deploy, Family
from benchmarks.chaos.agents.model import next_message
from benchmarks.chaos.agents.tasks import MAX_TRIES, Task, answer_to, answered_by
from benchmarks.chaos.evidence import Followed, History
from tests.support.paths import ROOT


def given(task):
    return {"role": "user", "content": task.text}


def answer(*ids):
    return {"role": "assistant", "content": answer_to(ids)}


class Story(Family):
    """A sound family, with a name for each event and request so that a test can damage it.

    `a` needs a charge, and a sub-agent whose refund is approved. A deploy hands its turn over, and `s` steers it.
    `b` is answered next, `w` is withdrawn, and `r` is refused by the provider.
    """

    def __init__(self):
        self.child = History(transcript={"messages": [], "version": 0})
        top = History(transcript={"messages": [], "version": 0})
        super().__init__("c", {"c": top, "c/1": self.child}, deploys=[Deploy(0, 1, 2)])
        self.event, self.request, self.now = {}, {}, 0
        for id in "abwr":
            self.send(id)
        self.ask("withdraw", "/inbox/in_w")

        self.begin("t1", "a")
        self.call(top, "a-0", "charge", "t1")
        self.pay(top, "a-0")
        self.call(top, "a-1", "delegate", "t1")
        self.say(self.child, "a-1", queued_version=0)
        self.call(self.child, "a-1-0", "refund", "t1")
        self.ask("approve", "/calls/a-1-0/approve", key="a-1-0")
        self.pay(self.child, "a-1-0")
        self.answer(self.child, "a-1")
        self.now = 1.5
        self.log(top, "left", "TurnLeft", turn_id="t1", error=None)
        self.now = 3
        self.end("t1", "resumed")
        self.begin("t2", resumes="t1")
        self.log(top, "output a-1", "ToolOutputRecorded", key="a-1", is_error=False, message=answer("a-1"))
        self.send("s", queued=False)
        self.say(top, "s", queued_version=0)
        self.answer(top, "a", "s")
        self.end("t2")

        self.begin("t3", "b")
        self.answer(top, "b")
        self.end("t3")
        self.begin("t4", "r")
        self.end("t4")
        self.log(top, "given up", "AnswerGivenUp", turn_id="t4", error="provider_error")

    def log(self, history, event_name, type, **fields):
        version = len(history.events) + 1
        self.event[event_name] = {"type": type, "version": version, "at": self.now, "fingerprint": 0, **fields}
        history.events.append(self.event[event_name])
        history.followed.append(Followed(version, 0, version, version - 1))

    def ask(self, name, path, body=None, **answer):
        times = {"sent_at": (count := len(self.top.requests)), "answered_at": count + 0.5}
        self.request[name] = {"path": path, "body": body, "status": 200, "tries": 1, "answer": answer, **times}
        self.top.requests.append(self.request[name])

    def send(self, id, queued=True):
        self.log(self.top, f"sent {id}", "InputSent", input_id=f"in_{id}")
        body = {"messages": [given(Task(id, [], id == "r"))]}
        self.ask(id, "/inbox", body, id=f"in_{id}", version=len(self.top.events), queued=queued)

    def say(self, history, id, queued_version=1):
        fields = {"role": "user", "message": given(Task(id, [], id == "r")), "queued_version": queued_version}
        self.log(history, f"task {id}", "MessageAppended", **fields)

    def answer(self, history, *ids):
        fields = {"role": "model", "message": answer(*ids), "partial": False, "queued_version": 0}
        self.log(history, f"answer {ids[0]}", "MessageAppended", **fields)

    def begin(self, turn_id, takes=None, resumes=None):
        counts = {"failures": 0, "deaths": 0, "setbacks": 0}
        self.log(self.top, turn_id, "TurnBegan", turn_id=turn_id, takes=takes, resumes=resumes, **counts)
        if takes:
            self.say(self.top, takes)

    def end(self, turn_id, reason="ended"):
        self.log(self.top, f"end {turn_id}", "TurnEnded", turn_id=turn_id, reason=reason)

    def call(self, history, reference, tool, turn_id):
        self.log(history, f"call {reference}", "ToolCallIssued", key=reference, call_id=reference, name=tool)
        self.log(history, f"start {reference}", "ToolCallStarted", key=reference, turn_id=turn_id)

    def pay(self, history, reference):
        self.ledger.append({"key": reference, "reference": reference, "payer": "c"})
        self.log(history, f"output {reference}", "ToolOutputRecorded", key=reference, is_error=False)

    def drop(self, name):
        self.event[name]["type"] = "Dropped"

    def abort(self, reference, outcome="unknown", reason="hanging", scope="named"):
        self.event[f"output {reference}"].update(type="ToolCallAborted", outcome=outcome, reason=reason, scope=scope)

    def give_up_after(self, deaths):
        self.send("d")
        for number in range(deaths):
            self.begin(f"d{number}", *((None, f"d{number - 1}") if number else ("d",)))
            self.end(f"d{number}", "expired")
        self.log(self.top, "gave d up", "AnswerGivenUp", turn_id=f"d{deaths - 1}", error=None)


DAMAGE = {
    checker.taken_up_once: {
        "never taken up": lambda s: s.drop("task b"),
        "taken up twice": lambda s: s.say(s.top, "b"),
        "taken up though withdrawn": lambda s: s.say(s.top, "w"),
        "never sent": lambda s: s.say(s.top, "x"),
        "stored twice": lambda s: s.log(s.top, "again", "InputSent", input_id="in_again"),
    },
    checker.answered_once_or_given_up: {
        "no answer": lambda s: s.event["answer b"].update(partial=True),
        "two answers": lambda s: s.answer(s.top, "b"),
        "steering unanswered": lambda s: s.event["answer a"].update(message=answer("a")),
        "answered only with the next": lambda s: (
            s.event["answer a"].update(message=answer("s")),
            s.event["answer b"].update(message=answer("a", "b")),
        ),
        "given up off the record": lambda s: s.drop("given up"),
    },
    checker.answered_in_order: {
        "against the versions": lambda s: s.request["a"]["answer"].update(version=99),
        "against the senders' clock": lambda s: s.request["a"].update(sent_at=99),
    },
    checker.given_up_for_cause: {
        "too few deaths": lambda s: s.give_up_after(MAX_TRIES - 1),
        "nobody refused it": lambda s: s.event["task r"].update(message=given(Task("r", []))),
    },
    checker.no_charge_twice: {"under a new key": lambda s: s.ledger.append(s.ledger[1] | {"key": "new"})},
    checker.ledger_matches_log: {
        "paid only in the log": lambda s: s.ledger.pop(),
        "charged unclaimed": lambda s: s.drop("start a-0"),
        "charged though not run": lambda s: s.abort("a-0", "not_run"),
        "the context was lost": lambda s: s.ledger[0].update(payer=None),
    },
    checker.decisions_obeyed: {
        "not approved": lambda s: s.request["approve"].update(status=409),
        "also denied": lambda s: s.ask("deny", "/calls/a-1-0/deny", key="a-1-0"),
        "approved in vain": lambda s: s.drop("start a-1-0"),
    },
    checker.work_resumed_not_repeated: {
        "a second task": lambda s: s.say(s.child, "a-1"),
        "a second call": lambda s: s.event["call a-1-0"].update(call_id="a-0"),
        "abandoned": lambda s: s.abort("a-1"),
        "another's answer": lambda s: s.event["output a-1"].update(message=answer("b")),
    },
    checker.deploys_cost_nothing: {
        "counted as a death": lambda s: s.event["t2"].update(deaths=1),
        "given up": lambda s: s.event["given up"].update(turn_id="t1"),
        "left to die": lambda s: s.drop("left"),
        "left as failed": lambda s: s.event["left"].update(error="CancelledError"),
        "a charge was cut short": lambda s: s.abort("a-0"),
    },
    checker.log_sound: {"a sub-agent's call hangs": lambda s: s.drop("output a-1-0")},
}
HARMLESS = {
    "nothing": lambda s: None,
    "a request under the same key": lambda s: s.ledger.append(s.ledger[0]),
    "enough deaths": lambda s: s.give_up_after(MAX_TRIES),
    "a charge in doubt after a kill": lambda s: (s.deploys.clear(), s.abort("a-0")),
    "a sub-agent voided by steering": lambda s: s.abort("a-1", reason="replaced", scope="user_message"),
}


@pytest.mark.parametrize("change", HARMLESS)
def test_sound_evidence_passes(change):
    HARMLESS[change](story := Story())
    assert checker.check({"c": story}) == []


@pytest.mark.parametrize("rule", checker.RULES, ids=lambda rule: rule.__name__)
def test_each_rule_catches_its_own_damage(rule):
    for name, damage in DAMAGE[rule].items():
        damage(story := Story())
        assert list(rule(story)), name


def test_each_message_is_counted_under_one_fate():
    (story := Story()).give_up_after(MAX_TRIES)
    counts = checker.count({"c": story})
    assert [counts[name] for name in ("messages", "answered", "given up", "withdrawn")] == [6, 3, 2, 1]


def test_the_model_repeats_work_or_an_answer_only_when_it_is_asked_again():
    task = given(Task("a", [[("charge", "a-0", {"reference": "a-0"})]]))
    history = [task, call := next_message([task]), {"role": "tool", "content": "The tool may have run."}]
    assert answered_by(done := next_message(history)) == ["a"]
    assert next_message([*history, task]) == call
    assert next_message([*history, done]) == done
    assert answered_by(next_message([*history, done, {"role": "user", "content": "[Late tool output]"}])) == []


def test_the_checker_imports_nothing_of_turnlog():
    script = "import sys, benchmarks.chaos.agents.checker, benchmarks.chaos.agents.evidence; "
    assert (
        subprocess.run([sys.executable, "-c", script + "sys.exit('turnlog' in sys.modules)"], cwd=ROOT).returncode == 0
    )


@pytest.mark.slow
def test_a_real_run_passes():
    options = ["--workload", "agents", "--only", "sqlite", "--faults", "0", "--messages", "40"]
    command = [sys.executable, "-m", "benchmarks.chaos", *options]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
