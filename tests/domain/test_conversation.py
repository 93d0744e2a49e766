"""The aggregate and the repair scopes, called directly: no database, no store and no clock."""

import dataclasses

import pytest

import turnlog
from tests.support.chat import CHAT, calls, user
from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import repair_scopes
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.limits import Limits
from turnlog.domain.repair_scopes import Holder
from turnlog.domain.state import Head, State
from turnlog.domain.times import SECOND, to_datetime
from turnlog.services.operations.inputs import read_entries
from turnlog.storage.rules import rules_for

START = 1_800_000_000 * SECOND


class Talk(ConversationAggregate):
    """An aggregate that is never saved, and so is its own past."""

    def __init__(self):
        super().__init__("t/c", Head(), rules_for(self, stale_after=600), START, "test", nonce=7)

    def event_at(self, stream, version):
        return self.events[version - 1]

    def calls_with_ids(self, stream, call_ids):
        return []

    def unclosed_calls(self, stream):
        return []

    def published_text(self, stream, turn_id, after):
        return ""

    def say(self, *messages, **fields):
        self.append(c.Append(format=CHAT, messages=list(messages), **fields), read_entries(CHAT, messages, Limits()))

    def begin(self, **fields):
        return self.begin_turn(c.BeginTurn(**fields)).id

    def call(self, id):
        return self.find_call(CallRef(id))

    def start(self, id, **fields):
        return self.start_call(self.call(id), c.StartCall(**fields))

    def abort(self, id, reason="cancelled", overrides=False, **fields):
        return self.abort_call(self.call(id), c.AbortCall(reason=reason, **fields), overrides=overrides)

    def at(self, seconds):
        self.now = START + round(seconds * SECOND)
        return self

    def stale(self, **options):
        _, aborts = repair_scopes.stale(self.situation, self.rules.stale_after, **options)
        return [(abort.call.call_id, abort.reason, abort.outcome) for abort in aborts]


@pytest.fixture
def talk():
    return Talk()


def test_a_turn_may_repair_its_own_calls_at_once_and_nobody_else_may(talk):
    turn = talk.begin()
    talk.say(calls("a"), turn_id=turn, response_id="r")
    assert talk.stale() == [] and repair_scopes.own_turn(talk.situation, None, ["r"]) == []
    talk.repair_own_turn(turn)
    assert (talk.call("a").state, talk.events[-1].scope) == ("aborted", "own_turn")


def test_a_lease_protects_a_call_at_any_age_and_not_a_moment_longer(talk):
    talk.say(calls("a"), turn_id=talk.begin(lease_seconds=3600, resumable_for=60))
    assert talk.at(3599.999).stale() == []
    assert talk.at(3600).stale() == [("a", "hanging", "unknown")]
    assert (talk.at(3659).stale(patient=True), len(talk.at(3660).stale(patient=True))) == ([], 1)


def test_without_a_lease_age_counts_from_the_claim_or_from_the_retry_that_was_due(talk):
    talk.say(calls("a", "b", "c"))
    talk.at(100).start("b"), talk.start("c")
    talk.report_attempt(talk.call("c"), c.ReportAttempt(outcome="error", retry_in_seconds=900), None, None)
    ages = {seconds: len(talk.at(seconds).stale()) for seconds in (600, 601, 701, 1000, 1600, 1601)}
    assert ages == {600: 0, 601: 1, 701: 2, 1000: 2, 1600: 2, 1601: 3}


def test_waiting_and_background_calls_go_only_by_their_own_deadline(talk):
    deadline = to_datetime(START + 5000 * SECOND)
    talk.say(calls("a", "b"), waiting=["a"], detached=["b"], expires_at=deadline)
    talk.say(calls("c"), detached=["c"], expires_at=deadline)
    assert talk.at(5000).stale() == []
    assert talk.at(10**6).stale() == [("a", "expired", "not_run"), ("c", "expired", "unknown")]


