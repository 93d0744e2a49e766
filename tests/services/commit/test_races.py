"""Real processes, released together, on both databases."""

import json
import random
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.support.chat import CHAT, calls, event_types, output, sendable, user
from tests.support.paths import ROOT
from turnlog.migrations import migrations
from turnlog.services.maintenance import integrity
from turnlog.services.operations import appends, turns
from turnlog.services.operations.base import Address
from turnlog.storage.rebuild import streams

RACERS, ROUNDS = 4, 20


class Field(ExitStack):
    def __init__(self, clock):
        super().__init__()
        self.clock, self.random = clock, random.Random(1)
        command, pipes = (
            [sys.executable, "-m", "tests.services.commit.racer"],
            {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE},
        )
        self.racers = [
            self.enter_context(subprocess.Popen(command, cwd=ROOT, text=True, **pipes)) for _ in range(RACERS)
        ]
        assert [racer.stdout.readline() for racer in self.racers] == ['"imported"\n'] * RACERS

    def tell(self, lines):
        pairs = list(zip(self.random.sample(self.racers, len(lines)), lines, strict=True))
        for racer, line in self.random.sample(pairs, len(pairs)):
            print(json.dumps(line), file=racer.stdin, flush=True)
        return [json.loads(racer.stdout.readline()) for racer, _ in pairs]

    def race(self, chat, *moves):
        return self.tell([[self.clock.now, move, chat.id, argument] for move, argument in moves])


def one_output_wins(field, store, chat):
    chat.append([user(), calls("a")], CHAT)
    results = field.race(chat, *[("output", str(n)) for n in range(RACERS)])
    assert Counter(results) == {"recorded": 1, "already_answered": RACERS - 1}
    assert sendable(chat)[2:] == [output("a", str(results.index("recorded")))]


def one_claim_wins(field, store, chat):
    chat.append([user(), calls("a")], CHAT)
    assert Counter(field.race(chat, *[("claim", None)] * RACERS)) == {"running": 1, "already_started": RACERS - 1}
    chat.record_output("a", "ok")


def one_turn_begins(field, store, chat):
    assert Counter(field.race(chat, *[("begin", None)] * RACERS)) == {"began": 1, "turn_in_progress": RACERS - 1}


def one_request_sent_twice_is_stored_once(field, store, chat):
    first, again, other, another = field.race(chat, *[("append", text) for text in "aabc"])
    assert (first, {first, other, another}) == (again, {1, 2, 3})
    assert sorted(message["content"] for message in sendable(chat)) == ["a", "b", "c"]


def an_output_that_races_reapers_is_kept_either_way(field, store, chat):
    chat.append([user(), calls("a")], CHAT)
    field.clock.advance(601)
    status, *reaped = field.race(chat, ("output", "paid"), ("reap", None), ("reap", None))
    assert (status, sum(reaped)) in [("recorded", 0), ("late", 1)]
    assert sendable(chat)[-1]["content"].endswith("paid")


def a_tardy_heartbeat_and_an_abort_exclude_each_other(field, store, chat):
    turn_id = turns.begin_turn(store._backend, Address(chat.id)).turn_id
    appends.append(store._backend, Address(chat.id), format=CHAT, messages=[user(), calls("a")], turn_id=turn_id)
    field.clock.advance(30)
    beat, *reaped = field.race(chat, ("heartbeat", turn_id), ("reap", None), ("reap", None))
    seen = (beat, sum(reaped), chat.call("a").state, event_types(chat).count("TurnEnded"))
    assert seen in [("renewed", 0, "issued", 0), ("turn_ended", 1, "aborted", 1)]
    chat.record_output("a", "ok")


RACES = [
    one_output_wins,
    one_claim_wins,
    one_turn_begins,
    one_request_sent_twice_is_stored_once,
    an_output_that_races_reapers_is_kept_either_way,
    a_tardy_heartbeat_and_an_abort_exclude_each_other,
]


# One test, because the processes cost more to start than all their races take.
@pytest.mark.slow
def test_processes_that_start_together_on_an_empty_database_race_safely(db, clock):
    with Field(clock) as field:
        assert field.tell([[db.url, db.schema]] * RACERS) == ["connected"] * RACERS
        assert len(db.sql("SELECT * FROM turnlog_migrations")) == len(migrations("sqlite"))
        with db.connect(clock=clock) as store:
            for race in RACES:
                for number in range(ROUNDS):
                    race(field, store, store.conversation(f"{race.__name__}-{number}"))
            engine = store._backend.engine
            assert [integrity.verify(engine, stream) for stream in streams(engine.database)] == [[]] * ROUNDS * len(
                RACES
            )
