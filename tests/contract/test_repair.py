from datetime import UTC, datetime

import pytest

import turnlog
from tests.support.chat import CHAT, calls, event_types, ids, output, sendable, user


def test_a_call_is_stale_only_strictly_after_the_cutoff(chat, clock):
    chat.append([user(), calls("a")], CHAT)
    clock.advance(600)
    assert ids(chat.repair().left_open) == ["a"]
    clock.advance(0.000001)
    [call] = chat.repair().aborted
    assert (call.reason, call.outcome) == ("hanging", "unknown")
    version = chat.info().version
    assert chat.repair().aborted == []
    assert chat.info().version == version


def test_a_claim_restarts_a_call_s_age(chat, clock):
    chat.append([user(), calls("a", "b")], CHAT)
    clock.advance(400)
    chat.start("a")
    clock.advance(400)
    assert ids(chat.repair().aborted) == ["b"]


def test_own_turn_repair_takes_its_own_responses_at_any_age_and_no_others(chat):
    chat.append([user(), calls("mine")], CHAT, response_id="r1")
    chat.append([calls("theirs")], CHAT, response_id="r2")
    assert chat.repair("own_turn", response_ids=[]).aborted == []
    result = chat.repair("own_turn", response_ids=["r1"])
    assert (ids(result.aborted), ids(result.left_open)) == (["mine"], ["theirs"])
    with pytest.raises(turnlog.InvalidRequest, match="response_ids or turn_id"):
        chat.repair("own_turn")


def test_an_abort_is_on_record_with_the_text_that_the_model_gets(chat, clock):
    chat.append([user(), calls("a")], CHAT)
    clock.advance(601)
    chat.append([user("Still there?")], CHAT)
    [event] = [event for event in chat.events() if event.type == "ToolCallAborted"]
    assert (event.data["scope"], event.data["outcome"], event.at.timestamp()) == ("stale", "unknown", clock.now)
    assert event.data["actor"] in ("app", "api")
    assert sendable(chat)[2:] == [output("a", event.data["text"]), user("Still there?")]


def test_a_user_message_replaces_a_waiting_call_unless_it_was_approved(chat):
    chat.append([user(), calls("a", "b")], CHAT, waiting=["a", "b"])
    chat.start("b")
    result = chat.append([user("Never mind.")], CHAT)
    assert [(call.call_id, call.reason) for call in result.aborted] == [("a", "replaced")]
    assert ids(result.open_calls) == ["b"]


def test_a_user_message_aborts_no_call_that_its_own_append_answers(chat, clock):
    chat.append([user(), calls("a")], CHAT)
    clock.advance(601)
    assert chat.append([user("Well?"), output("a")], CHAT).outputs == ["recorded"]
    assert "ToolCallAborted" not in event_types(chat)


def test_a_waiting_call_is_aborted_only_past_its_own_expiry(store, chat, clock):
    chat.append([user(), calls("a")], CHAT, waiting=["a"], expires_at=datetime.fromtimestamp(clock.now + 3600, UTC))
    clock.advance(3600)
    assert store.repair(older_than_seconds=0).aborted == []
    clock.advance(1)
    with pytest.raises(turnlog.CallExpired):
        chat.start("a")
    assert [call.reason for call in store.repair().aborted] == ["expired"]


def test_an_admin_previews_and_shortens_the_age(store, clock):
    for name in ("one", "two"):
        store.conversation(name).append([user(), calls(name)], CHAT)
        clock.advance(60)
    preview = store.repair(older_than_seconds=90, dry_run=True)
    assert (ids(preview.aborted), ids(preview.left_open), preview.left_open_total) == (["one"], ["two"], 1)
    assert ids(store.calls(state="open").calls) == ["one", "two"]
    done = store.repair(older_than_seconds=90)
    assert (done.aborted_total, done.left_open_total) == (1, 1)
    assert ids(store.repair(conversation_id="two", older_than_seconds=0).aborted) == ["two"]
    assert store.conversations(state="open").conversations == []


def test_a_user_message_repairs_a_stale_call_whose_id_its_own_append_reuses(chat, clock):
    with chat.turn(lease_seconds=600) as dead:
        [old] = dead.append([user(), calls("call_0")], CHAT).open_calls
        clock.advance(600)
        result = chat.append([user("Again."), calls("call_0"), output("call_0")], CHAT)
        assert ([call.key for call in result.aborted], result.open_calls) == ([old.key], [])
    assert sendable(chat)[3:] == [user("Again."), calls("call_0"), output("call_0")]


def test_own_turn_repair_past_a_lease_cancels_all_its_calls_and_ends_the_turn(chat, clock):
    with chat.turn(lease_seconds=600) as dead:
        dead.append([user(), calls("a", "b")], CHAT, response_id="r1")
        clock.advance(600)
        assert [call.reason for call in chat.repair("own_turn", response_ids=["r1"]).aborted] == ["cancelled"] * 2
        assert chat.info().turn_id is None
