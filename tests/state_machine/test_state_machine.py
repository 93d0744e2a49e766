"""Two stores on one database, each with caches that the other makes stale, against the model."""

import os
import re
import secrets
from datetime import UTC, datetime

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import turnlog
from tests.state_machine.model import Model, Refused
from tests.support.chat import CHAT, answer, assert_sendable, calls, output, user
from turnlog.client.embedded import Embedded
from turnlog.projections.calls import CALLS
from turnlog.projections.conversations import HEADS
from turnlog.services.context import Caller
from turnlog.services.engine import Engine
from turnlog.services.maintenance import integrity
from turnlog.services.operations import appends, leases, repair, tool_calls, turns
from turnlog.services.operations.base import Address
from turnlog.services.repair.reaper import Reaper

EXAMPLES = int(os.environ.get("TURNLOG_TEST_EXAMPLES", 40))

either = st.integers(0, 1)
recent = st.integers(1, 4)
actors = st.sampled_from(["current", "current", "current", "nobody", "older"])
first_states = st.sampled_from(["issued", "issued", "issued", "waiting", "detached"])
has_calls = precondition(lambda self: self.model.calls)
has_turns = precondition(lambda self: self.turns)


def gist(message):
    """Reduce a message to what the model knows of it."""
    if message["role"] == "assistant":
        return "assistant", tuple(call["id"] for call in message.get("tool_calls") or ())
    text = message["content"]
    if found := re.search(r"<.+>", text):
        says = found[0]
    elif "[Settled" in text:
        says = "settled ran" if "did run" in text else "settled not_run"
    elif text.startswith("[The turn was stopped"):
        says = "stopped"
    else:
        says = "unknown" if "may have run" in text else "not_run" if "was not run" in text else "background"
    return ("tool", message["tool_call_id"], says) if message["role"] == "tool" else ("user", says)


