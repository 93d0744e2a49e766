"""Each command of the aggregate, called directly."""

import dataclasses

import pytest

import turnlog
from tests.domain.talk import START, Talk, entries
from tests.support.chat import CHAT, answer, calls, output, user
from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain.repair_scopes import Holder
from turnlog.domain.state import Details, State
from turnlog.domain.times import SECOND, to_datetime

# Messages


def test_a_response_issues_its_calls_and_an_output_closes_one(talk):
    appended = talk.say(user(), calls("a", "b"), output("a"), response_id="r")
    assert talk.since(0) == ["MessageAppended"] * 2 + ["ToolCallIssued"] * 2 + ["ToolOutputRecorded"]
    assert (appended.response_id, appended.outputs) == ("r", ["recorded"])
    assert [call.call_id for call in talk.state.open_calls] == ["b"]


def test_an_append_is_refused_at_another_version_and_for_an_output_with_no_call(talk):
    talk.say(user(), expected_version=0)
    with talk.refuses(turnlog.VersionConflict, "at version 1"):
        talk.say(user(), expected_version=0)
    with talk.refuses(turnlog.UnknownCall):
        talk.say(output("a"))


def test_under_a_live_turn_anyone_may_speak_but_only_that_turn_may_answer(talk):
    turn = talk.begin()
    talk.say(user())
    with talk.refuses(turnlog.TurnInProgress):
        talk.say(answer())
    with talk.refuses(turnlog.UnknownTurn):
        talk.say(answer(), turn_id="other")
    talk.say(answer(), turn_id=turn)
    assert talk.state.last_answer == talk.version


def test_a_user_message_ends_stale_calls_and_approvals_and_spares_the_rest(talk):
    talk.say(calls("stale"))
    talk.at(601).say(calls("fresh", "waits"), waiting=["waits"])
    talk.say(user())
    assert [(call.call_id, call.reason) for call in talk.aborted] == [("stale", "hanging"), ("waits", "replaced")]


# Calls


def test_a_call_is_claimed_once_and_not_after_it_has_closed_or_expired(talk):
    talk.say(calls("a", "b", "c"), output("b"), waiting=["c"], expires_at=to_datetime(START + 5 * SECOND))
    assert talk.start("a").state == "running"
    talk.at(6)
    for id, error in {"a": turnlog.AlreadyStarted, "b": turnlog.AlreadyAnswered, "c": turnlog.CallExpired}.items():
        with talk.refuses(error):
            talk.start(id)


def test_only_its_claimant_gives_a_call_back(talk):
    talk.say(calls("a"))
    with talk.refuses(turnlog.Conflict, "has not been claimed"):
        talk.release_call(talk.call("a"), Holder())
    claimed = talk.start("a")
    with talk.refuses(turnlog.AlreadyStarted):
        talk.release_call(claimed, Holder())
    assert talk.release_call(claimed, Holder(None, claimed.claim_id)).state == "waiting"


def test_a_job_that_is_left_is_aborted_unless_another_worker_may_take_it(talk):
    talk.say(calls("kept", "lost", "plain"))
    kept, lost = (talk.start(id, lease_seconds=30, resumable_for=60) for id in ("kept", "lost"))
    plain = talk.start("plain")
    talk.leave_job(kept, kept.claim_id, resumable=True)
    assert talk.leave_job(lost, lost.claim_id, resumable=False).state == "aborted"
    assert talk.start("kept", lease_seconds=30).claim_id != kept.claim_id
    with talk.refuses(turnlog.Conflict, "no lease of its own"):
        talk.leave_job(plain, plain.claim_id, resumable=True)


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


def test_only_the_last_output_closes_a_response(talk):
    talk.say(calls("a", "b"), output("a"))
    assert not talk.closes_its_response(talk.call("a"))
    talk.record_output(talk.call("b"), "paid")
    assert talk.closes_its_response(talk.call("b"))


def test_an_abort_by_name_may_be_repeated_but_never_undoes_an_output(talk):
    talk.say(calls("a", "b"), output("b"))
    talk.abort("a", note="The shop is closed.")
    version = talk.version
    assert "The shop is closed." in talk.events[-1].text
    assert (talk.abort("a", "denied").reason, talk.version) == ("cancelled", version)
    with talk.refuses(turnlog.AlreadyAnswered):
        talk.abort("b")


