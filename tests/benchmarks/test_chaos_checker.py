"""Each of the chaos checker's rules passes sound evidence, and fails on evidence that breaks it."""

import subprocess
import sys
from unittest import mock

import pytest

from benchmarks.chaos import __main__ as harness
from benchmarks.chaos import checker
from benchmarks.chaos.evidence import Followed, History, Outage
from tests.support.paths import ROOT


def said(role, name, **fields):
    return {"role": role, "content": f"chaos:{name};", **fields}


def asks(name, *ids):
    return said("assistant", name, tool_calls=[{"id": id} for id in ids])


class Story(History):
    """A sound history, with a name for each event and request so that a test can damage it.

    A turn makes two calls, one of them a job, lives through an outage from 1 s to 5 s, and then dies. The job is
    delivered again and answered. The other call is aborted and settled. A second turn compacts, and is cancelled.
    """

    def __init__(self):
        super().__init__(stale_after=8, outages=[Outage("database", 1, 5)], settled={"a": "ran"})
        self.event, self.request = {}, {}
        question, response, output = said("user", "question"), asks("response", "a", "b"), said("tool", "output")
        abort = {"role": "tool", "content": "The tool may have run."}
        issued = {"response_id": "r", "message_version": 3, "turn_id": "t1", "state": "issued", "claims": False}

        self.log("began", 0, "TurnBegan", turn_id="t1", lease_seconds=1)
        self.ask("begin", 0, "/turns", {}, turn_id="t1")
        self.log("question", 0, "MessageAppended", role="user", message=question)
        self.ask("say", 0, "/messages", {"messages": [question]}, outputs=[])
        self.ask("read", 0, "/transcript?format=x", None, version=2, epoch=0, messages=[question])
        self.log("response", 0, "MessageAppended", role="model", message=response, based_on=2, turn_id="t1")
        self.ask("respond", 0, "/messages", {"messages": [response]}, outputs=[])
        self.log("a", 0, "ToolCallIssued", key="a", call_id="a", **issued)
        self.log("b", 0, "ToolCallIssued", key="b", call_id="b", **issued)
        self.deliver("c1", 0.5)
        self.ask("heartbeat", 0.8, "/turns/t1/heartbeat", {}, turn_id="t1", cancelled=False)

        self.log("reaped", 6.5, "TurnEnded", turn_id="t1", reason="expired", actor="reaper")
        repair = {"scope": "stale", "reason": "hanging", "actor": "reaper", "outcome": "unknown"}
        self.log("aborted", 6.5, "ToolCallAborted", key="a", message=abort, text=abort["content"], **repair)
        self.deliver("c2", 6.5)
        self.log("answered", 7, "ToolOutputRecorded", key="b", message=output)
        self.ask("answer", 7, "/calls/b/output", {"output": output["content"]}, status="recorded")
        outputs = [abort | {"tool_call_id": "a"}, output | {"tool_call_id": "b"}]
        self.ask(
            "reread", 7, "/transcript?format=x", None, version=10, epoch=0, messages=[question, response, *outputs]
        )
        self.log("settled", 8, "CallSettled", key="a", ran=True, message=said("tool", "verdict"))
        self.ask("settle", 8, "/calls/a/settle", {"ran": True, "output": "chaos:verdict;"})

        self.log("began again", 9, "TurnBegan", turn_id="t2", lease_seconds=1)
        self.log("compacted", 9, "Compacted", through=3, summary="chaos:summary;")
        self.ask("compact", 9, "/compact", {"summary": "chaos:summary;"})
        last = [said("user", "summary"), said("user", "verdict")]
        self.ask("window", 9, "/transcript?format=x&last_turns=1", None, version=13, epoch=1, messages=list(last))
        self.log("cancelled", 9.5, "CancelRequested", turn_id="t2")
        self.ask("cancel", 9.5, "/cancel", {}, turn_id="t2")
        self.log("stopped", 15, "TurnEnded", turn_id="t2", reason="cancelled", actor="reaper")
        self.transcript = {"version": 15, "epoch": 1, "messages": last, "read_at": 20}

    def log(self, name, at, type, **data):
        version = len(self.events) + 1
        self.event[name] = {"type": type, "version": version, "at": at, "fingerprint": version, **data}
        self.events.append(self.event[name])
        self.followed.append(Followed(version, version, position=version, previous=version - 1))

    def ask(self, name, at, path, body, **answer):
        times = {"sent_at": at, "tried_at": at, "answered_at": at}
        self.request[name] = {
            "id": name,
            "path": path,
            "body": body,
            "status": 200,
            "tries": 1,
            "answer": answer,
        } | times
        self.requests.append(self.request[name])

    def deliver(self, claim, at):
        self.log(claim, at, "ToolCallStarted", key="b", claim_id=claim, lease_seconds=1, turn_id=None)
        self.ask(claim, at, "/calls/b/start", {}, key="b", claim_id=claim, idempotency_key="once")

    def repeat(self, name, **changes):
        self.events.append(self.event[name] | {"version": len(self.events) + 1} | changes)


