"""A settlement, a late output, a reconciler and an abort, each from a process of its own."""

import json
import random
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.support.chat import CHAT, calls, event_types, sendable, user
from tests.support.paths import ROOT
from turnlog.services.maintenance import integrity

pytestmark = pytest.mark.quick_on_sqlite

MOVES = ["output", "abort", "ran", "not_run", "reconcile"]
ROUNDS = 60


def check(chat, results):
    call, events = chat.call("a"), Counter(event_types(chat))
    assert events["ToolOutputRecorded"] + events["ToolCallAborted"] == 1
    assert results.get("reconcile", 0) == 0
    if call.state == "answered":
        assert events["CallSettled"] == events["LateOutputRecorded"] == 0
        assert (results["abort"], results["ran"], results["not_run"]) == ("already_answered", *["not_in_doubt"] * 2)
        assert results.get("output", "duplicate") in ("recorded", "duplicate")
    else:
        assert events["CallSettled"] <= 1 and events["LateOutputRecorded"] == ("output" in results)
        assert results.get("output", "late") == "late"
        said_not_run = any(event.data.get("ran") is False for event in chat.events())
        assert (results["not_run"] == "not_run") == said_not_run  # whoever was told "yes" is on record
        if "output" in results or results["ran"] == "ran":
            assert call.settled == "ran"
        elif said_not_run:
            assert call.settled == "not_run"
    ran = call.state == "answered" or call.settled == "ran"
    assert ("ch_1" in json.dumps(sendable(chat)[-1])) == ran  # the model's last word agrees with the record
    return call.state, call.settled


@pytest.mark.slow
def test_every_race_leaves_one_consistent_answer(db, clock):
    chance, endings = random.Random(1), set()
    with db.connect(clock=clock) as store, ExitStack() as stack:
        command = [sys.executable, "-m", "tests.services.repair.racer", json.dumps([db.url, db.schema])]
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
        racers = {move: stack.enter_context(subprocess.Popen(command, **options)) for move in MOVES}
        assert [racer.stdout.readline() for racer in racers.values()] == ['"ready"\n'] * len(MOVES)

        for number in range(ROUNDS):
            chat = store.conversation(str(number))
            chat.append([user(), calls("a")], CHAT)
            if number % 3 == 0:  # the race is then only for the settlement
                chat.abort("a", "cancelled")
            clock.advance(601)
            moves = [move for move in MOVES if move != "output" or number % 2]
            for move in chance.sample(moves, len(moves)):
                line = [clock.now, chat.id, move, chance.uniform(0, 0.004)]
                print(json.dumps(line), file=racers[move].stdin, flush=True)
            endings.add(check(chat, {move: json.loads(racers[move].stdout.readline()) for move in moves}))
            assert integrity.verify(store._backend.engine, f"default/{chat.id}") == []
    assert ("aborted", "ran") in endings and len(endings) > 1
