"""The chaos checker passes a real run, and each of its rules fails when the evidence is doctored."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.chaos import checker

ROOT = Path(__file__).parents[2]


def chaos(folder, *arguments):
    command = [sys.executable, "-m", "benchmarks.chaos", "--only", "sqlite", "--faults", "0", "--keep", folder]
    return subprocess.run([*command, *arguments], cwd=ROOT, capture_output=True, text=True, timeout=300)


def has_all_that_the_doctors_need(history):
    return all(map(history.granted, ("/turns", "/start", "/output"))) and history.of("ToolOutputRecorded")


def double_an_output(history):
    history.events.append(history.of("ToolOutputRecorded")[0] | {"version": len(history.events) + 1})


def lose_an_output(history):
    acknowledged = history.granted("/output")[0]["body"]["output"]
    history.events = [e for e in history.events if (e.get("message") or {}).get("content") != acknowledged]


def store_what_was_refused(history):
    history.granted("/messages")[0].update(status=409, tries=1)


def reap_a_live_turn(history):
    began = history.granted("/turns")[0]
    turn_id = json.loads(began["answer"])["turn_id"]
    next(e for e in history.of("TurnEnded") if e["turn_id"] == turn_id).update(reason="expired", at=began["sent_at"])


def drop_an_output_from_the_transcript(history):
    messages = history.transcript["messages"]
    messages.remove(next(message for message in messages if message["role"] == "tool"))


def rewrite_the_first_message(history):
    history.transcript["messages"][0]["content"] = "Something else."


def deny_that_a_claimed_call_ran(history):
    key = json.loads(history.granted("/start")[0]["answer"])["key"]
    abort = {"type": "ToolCallAborted", "outcome": "not_run", "reason": "denied", "scope": "named", "actor": "api"}
    next(e for e in history.of("ToolOutputRecorded", "ToolCallAborted") if e["key"] == key).update(abort, text="")


def leave_a_call_open(history):
    history.events.remove(history.of("ToolOutputRecorded")[0])


def fail_a_request(history):
    history.requests[0].update(status=500, answer="", tries=1)


DOCTORS = {
    "one_output_per_call": double_an_output,
    "nothing_lost": lose_an_output,
    "nothing_doubled_or_invented": store_what_was_refused,
    "nothing_live_aborted": reap_a_live_turn,
    "every_transcript_sendable": drop_an_output_from_the_transcript,
    "answered_history_unchanged": rewrite_the_first_message,
    "repairs_honest": deny_that_a_claimed_call_ran,
    "nothing_left_hanging": leave_a_call_open,
    "no_unexpected_answer": fail_a_request,
}


def test_a_sound_run_passes_and_each_rule_catches_its_own_damage(tmp_path):
    result = chaos(tmp_path / "run", "--calls", "300")
    assert result.returncode == 0, result.stdout + result.stderr
    for rule in checker.RULES:
        histories = checker.load(tmp_path / "run/sqlite")
        history = next(filter(has_all_that_the_doctors_need, histories.values()))
        assert list(rule(history)) == []
        DOCTORS[rule.__name__](history)
        assert list(rule(history)), rule.__name__


def test_the_checker_imports_nothing_of_turnlog():
    script = "import sys, benchmarks.chaos.checker; sys.exit('turnlog' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
