"""The state machine's rules for messages, calls and turns, and what it checks after each step."""

import json
import secrets
from datetime import UTC, datetime

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
)

import turnlog
from tests.formats import wire
from tests.formats.rules import assert_valid
from tests.state_machine.asked import AgentModel
from tests.state_machine.lines import lines, tokens
from tests.state_machine.model import Refused, token_of
from tests.support.chat import CHAT, assert_sendable
from turnlog.projections.calls import CALLS
from turnlog.projections.conversations import HEADS
from turnlog.services.engine import Engine
from turnlog.services.maintenance import integrity
from turnlog.services.operations import appends, leases, repair, settlements, tool_calls, turns
from turnlog.services.operations.base import Address
from turnlog.services.repair.reaper import Reaper
from turnlog.storage.queries.settling import KeyedCalls
from turnlog.storage.rebuild import stored_rows

FORMATS = ["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock"]
formats = st.sampled_from(FORMATS)
either = st.integers(0, 1)
recent = st.integers(1, 4)
actors = st.sampled_from(["current", "current", "current", "nobody", "older"])
first_states = st.sampled_from(["issued", "issued", "issued", "waiting", "detached"])
has_calls = precondition(lambda self: self.model.calls)
has_turns = precondition(lambda self: self.turns)


def secret_of(token):
    return f"s{token[1:-1]}x"


