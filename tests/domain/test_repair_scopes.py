"""Who may abort what, asked of the aggregate and of the scopes directly."""

import pytest

import turnlog
from tests.domain.talk import START
from tests.support.chat import calls
from turnlog.domain import commands as c
from turnlog.domain import repair_scopes
from turnlog.domain.repair_scopes import Holder
from turnlog.domain.times import SECOND, to_datetime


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


def test_a_reconcilers_verdict_takes_the_place_of_unknown(talk):
    talk.say(calls("a", "b", "c"))
    talk.verdicts = {talk.call("a").key: turnlog.Ran("paid"), talk.call("b").key: turnlog.NotRun()}
    talk.at(601).repair_stale()
    assert [talk.call(id).outcome or talk.call(id).state for id in "abc"] == ["answered", "not_run", "unknown"]


def test_a_repair_as_of_a_moment_spares_what_was_claimed_or_fresh_then(talk):
    talk.say(calls("old", "claimed"))
    talk.at(500).say(calls("fresh"))
    talk.at(800).start("claimed")
    talk.at(5000).repair_as_of(START + 700 * SECOND, 600 * SECOND)
    assert [call.call_id for call in talk.aborted] == ["old"]


def test_an_operator_may_say_hanging_only_where_nobody_holds_a_lease(talk):
    talk.say(calls("a", "b", "c"), turn_id=talk.begin(), waiting=["b"], detached=["c"])

    def offered():
        return [repair_scopes.operator_reasons(talk.situation, talk.call(id)) for id in "abc"]

    assert offered() == [["cancelled"], ["denied", "cancelled"], ["cancelled"]]
    talk.at(30)
    assert offered() == [["cancelled", "hanging"], ["denied", "cancelled"], ["cancelled"]]


def test_a_run_that_moves_on_leaves_behind_its_own_calls_and_those_that_wait(talk):
    talk.say(calls("others"))
    turn = talk.begin()
    talk.say(calls("own", "waits", "job"), turn_id=turn, waiting=["waits"], detached=["job"])
    aborts = {id: repair_scopes.left_behind(talk.call(id), turn) for id in ("others", "own", "waits", "job")}
    assert {id: abort.reason for id, abort in aborts.items() if abort} == {"own": "cancelled", "waits": "replaced"}


def test_a_list_passes_over_only_a_call_that_has_no_claim_and_no_turn(talk):
    talk.say(calls("plain", "claimed", "waits", "job"), waiting=["waits"], detached=["job"])
    talk.start("claimed")
    talk.say(calls("leased"), turn_id=talk.begin())
    ids = ["plain", "claimed", "waits", "job", "leased"]
    assert [id for id in ids if repair_scopes.passed_over(talk.call(id))] == ["plain"]