def test_a_call_in_doubt_is_settled_once(talk):
    talk.say(calls("a", "b"))
    with talk.refuses(turnlog.NotInDoubt, "is issued"):
        talk.settle(talk.call("a"), ran=True, output="paid", note=None)
    talk.abort("a"), talk.abort("b", never_ran=True)
    version = talk.version
    for _ in range(2):
        assert talk.settle(talk.call("a"), ran=True, output="paid", note=None).settled == "ran"
    assert talk.since(version) == ["CallSettled"]
    with talk.refuses(turnlog.AlreadySettled):
        talk.settle(talk.call("a"), ran=False, output=None, note=None)
    with talk.refuses(turnlog.NotInDoubt, "nothing in doubt"):
        talk.settle(talk.call("b"), ran=True, output=None, note=None)


# Turns


def test_a_second_turn_is_refused_unless_it_interrupts(talk):
    first = talk.begin()
    talk.say(calls("a", "b"), turn_id=first, waiting=["b"])
    with talk.refuses(turnlog.TurnInProgress):
        talk.begin()
    talk.begin(on_busy="interrupt")
    assert (talk.call("a").reason, talk.call("b").state) == ("replaced", "waiting")
    with talk.refuses(turnlog.TurnEnded):
        talk.say(answer(), turn_id=first)


@pytest.mark.parametrize(("resumes", "state"), [(True, "issued"), (False, "aborted")])
def test_the_next_turn_adopts_a_dead_turns_calls_only_if_it_resumes(talk, resumes, state):
    dead = talk.begin()
    talk.say(calls("a"), turn_id=dead)
    turn = talk.at(30).begin(resume=dead if resumes else None)
    assert (talk.call("a").state, talk.call("a").turn_id) == (state, turn if resumes else dead)


def test_ending_a_turn_aborts_its_open_calls_and_may_be_repeated(talk):
    turn = talk.begin()
    talk.say(calls("a", "b"), turn_id=turn, waiting=["b"])
    version = talk.version
    talk.end_turn(turn), talk.end_turn(turn)
    assert (talk.since(version), talk.call("b").state) == (["ToolCallAborted", "TurnEnded"], "waiting")
    with talk.refuses(turnlog.UnknownTurn):
        talk.end_turn("other")


def test_a_cancelled_turn_starts_no_tool_and_its_calls_are_stopped(talk):
    turn = talk.begin()
    talk.say(calls("a"), turn_id=turn)
    version = talk.version
    assert (talk.cancel().id, talk.cancel().id, talk.since(version)) == (turn, turn, ["CancelRequested"])
    with talk.refuses(turnlog.TurnEnded, "cancelled"):
        talk.start("a", turn_id=turn)
    talk.end_turn(turn)
    assert talk.call("a").reason == "stopped"


def test_cancelling_a_dead_turn_ends_it_and_keeps_what_it_had_streamed(talk):
    talk.say(user(), turn_id=talk.begin())
    talk.published = "Half an"
    talk.at(30).cancel()
    partial, notice = talk.events[-2:]
    assert (talk.state.turn, partial.partial, notice.notice) == (None, True, True)
    assert b"Half an" in partial.message


@pytest.mark.parametrize(("is_step", "stored"), [(True, ["CancelRequested"]), (False, [])])
def test_a_cancel_between_turns_is_kept_only_for_a_run_that_goes_on(talk, is_step, stored):
    talk.end_turn(talk.begin(is_step=is_step))
    version = talk.version
    assert (talk.cancel(), talk.cancel(), talk.since(version)) == (None, None, stored)


# Edits


@pytest.mark.parametrize(
    ("edit", "event"),
    [
        (lambda talk: talk.compact(1, "A greeting."), "Compacted"),
        (lambda talk: talk.shorten(2, 100), "OutputsShortened"),
        (lambda talk: talk.go_back(1), "Rewound"),
        (lambda talk: talk.replace_messages("withheld", {2: None}), "MessagesReplaced"),
    ],
)
def test_an_edit_is_one_more_event_and_begins_an_epoch(talk, edit, event):
    talk.say(user(), answer())
    edit(talk)
    assert (talk.since(0), talk.state.epoch) == (["MessageAppended"] * 2 + [event], 1)