class CallRules(RuleBasedStateMachine):
    def __init__(self, db, backends, clock, seen):
        super().__init__()
        self.db, self.backends, self.clock, self.seen = db, backends, clock, seen
        self.process_restarts(0)
        self.process_restarts(1)
        self.name, self.sent, self.side, self.forks = secrets.token_hex(4), 0, 0, []
        self.start_afresh()

    def start_afresh(self):
        self.model, self.turns, self.last_read, self.last_write = AgentModel(int(self.clock.now)), [], None, None
        self.marks = []  # the version and the branch after each step
        self.secrets = []  # the words that are stored, and can be redacted
        self.removed = {}  # by each word that no transcript may have, whether the log must have lost it too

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

    def spoken(self, token):
        """Each text has a word of its own, and the token stays when that is redacted. No two are as long."""
        return f"{token} {secret_of(token)} {'~' * int(token.strip('<abc>'))}"

    def response(self, format, token, ids):
        made = [wire.Call(id, "charge", {"for": self.spoken(token_of(token, id))}) for id in ids]
        return wire.respond(format, *made, thought=token[1:-1]) if ids else wire.answer(format, self.spoken(token))

    def stored(self, step, format, result, *said):
        step.format, step.version, step.message_id = format, result.version, result.message_ids[0]
        self.secrets += map(secret_of, said)

    @initialize()
    def first_message(self):
        self.user_speaks(0, "nobody")

    @rule(side=either, who=actors, format=formats)
    def user_speaks(self, side, who, format=CHAT):
        (turn, turn_id), text = self.actor(who), self.text()
        request = {"key": text, "format": format, "messages": wire.say(format, self.spoken(text)), "turn_id": turn_id}
        step, result = self.both(
            lambda: self.model.user(text, turn), lambda: self.send(side, appends.append, **request)
        )
        if result:
            self.last_write = request, result
            self.stored(step, format, result, text)

    @rule(side=either)
    def a_request_is_sent_again(self, side):
        request, first = self.last_write
        again = self.send(side, appends.append, **request)
        assert (again.version, again.message_ids) == (first.version, first.message_ids)
        assert [call.key for call in again.open_calls] == [call.key for call in first.open_calls]

    @rule(
        side=either,
        who=actors,
        states=st.dictionaries(st.sampled_from("abc"), first_states),
        expires_in=st.sampled_from([None, 30, 600]),
        based=st.booleans(),
        format=formats,
    )
    def model_responds(self, side, who, states, expires_in, based, format=CHAT):
        (turn, turn_id), response = self.actor(who), self.text()
        if format == "openai-responses" and "detached" in [*states.values()][:-1]:
            format = CHAT  # there each call is an item, and a stand-in output may follow this one at once
        marks = {mark: [id for id in states if states[id] == mark] for mark in ("waiting", "detached")}
        expires = self.model.now + expires_in if expires_in and any(marks.values()) else None
        read, based_on = self.last_read if based and self.last_read else (None, None)
        step, result = self.both(
            lambda: self.model.respond(response, states, turn, expires, based_on),
            lambda: self.send(
                side,
                appends.append,
                format=format,
                messages=self.response(format, response, states),
                turn_id=turn_id,
                response_id=response,
                based_on=read and read.version,
                expires_at=expires and datetime.fromtimestamp(expires, UTC),
                **marks,
            ),
        )
        if result:
            self.stored(step, format, result, *(step.calls or [response]))
            self.learn_keys(side)

    def learn_keys(self, side):
        for call, stored in zip(self.model.calls, self.stored_calls(side), strict=True):
            call.key, call.response_id = stored.key, stored.response_id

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
    @rule(side=either, back=recent, ran=st.booleans(), correct=st.booleans())
    def operator_settles(self, side, back, ran, correct=False):
        call = self.call(back)
        before = call.settled
        self.both(
            lambda: self.model.settle(call, ran, correct),
            lambda: self.chat(side).settle(call.key, ran=ran, correct=correct),
        )
        self.seen.add("corrected" if before not in (None, call.settled) else f"settled {call.settled}")

    @has_calls
    @rule(side=either, answers=st.lists(st.tuples(recent, st.booleans(), st.booleans()), min_size=1, max_size=3))
    def operator_settles_by_keys(self, side, answers):
        """An answer corrects only the settlement that its author has seen, and a refusal spares the other answers."""
        backend, sent, expected = self.backends[side], [], []
        for back, ran, has_seen in {self.call(answer[0]).key: answer for answer in answers}.values():
            call = self.call(back)
            key, before = self.chat(side).call(call.key).idempotency_key, call.settled
            version = KeyedCalls(backend.engine.database).find("default", [key])[key].call.output_version
            sent.append({"idempotency_key": key, "ran": ran, "replaces": version if has_seen else version - 1})
            try:
                self.model.settle(call, ran, has_seen)
                is_own_repeat = not has_seen and call.output is None
                expected.append("saved" if call.settled != before or is_own_repeat else "refused")
            except Refused:
                expected.append("refused")
        self.side = side
        assert [one.status for one in settlements.settle_calls(backend, Address(), answers=sent).each] == expected

    @has_calls
    @rule(side=either, back=recent)
    def tool_publishes_an_effect(self, side, back):
        call = self.call(back)
        if call.state == "answered":
            self.chat(side).report_attempt(call.key, effect="paid")
            call.took_effect = True
            self.model.tell_of(call)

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
        format=formats,
    )
    def tool_answers(self, side, who, back, by, text, format=CHAT):
        (turn, turn_id), call = self.actor(who), self.call(back)
        secret = f"o{call.token[1:-1]}x"
        outputs = [other.output.split()[1] for other in self.model.calls if other.output and other.id == call.id]
        if self.removed.keys() & {secret, *outputs} and (by != "key" or call.output):
            return  # an output that comes again after its redaction is new data
        text = f"{text} {'again' if secret in self.removed else secret} {'.' * 300}"
        given = {"turn_id": turn_id, "response_id": call.response_id if by == "response" else None}

        def predict():
            return self.model.answer(
                call if by == "key" else self.model.named(call.id, turn, call.response if by == "response" else None),
                text,
            )

        def act():
            if by == "message":
                messages = wire.results(format, (wire.Call(call.id, "charge", {}), text))
                return self.send(side, appends.append, format=format, messages=messages, **given).outputs[0]
            target = call.key if by == "key" else call.id
            return self.send(side, tool_calls.record_output, target, output=text, **given).status

        expected, status = self.both(predict, act)
        assert status == expected
        self.seen.add(status)
        self.secrets += [secret] * (status in ("recorded", "late") and secret not in self.removed)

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
        responses = None if backs is None and turn else [self.call(back) for back in backs or ()]
        self.check_repair(
            lambda: self.model.own_turn(turn, responses and [call.response for call in responses]),
            lambda: self.send(
                side,
                repair.repair,
                scope="own_turn",
                turn_id=turn_id,
                response_ids=responses and [call.response_id for call in responses],
            ),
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
        agent=st.sampled_from([None, None, "support", "sales"]),
    )
    def turn_begins(self, side, lease, claims, grace, interrupt, resumes, agent=None):
        resume = self.turns[-resumes] if 0 < resumes <= len(self.turns) else None
        context = {"for": len(self.turns)} if len(self.turns) % 2 else None
        _, began = self.both(
            lambda: self.model.begin(lease, claims, grace, interrupt, resume, agent, context),
            lambda: self.send(
                side,
                turns.begin_turn,
                lease_seconds=lease,
                claims=claims,
                resumable_for=grace,
                on_busy="interrupt" if interrupt else "reject",
                resume=resume and resume.id,
                agent=agent,
                context=context,
            ),
        )
        if began:
            self.began(began)

    def began(self, result):
        assert result.context == self.model.turn.context
        self.model.turn.id = result.turn_id
        self.turns.append(self.model.turn)

    @has_turns
    @rule(side=either, back=st.integers(1, 2), ends=st.sampled_from([False, False, True]))
    def turn_beats_or_ends(self, side, back, ends):
        turn = self.turns[-min(back, len(self.turns))]
        predict, operation = (self.model.end, turns.end_turn) if ends else (self.model.heartbeat, leases.heartbeat)
        self.both(lambda: predict(turn), lambda: self.send(side, operation, turn.id))
        if ends:
            self.learn_unused_approvals(side)

    def learn_unused_approvals(self, side):
        for call in self.model.open:
            if call.may_start and call.asker and self.chat(side).call(call.key).state == "aborted":
                self.model.leave_unused(call)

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
        transcript, (before, _) = self.chat(side).transcript(CHAT), self.last_read or (None, None)
        if before is not None and before.epoch == transcript.epoch:
            assert transcript.messages[: len(before.messages)] == before.messages
        self.last_read = transcript, len(self.model.story.notes)
        self.model.read()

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
            self.operator_settles_by_keys(1 - side, [(1, not ran, state == "issued"), (2, ran, False)])
            self.operator_settles(side, 1, beats, correct=True)

    @rule(side=either, claims=st.booleans())
    def a_working_turn_is_stopped(self, side, claims):
        self.turn_begins(side, 30, claims, 0, interrupt=True, resumes=0)
        self.model_responds(side, "current", {"a": "issued"}, None, based=False)
        self.someone_cancels(1 - side)
        self.turn_beats_or_ends(side, back=1, ends=True)

    @rule(side=either, calling=st.booleans())
    def a_message_lands_while_the_model_generates(self, side, calling):
        self.every_tool_answers(side)
        self.model_reads(side)
        self.user_speaks(1 - side, "nobody")
        self.model_responds(side, "current", {"a": "issued"} if calling else {}, None, based=True)

    def every_tool_answers(self, side):
        for call in self.model.open:
            self.tool_answers(side, "nobody", len(self.model.calls) - self.model.calls.index(call), "key", "<paid>")

    def stored_calls(self, side):
        return self.store(side).calls(conversation_id=self.name, limit=1000).calls

    @invariant()
    def the_other_store_sees_what_the_model_holds(self):
        chat, model = self.chat(1 - self.side), self.model
        assert [
            (c.key, c.state, c.turn_id, c.reason, c.outcome, c.settled) for c in self.stored_calls(1 - self.side)
        ] == [(c.key, c.state, c.turn and c.turn.id, c.reason, c.outcome, c.settled) for c in model.calls]
        info = chat.info()
        assert info.turn_id == (model.turn and model.turn.id)
        self.marks += [(info.version, model.story.live)] * (info.version > (self.marks or [(0,)])[-1][0])
        self.check_removed(chat)
        if model.open:
            with pytest.raises(turnlog.CallsOpen) as refusal:
                chat.transcript(CHAT)
            assert [call.key for call in refusal.value.calls] == [call.key for call in model.open]
        else:
            self.check_transcript(chat, model.story.transcript())

    def check_transcript(self, chat, expected):
        messages = chat.transcript(CHAT).messages
        assert_sendable(messages)
        assert lines(messages) == expected
        format = FORMATS[self.sent % len(FORMATS)]
        other = chat.transcript(format).messages
        assert_valid(format, other)
        assert sorted(tokens(other)) == sorted(line[-1] for line in expected)
        assert not [word for word in self.removed if word in json.dumps([messages, other])]

    def check_removed(self, chat):
        if words := [word for word, is_erased in self.removed.items() if is_erased]:
            log = repr(chat.events())
            assert not [word for word in words if word in log]

    def teardown(self):
        if not self.sent:
            return
        try:
            self.check_the_record()
            self.drop_forks()
            self.check_a_rebuild()
        finally:
            self.drop_forks()
            self.chat(0).erase()

    def drop_forks(self):
        while self.forks:
            self.forks.pop().erase()

    def check_the_record(self):
        aborts = [event for event in self.chat(0).events() if event.type == "ToolCallAborted"]
        assert sorted((e.data["key"], e.data["scope"], e.at.timestamp()) for e in aborts) == sorted(
            (call.key, call.scope, call.closed_at) for call in self.model.calls if call.scope
        )
        assert {event.data["actor"] for event in aborts} <= {"test", "reaper"}
        self.seen |= {event.data[field] for event in aborts for field in ("scope", "reason", "outcome")}

    def check_a_rebuild(self):
        def tables():
            rows = stored_rows(self.backends[0].engine.database, stream)
            guard = "SELECT tip, CASE WHEN turn_id IS NOT NULL THEN lease_until END FROM turnlog_conversations"
            return rows[HEADS], set(rows[CALLS]), self.db.sql(guard)

        stream = f"default/{self.name}"
        live = tables()
        assert integrity.verify(self.backends[0].engine, stream) == []
        self.db.sql("DELETE FROM turnlog_calls")
        self.db.sql("DELETE FROM turnlog_agenda")
        integrity.rebuild(self.backends[1].engine, stream)
        assert tables() == live
