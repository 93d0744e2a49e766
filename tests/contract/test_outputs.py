import pytest

import turnlog
from tests.support.chat import CHAT, answer, calls, event_types, ids, output, sendable, user


def test_a_whole_turn_comes_back_as_it_was_sent(chat):
    history = [user(), calls("a", "b"), output("b", "2"), output("a", "1"), answer()]
    for message in history:
        chat.append([message], CHAT)
    assert sendable(chat) == history


def test_a_transcript_is_refused_with_the_calls_that_it_waits_for(chat):
    chat.append([user(), calls("a", "b", arguments='{"n": 1}'), output("a")], CHAT)
    with pytest.raises(turnlog.CallsOpen) as refusal:
        chat.transcript(CHAT)
    [call] = refusal.value.calls
    assert (call.call_id, call.name, call.state, call.parse_arguments()) == ("b", "charge", "issued", {"n": 1})


def test_the_same_output_again_is_a_duplicate_and_another_is_refused(chat):
    chat.append([user(), calls("a")], CHAT)
    assert chat.record_output("a", "paid").status == "recorded"
    version = chat.info().version
    assert chat.record_output("a", "paid").status == "duplicate"
    assert chat.append([output("a", "paid")], CHAT).outputs == ["duplicate"]
    with pytest.raises(turnlog.AlreadyAnswered):
        chat.record_output("a", "declined")
    with pytest.raises(turnlog.AlreadyAnswered):
        chat.append([user("And this?"), output("a", "declined")], CHAT)
    assert chat.info().version == version


def test_an_output_after_an_abort_is_one_notice_at_the_end(chat):
    chat.append([user(), calls("a")], CHAT)
    chat.abort("a", "cancelled")
    chat.append([user("Well?"), answer("I do not know.")], CHAT)
    before = sendable(chat)
    assert chat.record_output("a", "paid 12").status == "late"
    assert chat.record_output("a", "paid 12").status == "duplicate"
    with pytest.raises(turnlog.AlreadyAnswered):
        chat.record_output("a", "paid 13")
    *rest, notice = sendable(chat)
    assert rest == before
    assert notice["role"] == "user"
    assert notice["content"].startswith("[Late tool output]")
    assert notice["content"].endswith("paid 12")


def test_a_reused_id_is_ambiguous_while_the_older_call_may_still_answer(chat):
    old = chat.append([user(), calls("call_0")], CHAT, response_id="r1").open_calls[0]
    chat.repair("own_turn", response_ids=["r1"])
    new = chat.append([user(), calls("call_0")], CHAT, response_id="r2").open_calls[0]
    with pytest.raises(turnlog.AmbiguousCall) as refusal:
        chat.record_output("call_0", "whose?")
    assert refusal.value.keys == (old.key, new.key)
    late = chat.record_output("call_0", "old", response_id="r1")
    assert (late.status, late.key) == ("late", old.key)
    recorded = chat.record_output("call_0", "new")
    assert (recorded.status, recorded.key) == ("recorded", new.key)
    assert [m["content"] for m in sendable(chat) if m["role"] == "tool"][-1] == "new"


def test_a_reused_id_stops_being_ambiguous_with_age(chat, clock):
    chat.append([user(), calls("call_0")], CHAT)
    chat.abort("call_0", "cancelled")
    clock.advance(600)
    chat.append([user(), calls("call_0")], CHAT)
    assert chat.record_output("call_0", "new").status == "recorded"


def test_a_fenced_turn_s_output_finds_its_own_call_under_a_reused_id(chat):
    with chat.turn() as first:
        first.append([user(), calls("call_0")], CHAT)
    with chat.turn() as second:
        second.append([user(), calls("call_0")], CHAT)
        assert first.record_output("call_0", "old").status == "late"
        assert second.record_output("call_0", "new").status == "recorded"


def test_an_output_in_the_same_append_as_its_call_is_never_ambiguous(chat):
    chat.append([user(), calls("call_0")], CHAT)
    chat.abort("call_0", "cancelled")
    assert chat.append([user(), calls("call_0"), output("call_0")], CHAT).outputs == ["recorded"]


def test_calls_with_the_same_id_or_none_each_get_their_own_output(chat):
    opened = chat.append([user(), calls("x", "x", "")], CHAT).open_calls
    chat.append([output("x", "first"), output("x", "second")], CHAT)
    chat.record_output(opened[2].key, "third")
    _, response, *outputs = sendable(chat)
    by_id = {message["tool_call_id"]: message["content"] for message in outputs}
    assert [by_id[call["id"]] for call in response["tool_calls"]] == ["first", "second", "third"]


def test_one_claimant_wins_and_a_closed_call_cannot_be_claimed(chat):
    chat.append([user(), calls("a", "b", "c")], CHAT)
    first = chat.start("a")
    assert first.state == "running"
    assert first.idempotency_key != chat.start("b").idempotency_key
    with pytest.raises(turnlog.AlreadyStarted):
        chat.start("a")
    chat.record_output("a", "ok")
    chat.abort("c", "cancelled")
    with pytest.raises(turnlog.AlreadyAnswered):
        chat.start("a")
    with pytest.raises(turnlog.AlreadyAborted):
        chat.start("c")
    with pytest.raises(turnlog.AlreadyAnswered):
        chat.abort("a", "cancelled")


def test_a_user_message_during_a_live_call_follows_that_call_s_output(chat):
    chat.append([user(), calls("a")], CHAT)
    assert ids(chat.append([user("In euros.")], CHAT).open_calls) == ["a"]
    chat.record_output("a", "12")
    assert sendable(chat) == [user(), calls("a"), output("a", "12"), user("In euros.")]


def test_a_detached_call_blocks_nothing_and_its_output_stands_where_it_arrives(chat, clock):
    assert chat.append([user(), calls("a")], CHAT, detached=["a"]).open_calls == []
    clock.advance(86_400)
    chat.append([user("Meanwhile?"), answer()], CHAT)
    before = sendable(chat)
    assert chat.record_output("a", "finished").status == "recorded"
    *rest, last = sendable(chat)
    assert rest == before
    assert "finished" in last["content"]
    assert "ToolCallAborted" not in event_types(chat)


def test_a_retried_request_is_stored_once_and_answered_alike(chat):
    first = chat.append([user(), calls("a")], CHAT, idempotency_key="k1")
    claim = chat.start("a", idempotency_key="k2")
    assert chat.start("a", idempotency_key="k2") == claim
    chat.record_output("a", "ok")
    assert chat.append([user(), calls("a")], CHAT, idempotency_key="k1") == first
    with pytest.raises(turnlog.IdempotencyKeyReused):
        chat.append([user("Other.")], CHAT, idempotency_key="k1")
    with pytest.raises(turnlog.AlreadyAnswered):
        chat.start("a", idempotency_key="k2")
    assert len(sendable(chat)) == 3


def test_an_output_is_not_ambiguous_where_its_append_holds_a_later_response_too(chat):
    chat.append([user(), calls("call_0")], CHAT)
    chat.abort("call_0", "cancelled")
    history = [user(), calls("call_0"), user("And?"), calls("call_1"), output("call_1"), output("call_0")]
    assert chat.append(history, CHAT).outputs == ["recorded", "recorded"]


def test_none_does_not_name_a_call_that_has_no_id(chat):
    chat.append([user(), calls("")], CHAT)
    with pytest.raises(turnlog.InvalidRequest, match="The call id"):
        chat.record_output(None, "whose?")
