import pytest

import turnlog
from tests.support.chat import CHAT, answer, calls, event_types, ids, output, sendable, user


def test_a_turn_that_fails_keeps_what_finished_and_aborts_the_rest(chat):
    with pytest.raises(ZeroDivisionError), chat.turn() as turn:
        turn.append([user(), calls("a", "b")], CHAT)
        turn.record_output("a", "charged")
        turn.record_output("b", 1 / 0)
    _, _, charged, aborted = sendable(chat)
    assert charged == output("a", "charged")
    assert "may have run" in aborted["content"]
    assert chat.info().turn_id is None


def test_a_live_lease_protects_its_calls_at_any_age(store, chat, clock):
    with chat.turn(lease_seconds=3600) as turn:
        result = turn.append([user(), calls("a")], CHAT)
        clock.advance(3599)
        assert ids(chat.repair().left_open) == ["a"]
        assert chat.repair("own_turn", response_ids=[result.response_id]).aborted == []
        assert store.repair(older_than_seconds=0).aborted == []
        with pytest.raises(turnlog.TurnInProgress):
            chat.abort("a", "cancelled")
        assert turn.record_output("a", "ok").status == "recorded"


def test_a_call_is_stale_once_its_lease_has_run_out_and_the_turn_is_then_fenced(chat, clock):
    with chat.turn(lease_seconds=600) as turn:
        turn.append([user(), calls("a", "b")], CHAT)
        clock.advance(600)
        assert turn.record_output("a", "ok").status == "recorded"  # expiry alone fences nothing
        assert ids(chat.repair().aborted) == ["b"]
        with pytest.raises(turnlog.TurnEnded):
            turn.append([output("b"), answer()], CHAT)
        with pytest.raises(turnlog.TurnEnded):
            turn.start("b")
        assert turn.append([output("b")], CHAT).outputs == ["late"]
    assert event_types(chat).count("TurnEnded") == 1


def test_a_second_turn_is_rejected_or_waits_or_interrupts(chat):
    with chat.turn() as first:
        first.append([user(), calls("a", "b")], CHAT, waiting=["b"])
        for options in ({}, {"on_busy": "wait", "wait_seconds": 0.03}):
            with pytest.raises(turnlog.TurnInProgress), chat.turn(**options):
                pass
        with pytest.raises(turnlog.TurnInProgress):
            chat.append([answer()], CHAT)
        with chat.turn(on_busy="interrupt") as second:
            assert (ids(second.aborted), ids(second.open_calls)) == (["a"], ["b"])
            with pytest.raises(turnlog.TurnEnded):
                first.append([answer()], CHAT)


def test_only_an_unclaimed_call_of_a_claiming_turn_is_known_not_to_have_run(chat):
    with chat.turn(claims=True) as turn:
        turn.append([user(), calls("claimed", "unclaimed")], CHAT)
        turn.start("claimed")
        assert [call.outcome for call in turn.end().aborted] == ["unknown", "not_run"]


def test_a_resumed_turn_adopts_the_dead_turn_s_calls_before_any_repair(chat, clock):
    with chat.turn(lease_seconds=600) as dead:
        dead.append([user(), calls("a")], CHAT)
        clock.advance(601)
        with chat.turn(resume=dead.id) as heir:
            assert (heir.aborted, [call.turn_id for call in heir.open_calls]) == ([], [heir.id])
            assert heir.record_output("a", "ok").status == "recorded"


def test_an_approval_outlives_its_turn_and_is_claimed_in_the_next(chat, clock):
    with chat.turn() as first:
        first.append([user(), calls("a", "b")], CHAT, waiting=["a", "b"])
    clock.advance(7 * 86_400)
    assert chat.repair().aborted == []
    with chat.turn() as second:
        assert second.start("a").turn_id == second.id
        assert not second.record_output("a", "refunded").resumable
        denied = second.abort("b", "denied")
        assert (denied.outcome, denied.resumable) == ("not_run", True)
    assert sendable(chat)[2] == output("a", "refunded")


def test_a_user_message_that_lands_mid_generation_follows_the_reply(chat):
    with chat.turn() as turn:
        turn.append([user("One.")], CHAT)
        seen = turn.transcript(CHAT).messages
        chat.append([user("Two.")], CHAT)
        turn.append([calls("a")], CHAT)
        turn.record_output("a", "ok")
        assert sendable(turn) == [*seen, calls("a"), output("a"), user("Two.")]
        turn.append([answer()], CHAT)
    assert sendable(chat)[-2:] == [user("Two."), answer()]


def test_a_turn_s_own_input_stays_before_its_reply(chat):
    with chat.turn() as turn:
        turn.transcript(CHAT)
        turn.append([user("One.")], CHAT)
        turn.append([answer("1")], CHAT)
        turn.append([user("Two."), answer("2")], CHAT)
    assert sendable(chat) == [user("One."), answer("1"), user("Two."), answer("2")]


def test_a_turn_s_own_input_stays_before_its_reply_when_it_came_with_an_output(chat):
    with chat.turn(messages=[user("One.")], format=CHAT) as turn:
        turn.transcript(CHAT)
        turn.append([calls("a")], CHAT)
        turn.append(iter([output("a"), user("Two.")]), CHAT)
        turn.append([answer()], CHAT)
    assert sendable(chat) == [user("One."), calls("a"), output("a"), user("Two."), answer()]


def test_a_turn_leaves_quietly_when_its_conversation_was_erased_and_begun_anew(chat):
    with chat.turn():
        chat.erase()
        chat.append([user("Anew.")], CHAT)
    assert sendable(chat) == [user("Anew.")]