class Machine(RuleBasedStateMachine):
    def __init__(self, db, backends, clock, seen):
        super().__init__()
        self.db, self.backends, self.clock, self.seen = db, backends, clock, seen
        self.process_restarts(0)
        self.process_restarts(1)
        self.model, self.name = Model(int(clock.now)), secrets.token_hex(4)
        self.turns, self.sent, self.last_read, self.last_write, self.side = [], 0, None, None, 0

    def store(self, side):
        return turnlog.Store(self.backends[side])

    def chat(self, side):
        return self.store(side).conversation(self.name)

    def send(self, side, operation, target=None, key=None, **fields):
        self.side = side
        return operation(self.store(side)._backend, Address(self.name, target, key), **fields)

    def both(self, predict, act):
        """Do one thing to the model and to the store. Both must refuse it alike, writing nothing, or neither."""
        self.model.told_of_a_stop = False
        try:
            expected = predict()
        except Refused as refused:
            self.seen.add(refused.args[0])
            version = self.chat(0).info().version
            with pytest.raises(turnlog.TurnlogError) as caught:
                act()
            assert (caught.value.code, self.chat(0).info().version) == (refused.args[0], version)
            return None, None
        return expected, act()

    def actor(self, who):
        older = [turn for turn in self.turns if turn is not self.model.turn]
        turn = self.model.turn if who == "current" else older[-1] if who == "older" and older else None
        return turn, turn and turn.id

    def call(self, back):
        return self.model.calls[-min(back, len(self.model.calls))]

    def text(self):
        self.sent += 1
        return f"<{self.sent}>"

    @initialize()
    def first_message(self):
        self.user_speaks(0, "nobody")

    @rule(side=either, who=actors)
    def user_speaks(self, side, who):
        (turn, turn_id), text = self.actor(who), self.text()
        request = {"key": text, "format": CHAT, "messages": [user(text)], "turn_id": turn_id}
        _, result = self.both(lambda: self.model.user(text, turn), lambda: self.send(side, appends.append, **request))
        self.last_write = (request, result) if result else self.last_write

    @rule(side=either)
    def a_request_is_sent_again(self, side):
        request, first = self.last_write
        assert self.send(side, appends.append, **request) == first

    @rule(
        side=either,
        who=actors,
        states=st.dictionaries(st.sampled_from("abc"), first_states),
        expires_in=st.sampled_from([None, 30, 600]),
        based=st.booleans(),
    )
    def model_responds(self, side, who, states, expires_in, based):
        (turn, turn_id), response = self.actor(who), self.text()
        marks = {mark: [id for id in states if states[id] == mark] for mark in ("waiting", "detached")}
        expires = self.model.now + expires_in if expires_in and any(marks.values()) else None
        based_on = self.last_read.version if based and self.last_read else None
        _, result = self.both(
            lambda: self.model.respond(response, states, turn, expires, based_on is not None),
            lambda: self.send(
                side,
                appends.append,
                format=CHAT,
                messages=[calls(*states) if states else answer()],
                turn_id=turn_id,
                response_id=response,
                based_on=based_on,
                expires_at=expires and datetime.fromtimestamp(expires, UTC),
                **marks,
            ),
        )
        if result:
            for call, stored in zip(self.model.calls, self.stored_calls(side), strict=True):
                call.key = call.key or stored.key

    @has_calls
    @rule(side=either, who=actors, back=recent, job=st.sampled_from([(None, 0), (None, 0), (30, 0), (30, 600)]))
    def worker_claims(self, side, who, back, job=(None, 0)):
        (turn, turn_id), call, lease = (
            self.actor(who),
            self.call(back),
            {"lease_seconds": job[0], "resumable_for": job[1]},
        )
        _, started = self.both(
            lambda: self.model.claim(call, turn, *job),
            lambda: self.send(side, tool_calls.start_call, call.key, turn_id=turn_id, **lease),
        )
        call.claim_id = started.claim_id if started else call.claim_id

    @has_calls
    @rule(side=either, who=actors, back=recent)
    def worker_gives_back(self, side, who, back):
        (turn, turn_id), call = self.actor(who), self.call(back)
        self.both(
            lambda: self.model.release(call, turn),
            lambda: self.send(side, tool_calls.release_call, call.key, turn_id=turn_id, claim_id=call.claim_id),
        )

    @has_calls
    @rule(side=either, back=recent)
    def job_beats(self, side, back):
        call = self.call(back)
        self.both(lambda: self.model.job_heartbeat(call), lambda: self.send(side, leases.call_heartbeat, call.key))

    @has_calls
    @rule(side=either, back=recent, ran=st.booleans())
    def operator_settles(self, side, back, ran):
        call = self.call(back)
        self.both(lambda: self.model.settle(call, ran), lambda: self.chat(side).settle(call.key, ran=ran))
        self.seen.add(f"settled {call.settled}")

    @rule(side=either)
    def someone_cancels(self, side):
        self.both(self.model.cancel, self.chat(side).cancel)

    @has_calls
    @rule(
        side=either,
        who=actors,
        back=recent,
        by=st.sampled_from(["key", "id", "response", "message"]),
        text=st.sampled_from(["<paid>", "<declined>"]),
    )
    def tool_answers(self, side, who, back, by, text):
        (turn, turn_id), call = self.actor(who), self.call(back)
        given = {"turn_id": turn_id, "response_id": call.response if by == "response" else None}

        def predict():
            return self.model.answer(
                call if by == "key" else self.model.named(call.id, turn, given["response_id"]), text
            )

        def act():
            if by == "message":
                return self.send(side, appends.append, format=CHAT, messages=[output(call.id, text)], **given).outputs[
                    0
                ]
            target = call.key if by == "key" else call.id
            return self.send(side, tool_calls.record_output, target, output=text, **given).status

        expected, status = self.both(predict, act)
        assert status == expected
        self.seen.add(status)

    @has_calls
    @rule(side=either, who=actors, back=recent, reason=st.sampled_from(["denied", "cancelled"]))
    def someone_aborts(self, side, who, back, reason):
        (turn, turn_id), call = self.actor(who), self.call(back)
        self.both(
            lambda: self.model.abort(call, reason, turn),
            lambda: self.send(side, tool_calls.abort_call, call.key, reason=reason, turn_id=turn_id),
        )

    @has_calls
    @rule(side=either, who=actors, backs=st.none() | st.lists(recent, max_size=2))
    def own_turn_repair(self, side, who, backs):
        turn, turn_id = self.actor(who)
        responses = None if backs is None and turn else [self.call(back).response for back in backs or ()]
        self.check_repair(
            lambda: self.model.own_turn(turn, responses),
            lambda: self.send(side, repair.repair, scope="own_turn", turn_id=turn_id, response_ids=responses),
        )

    @rule(side=either, age=st.sampled_from([None, 0, 30]))
    def stale_repair(self, side, age):
        if age is None:
            self.check_repair(self.model.stale, self.chat(side).repair)
        else:
            self.check_repair(
                lambda: self.model.stale(age),
                lambda: self.store(side).repair(conversation_id=self.name, older_than_seconds=age),
            )

    def check_repair(self, predict, act):
        was_unclosed = {call.key for call in self.model.unclosed}
        _, report = self.both(predict, act)
        still_open = {call.key for call in self.model.open}
        assert {call.key for call in report.aborted} == was_unclosed - {call.key for call in self.model.unclosed}
        assert {call.key for call in report.left_open} == still_open
        version = self.chat(0).info().version
        assert (act().aborted, self.chat(0).info().version) == ([], version)

    @rule(side=either)
    def reaper_sweeps(self, side):
        self.model.told_of_a_stop = False
        self.model.stale(reaper=True)
        assert Reaper(self.backends[side].engine).sweep().failed == 0

    @rule(
        side=either,
        lease=st.sampled_from([1, 30, 900]),
        claims=st.booleans(),
        grace=st.sampled_from([0, 0, 600]),
        interrupt=st.booleans(),
        resumes=st.integers(-2, 2),
    )
    def turn_begins(self, side, lease, claims, grace, interrupt, resumes):
        resume = self.turns[-resumes] if 0 < resumes <= len(self.turns) else None
        _, began = self.both(
            lambda: self.model.begin(lease, claims, grace, interrupt, resume),
            lambda: self.send(
                side,
                turns.begin_turn,
                lease_seconds=lease,
                claims=claims,
                resumable_for=grace,
                on_busy="interrupt" if interrupt else "reject",
                resume=resume and resume.id,
            ),
        )
        if began:
            self.model.turn.id = began.turn_id
            self.turns.append(self.model.turn)

    @has_turns
    @rule(side=either, back=st.integers(1, 2), ends=st.sampled_from([False, False, True]))
    def turn_beats_or_ends(self, side, back, ends):
        turn = self.turns[-min(back, len(self.turns))]
        predict, operation = (self.model.end, turns.end_turn) if ends else (self.model.heartbeat, leases.heartbeat)
        self.both(lambda: predict(turn), lambda: self.send(side, operation, turn.id))

    @rule(seconds=st.sampled_from([1, 29, 30, 570, 600, 601]))
    def time_passes(self, seconds):
        self.clock.advance(seconds)
        self.model.now += seconds

    @rule(side=either)
    def process_restarts(self, side):
        backend = self.backends[side]
        backend.engine = Engine(backend.engine.database)

    @precondition(lambda self: not self.model.open)
    @rule(side=either)
    def model_reads(self, side):
        transcript, before = self.chat(side).transcript(CHAT), self.last_read
        assert before is None or transcript.messages[: len(before.messages)] == before.messages
        self.last_read = transcript
        self.model.reads += 1

    # Single moves seldom line up into the stories that matter most, so these rules tell a few at one go.

    @rule(side=either, claims=st.booleans(), grace=st.sampled_from([600, 0]), beats=st.booleans(), late=either)
    def a_working_turn_falls_silent(self, side, claims, grace, beats, late):
        self.turn_begins(side, 30, claims, grace, interrupt=True, resumes=0)
        self.model_responds(side, "current", {"a": "issued", "b": "waiting", "c": "issued"}, 30, based=False)
        self.worker_claims(side, "current", back=1)
        if beats:  # through the other store, so that this one's cached lease is too short
            self.time_passes(601)
            self.turn_beats_or_ends(1 - side, back=1, ends=False)
        self.time_passes(29 + late)
        self.reaper_sweeps(side)

    @rule(side=either, state=st.sampled_from(["issued", "detached"]), beats=st.booleans(), ran=st.booleans())
    def a_job_falls_silent_and_is_settled(self, side, state, beats, ran):
        self.model_responds(side, "current", {"a": state}, None, based=False)
        if self.model.calls:
            self.worker_claims(side, "nobody", 1, job=(30, 0))
            self.time_passes(30)
            if beats:  # through the other store, so that this one's cached lease is too short
                self.job_beats(1 - side, back=1)
            self.stale_repair(side, None)
            self.operator_settles(side, 1, ran)

    @rule(side=either, calling=st.booleans())
    def a_message_lands_while_the_model_generates(self, side, calling):
        for call in self.model.open:
            self.tool_answers(side, "nobody", len(self.model.calls) - self.model.calls.index(call), "key", "<paid>")
        self.model_reads(side)
        self.user_speaks(1 - side, "nobody")
        self.model_responds(side, "current", {"a": "issued"} if calling else {}, None, based=True)

    def stored_calls(self, side):
        return self.store(side).calls(conversation_id=self.name, limit=1000).calls

    @invariant()
    def the_other_store_sees_what_the_model_holds(self):
        chat, model = self.chat(1 - self.side), self.model
        assert [
            (c.key, c.state, c.turn_id, c.reason, c.outcome, c.settled) for c in self.stored_calls(1 - self.side)
        ] == [(c.key, c.state, c.turn and c.turn.id, c.reason, c.outcome, c.settled) for c in model.calls]
        assert chat.info().turn_id == (model.turn and model.turn.id)
        if model.open:
            with pytest.raises(turnlog.CallsOpen) as refusal:
                chat.transcript(CHAT)
            assert [call.key for call in refusal.value.calls] == [call.key for call in model.open]
        else:
            transcript = chat.transcript(CHAT)
            assert_sendable(transcript.messages)
            assert ([gist(message) for message in transcript.messages], transcript.epoch) == (model.transcript(), 0)

    def teardown(self):
        if not self.sent:
            return
        try:
            self.check_the_record()
            self.check_a_rebuild()
        finally:
            self.chat(0).erase()

    def check_the_record(self):
        aborts = [event for event in self.chat(0).events() if event.type == "ToolCallAborted"]
        assert sorted((e.data["key"], e.data["scope"], e.at.timestamp()) for e in aborts) == sorted(
            (call.key, call.scope, call.closed_at) for call in self.model.calls if call.scope
        )
        assert {event.data["actor"] for event in aborts} <= {"test", "reaper"}
        self.seen |= {event.data[field] for event in aborts for field in ("scope", "reason", "outcome")}

    def check_a_rebuild(self):
        def tables():
            head = f"{', '.join(HEADS.columns)}, tip, CASE WHEN turn_id IS NOT NULL THEN lease_until END"
            return self.db.sql(f"SELECT {head} FROM turnlog_conversations"), self.db.sql(
                f"SELECT {', '.join(CALLS.columns)} FROM turnlog_calls ORDER BY version"
            )

        stream, live = f"default/{self.name}", tables()
        assert integrity.verify(self.backends[0].engine, stream) == []
        self.db.sql("DELETE FROM turnlog_calls")
        integrity.rebuild(self.backends[1].engine, stream)
        assert tables() == live


@pytest.mark.parametrize("db", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True)
def test_the_store_does_what_the_model_does(db, clock):
    backends = [Embedded(db.open_engine(clock=clock), Caller("default", "test", "admin")) for _ in range(2)]
    seen = set()
    try:
        run_state_machine_as_test(
            lambda: Machine(db, backends, clock, seen),
            settings=settings(max_examples=EXAMPLES, stateful_step_count=60),
        )
    finally:
        for backend in backends:
            backend.close()
    assert seen >= {
        "recorded",
        "late",
        "turn_in_progress",
        "hanging",
        "expired",
        "not_run",
        "stopped",
        "settled ran",
    }, "the runs were too shallow"