def test_a_job_outlives_its_turn_and_is_claimed_again_only_between_its_lease_and_its_grace(talk):
    turn = talk.begin()
    talk.say(calls("a"), turn_id=turn)
    first = talk.start("a", turn_id=turn, lease_seconds=10, resumable_for=20)
    talk.end_turn(turn)
    for seconds in (9, 30):
        with pytest.raises(turnlog.AlreadyStarted):
            talk.at(seconds).start("a", lease_seconds=10)
    with pytest.raises(turnlog.TurnInProgress, match="claim_id"):
        talk.at(9).abort("a")
    assert (talk.at(10).stale(patient=True), talk.stale()) == ([], [("a", "hanging", "unknown")])
    talk.start("a", lease_seconds=10)
    with pytest.raises(turnlog.AlreadyStarted):
        talk.require_claim(talk.call("a"), Holder(None, first.claim_id))


def test_only_the_claimant_can_say_that_a_call_never_ran(talk):
    talk.say(calls("a", "b", "c"))
    talk.start("a")
    assert talk.abort("a", never_ran=True).outcome == "unknown"
    assert talk.abort("b", never_ran=True, claim_id=talk.start("b").claim_id).outcome == "not_run"
    assert talk.abort("c", never_ran=True).outcome == "not_run"


def test_a_turn_that_has_ended_aborts_nothing_but_may_pass_on_a_denial(talk):
    turn = talk.begin()
    talk.say(calls("a"), turn_id=turn, waiting=["a"])
    talk.end_turn(turn)
    with pytest.raises(turnlog.TurnEnded):
        talk.abort("a", turn_id=turn, never_ran=True)
    assert talk.abort("a", "denied", turn_id=turn).outcome == "not_run"


def test_a_call_can_be_aborted_as_unknown_with_no_claim_and_a_claim_can_be_given_back(talk):
    turn = talk.begin(claims=True)
    talk.say(calls("a", "b"), turn_id=turn)
    assert (talk.abort("a", turn_id=turn, may_have_run=True).outcome, talk.call("a").claimed) == ("unknown", False)
    assert talk.release_call(talk.start("b", turn_id=turn), Holder(turn)).state == "waiting"
    talk.end_turn(turn)
    assert talk.abort("b", "denied").outcome == "unknown"  # it had begun


def test_only_an_admin_aborts_under_a_live_lease(talk):
    talk.say(calls("a"), turn_id=talk.begin())
    with pytest.raises(turnlog.TurnInProgress):
        talk.abort("a")
    talk.abort("a", overrides=True)
    assert talk.events[-1].scope == "admin" and talk.state.turn is not None


def test_a_call_takes_one_output_and_after_an_abort_one_late_one(talk):
    talk.say(calls("a", "b"))
    talk.abort("b")
    assert [talk.record_output(talk.call(id), "paid") for id in "aabb"] == [
        "recorded",
        "duplicate",
        "late",
        "duplicate",
    ]
    for id in "ab":
        with pytest.raises(turnlog.AlreadyAnswered):
            talk.record_output(talk.call(id), "declined")


def test_a_reconcilers_verdict_takes_the_place_of_unknown(talk):
    talk.say(calls("a", "b", "c"))
    talk.verdicts = {talk.call("a").key: turnlog.Ran("paid"), talk.call("b").key: turnlog.NotRun()}
    talk.at(601).repair_stale()
    assert [talk.call(id).outcome or talk.call(id).state for id in "abc"] == ["answered", "not_run", "unknown"]


def test_the_state_is_the_fold_of_the_events_and_holds_no_background_call(talk):
    talk.say(user(), calls(*map(str, range(50))), detached=list(map(str, range(1, 50))))
    replayed = State.replay(talk.events)
    assert [call.call_id for call in replayed.calls.values()] == ["0"]
    assert dataclasses.replace(replayed, calls={}, recalled={}) == dataclasses.replace(
        talk.state, calls={}, recalled={}
    )


def test_events_are_frozen(talk):
    talk.say(user())
    with pytest.raises(dataclasses.FrozenInstanceError):
        talk.events[0].role = "system"
    assert {name for name in ev.EVENT_TYPES if not ev.EVENT_TYPES[name].__dataclass_params__.frozen} == set()