DAMAGE = {
    checker.one_output_per_call: {
        "a second output": lambda s: s.repeat("answered"),
        "a late output with no abort": lambda s: s.repeat("answered", type="LateOutputRecorded"),
    },
    checker.one_claimant_at_a_time: {
        "a plain claim is taken over": lambda s: s.event["c1"].update(lease_seconds=None),
        "a closed call is claimed": lambda s: s.repeat("c2"),
        "one claim for two workers": lambda s: s.request["c2"]["answer"].update(claim_id="c1"),
        "a redelivery with a new key": lambda s: s.request["c2"]["answer"].update(idempotency_key="twice"),
    },
    checker.nothing_lost: {
        "an output": lambda s: s.events.remove(s.event["answered"]),
        "a message": lambda s: s.events.remove(s.event["question"]),
        "a redelivery": lambda s: s.events.remove(s.event["c2"]),
        "a stop": lambda s: s.events.remove(s.event["cancelled"]),
        "the summary": lambda s: s.transcript["messages"].pop(0),
        "what no summary covers": lambda s: s.event["compacted"].update(through=2),
    },
    checker.nothing_doubled_or_invented: {
        "a refused message is stored": lambda s: s.request["say"].update(status=409),
        "a compaction is stored twice": lambda s: s.repeat("compacted"),
    },
    checker.nothing_live_aborted: {
        "a turn within its lease": lambda s: s.event["reaped"].update(at=1.5),
        "a job within its lease": lambda s: s.ask("beat", 6, "/calls/b/heartbeat", {"claim_id": "c1"}),
        "a cancelled turn within its time to stop": lambda s: s.event["stopped"].update(at=12),
        "a fenced turn writes": lambda s: s.repeat("response"),
        "a young call": lambda s: s.event["a"].update(turn_id=None),
        "a background call": lambda s: s.event["a"].update(state="detached", expires_at="2000-01-01T00:00:00Z"),
    },
    checker.outages_fence_nobody: {
        "a turn during the outage": lambda s: s.event["reaped"].update(at=3),
        "a turn before one whole lease has passed": lambda s: s.event["reaped"].update(at=5.9),
        "a job": lambda s: s.event["c2"].update(at=5.9),
        "in the second of two outages": lambda s: setattr(
            s, "outages", [Outage("servers", 5.5, 60), Outage("database", 1, 5)]
        ),
        "the reaper does not wait for servers": lambda s: setattr(s, "outages", [Outage("servers", 1.1, 60)]),
    },
    checker.stops_are_obeyed: {
        "a tool starts": lambda s: s.repeat("c2", turn_id="t2"),
        "the stop is forgotten": lambda s: s.event["stopped"].update(reason="ended"),
        "a stop is made up": lambda s: s.event["aborted"].update(reason="stopped"),
    },
    checker.one_consistent_settlement: {
        "a second settlement": lambda s: s.repeat("settled"),
        "nothing was in doubt": lambda s: s.event["aborted"].update(outcome="not_run"),
        "both rivals are acknowledged": lambda s: s.ask("rival", 8, "/calls/a/settle", {"ran": False}),
        "the list disagrees": lambda s: s.settled.update(a="not_run"),
        "a late output does not prevail": lambda s: (
            s.event["settled"].update(ran=False),
            s.request["settle"].update(body={"ran": False}),
            s.settled.update(a="not_run"),
            s.repeat("answered", type="LateOutputRecorded", key="a"),
        ),
    },
    checker.every_transcript_sendable: {
        "an output is missing": lambda s: s.request["reread"]["answer"]["messages"].pop(),
    },
    checker.nothing_unseen_dropped: {
        "by a window": lambda s: s.request["window"]["answer"]["messages"].pop(),
        "by a compaction": lambda s: s.transcript["messages"].pop(),
        "a user's message that the response had not read": lambda s: s.event["response"].update(based_on=1),
        "a background result": lambda s: s.event["b"].update(state="detached"),
    },
    checker.answered_history_unchanged: {
        "a message is rewritten": lambda s: s.request["read"]["answer"].update(messages=[said("user", "other")]),
        "the epoch rises by itself": lambda s: s.events.remove(s.event["compacted"]),
    },
    checker.repairs_honest: {
        "not_run is a guess": lambda s: s.event["aborted"].update(outcome="not_run", text="It was not run."),
        "a wrong clock": lambda s: s.event["answered"].update(at=3600),
    },
    checker.followed_once_and_in_order: {
        "an event is missed": lambda s: s.followed.pop(3),
        "an event comes twice": lambda s: s.followed.append(s.followed[-1]),
        "versions are out of order": lambda s: s.followed.reverse(),
        "a position goes back": lambda s: s.followed.append(s.followed.pop()._replace(position=2)),
        "an event differs from the stored one": lambda s: s.event["answered"].update(fingerprint=0),
    },
    checker.nothing_left_hanging: {
        "a call": lambda s: s.events.remove(s.event["answered"]),
        "a turn": lambda s: s.events.remove(s.event["stopped"]),
    },
    checker.no_unexpected_answer: {"a 500": lambda s: s.request["say"].update(status=500)},
}