def test_a_rewind_aborts_the_calls_that_it_cuts_off_and_no_others(talk):
    talk.say(calls("stays"))
    version = talk.version
    talk.say(calls("open", "job", "done"), output("done"), detached=["job"])
    talk.go_back(version)
    assert [call.call_id for call in talk.aborted] == ["open", "job"]


def test_an_edit_cannot_name_the_future_and_a_rewind_to_the_present_is_nothing(talk):
    talk.say(user())
    with talk.refuses(turnlog.InvalidRequest, "no version 2"):
        talk.go_back(2)
    with talk.refuses(turnlog.InvalidRequest, "no version 2"):
        talk.replace_messages("withheld", {2: None})
    talk.go_back(1)
    assert talk.version == 1


def test_only_a_new_conversation_is_restored_and_its_events_keep_their_times(talk):
    talk.at(5).say(user(), calls("a"))
    copy = Talk().at(99)
    copy.restore(talk.events)
    assert (copy.version, copy.state.updated_at, copy.call("a").state) == (3, talk.now, "issued")
    with copy.refuses(turnlog.ConversationExists):
        copy.restore(talk.events)


def test_a_fork_leaves_what_is_under_way_to_its_source(talk):
    talk.say(calls("open", "job"), turn_id=talk.begin(claims=True), detached=["job"])
    fork = Talk()
    fork.fork("source", talk.events)
    assert [(call.call_id, call.outcome) for call in fork.aborted] == [("open", "unknown"), ("job", "unknown")]
    assert (fork.state.turn, fork.state.details.parent, talk.aborted) == (None, "source", [])


# What an application keeps


def test_an_update_is_stored_if_it_creates_or_changes_something(talk):
    for metadata in (None, None, {"a": 1}, {"a": 1}, {"a": True}):
        talk.update(Details(metadata=metadata))
    assert [repr(event.metadata) for event in talk.events] == ["None", "{'a': 1}", "{'a': True}"]


def test_an_annotation_changes_no_transcript(talk):
    talk.say(user())
    talk.annotate("msg_1", {"rating": 5})
    assert (talk.events[-1].metadata, talk.state.epoch) == ({"rating": 5}, 0)


# What a loop reports


def report(talk, *messages, **fields):
    named = {"provider": "mock", "model": "m"}
    command = c.ReportRequest(**named, format=CHAT, messages=list(messages), **fields)
    facts = {**named, "outcome": "ok", "attempt": 1}
    return talk.report_request(command, facts, entries(*messages) if messages else [])


def test_a_reported_response_claims_some_calls_and_cuts_off_others(talk):
    _, started = report(talk, calls("a", "b", "c"), turn_id=talk.begin(), start=["a"], cut_off=["b"])
    assert [call.call_id for call in started] == ["a"]
    assert [talk.call(id).outcome or talk.call(id).state for id in "abc"] == ["running", "not_run", "issued"]


def test_a_response_that_comes_after_a_cancel_is_kept_and_starts_nothing(talk):
    turn = talk.begin()
    talk.cancel()
    assert (report(talk, calls("a"), turn_id=turn, start=["a"])[1], talk.call("a").state) == ([], "issued")


def test_a_report_may_end_its_turn_and_an_ended_turn_still_reports_what_it_spent(talk):
    turn = talk.begin()
    report(talk, answer(), turn_id=turn, ends_turn=True)
    report(talk, turn_id=turn)
    assert talk.since(1) == ["MessageAppended", "ModelRequestFinished", "TurnEnded", "ModelRequestFinished"]


def test_an_attempt_stores_its_output_and_its_effect_once(talk):
    talk.say(calls("a"))
    version, attempt = talk.version, c.ReportAttempt(effect="charged")
    assert [talk.report_attempt(talk.call("a"), attempt, "paid", 5) for _ in range(2)] == ["recorded", "duplicate"]
    assert talk.since(version) == ["ToolOutputRecorded", "ToolAttemptFinished", "EffectPublished"]


def test_a_recovery_is_for_the_live_turn_to_report(talk):
    turn, facts = talk.begin(), {"scenario": "crash", "action": "recover", "attempts": 1, "reason": "It died."}
    with talk.refuses(turnlog.TurnInProgress):
        talk.report_recovery(c.ReportRecovery(**facts))
    talk.report_recovery(c.ReportRecovery(**facts, turn_id=turn))
    assert talk.since(1) == ["RecoveryDecided"]


# The state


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