def test_sound_evidence_passes():
    assert checker.check({"story": Story()}) == []


@pytest.mark.parametrize("rule", checker.RULES, ids=lambda rule: rule.__name__)
def test_each_rule_catches_its_own_damage(rule):
    for name, damage in DAMAGE[rule].items():
        damage(story := Story())
        assert list(rule(story)), name


@pytest.mark.parametrize(
    "outage",
    [Outage("database", 3.5, 6.4), Outage("database", 1, 3.4), Outage("servers", 1, 60)],
    ids=["the lease had run out before", "too short to be known", "the reaper has waited for stale_after"],
)
def test_an_outage_protects_no_lease_beyond_the_stated_limits(outage):
    story = Story()
    story.outages = [outage]
    story.event["reaped"]["at"] = story.event["c2"]["at"] = 4 if outage.of == "database" else 7
    assert list(checker.outages_fence_nobody(story)) == []


def test_a_holder_that_was_merely_slow_may_lose_its_lease():
    story = Story()
    story.outages = []
    story.event["reaped"]["at"] = 1.9
    story.ask("too late", 1.7, "/turns/t1/heartbeat", {}, code="turn_ended")
    story.request["too late"].update(status=409, answered_at=4)
    assert checker.check({"story": story}) == []


@pytest.mark.slow
def test_a_real_run_passes():
    command = [
        sys.executable,
        "-m",
        "benchmarks.chaos",
        "--workload",
        "clients",
        "--only",
        "sqlite",
        "--faults",
        "0",
        "--calls",
        "300",
    ]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_checker_imports_nothing_of_turnlog():
    script = "import sys, benchmarks.chaos.checker; sys.exit('turnlog' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


def test_a_configuration_that_breaks_down_counts_as_a_violation_and_raises_nothing(tmp_path, capsys):
    with mock.patch.object(harness, "run", side_effect=RuntimeError("server0 exited by itself")):
        counts = harness.attempt(harness.Plan("sqlite", 1, 1, []), tmp_path / "sqlite")

    assert counts["violations"] == 1 and "server0 exited by itself" in capsys.readouterr().out
