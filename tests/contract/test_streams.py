"""Streams that outlive their connection, and stopping a turn."""

import threading

import pytest

import turnlog
from tests.support.chat import CHAT, answer, calls, output, sendable, user
from turnlog.domain.texts import ANSWER_CUT_OFF, TURN_STOPPED
from turnlog.formats import FORMATS
from turnlog.services.operations import appends, leases, streams, turns
from turnlog.services.operations.base import Address


def begin_and_die(chat, *chunks, **options):
    """Begin a turn that nobody heartbeats, and publish in it."""
    fields = {"messages": [user()], "format": CHAT, **options}
    turn_id = turns.begin_turn(chat._backend, Address(chat.id), **fields).turn_id
    if chunks:
        streams.publish(chat._backend, Address(chat.id, turn_id), chunks=list(chunks))
    return turn_id


def test_a_reader_joins_leaves_and_comes_back_with_no_gap_or_repeat(chat):
    with chat.turn(messages=[user()], format=CHAT) as turn:
        turn.publish("Hel")
        first = next(chat.stream())
        for piece in ("lo", {"type": "tool", "n": 2**70}, None):
            turn.publish(piece)
        reader = chat.stream(after=first.id)
        assert next(reader).data == "lo"
        turn.publish("\ud83c\0")
    assert [chunk.data for chunk in reader] == [{"type": "tool", "n": 2**70}, None, "\ud83c\0"]
    assert [chunk.data for chunk in chat.stream()][:2] == ["Hel", "lo"]
    with chat.turn():
        assert len(list(chat.stream(after=first.id))) == 4
    assert list(chat.stream()) == []


def test_more_chunks_than_a_batch_or_a_page_holds_arrive_in_order(chat):
    with chat.turn() as turn:
        for number in range(2300):
            turn.publish(number)
    assert [chunk.data for chunk in chat.stream()] == list(range(2300))


def test_a_batch_may_be_sent_twice_but_none_may_be_skipped_or_come_late(chat):
    at = Address(chat.id, begin_and_die(chat, "a"))
    assert [streams.publish(chat._backend, at, chunks=["b"], after=1).chunks for _ in range(2)] == [2, 2]
    with pytest.raises(turnlog.Conflict, match="published 2"):
        streams.publish(chat._backend, at, chunks=["d"], after=3)
    turns.end_turn(chat._backend, at)
    with pytest.raises(turnlog.TurnEnded):
        streams.publish(chat._backend, at, chunks=["c"])
    with pytest.raises(turnlog.InvalidRequest, match="not the id of a chunk"):
        list(chat.stream(after="7"))
    with pytest.raises(turnlog.UnknownTurn):
        list(chat.stream(after="turn_1_00000000:1"))


def test_the_text_of_a_killed_turn_is_kept_but_not_what_it_had_stored_or_taken_back(chat, clock):
    turn_id = begin_and_die(chat, "Stored.")
    appends.append(chat._backend, Address(chat.id), format=CHAT, messages=[answer("Stored.")], turn_id=turn_id)
    pieces = ["False start", {"type": "reset"}, "Your refund", {"type": "text", "text": " is"}, {"type": "status"}]
    streams.publish(chat._backend, Address(chat.id, turn_id), chunks=pieces)
    clock.advance(59)
    assert not chat._read_chunks(None).ended
    clock.advance(1)
    assert len(list(chat.stream())) == 6  # a dead turn's stream ends
    with chat.turn():
        assert sendable(chat) == [user(), answer("Stored."), answer("Your refund is"), user(ANSWER_CUT_OFF)]
    assert [message.partial for message in chat.messages().messages] == [False, False, True, False]


def test_streamed_text_that_was_then_stored_by_sync_is_not_kept_twice(chat):
    with chat.turn() as turn:
        turn.publish("Done.")
        turn.sync([user(), answer("Done.")], CHAT)
        chat.cancel()
    assert sendable(chat) == [user(), answer("Done."), user(TURN_STOPPED)]


def test_a_cancelled_turn_hears_of_it_keeps_what_it_has_and_starts_nothing(chat):
    stopped = threading.Event()
    with chat.turn(claims=True, messages=[user(), calls("done", "running", "next")], format=CHAT) as turn:
        turn.on_cancel(stopped.set)
        turn.start("done"), turn.start("running")
        assert not turn.cancelled and chat.cancel().turn_id == turn.id
        assert stopped.wait(30) and turn.cancelled
        assert turn.record_output("done", "paid").status == "recorded"
        with pytest.raises(turnlog.TurnEnded, match="cancelled"):
            turn.start("next")
    assert [(chat.call(id).reason, chat.call(id).outcome) for id in ("running", "next")] == [
        ("stopped", "unknown"),
        ("stopped", "not_run"),
    ]
    assert output("done", "paid") in sendable(chat) and "stopped on request" in sendable(chat)[-1]["content"]
    assert chat.cancel().turn_id is None


@pytest.mark.parametrize("format", FORMATS)
def test_a_stop_in_mid_answer_keeps_the_text_and_tells_the_model(chat, format):
    first = FORMATS[format].compose("user", [turnlog.formats.parts.Text("Hi.")])
    with chat.turn(messages=first, format=format) as turn:
        turn.publish("I was say")
        chat.cancel()
    transcript = chat.transcript(format)
    assert [
        text in str(m) for text, m in zip(("Hi.", "I was say", TURN_STOPPED), transcript.messages, strict=True)
    ] == [True] * 3
    assert turnlog.check(transcript.messages, format).ok


def test_a_holder_that_ignores_a_cancellation_loses_its_lease(chat, clock):
    at = Address(chat.id, begin_and_die(chat, messages=[user(), calls("a")], lease_seconds=600, resumable_for=600))
    chat.cancel()
    clock.advance(4)
    assert leases.heartbeat(chat._backend, at).cancelled and chat.repair().aborted == []
    clock.advance(1)
    with chat.turn(resume=at.target) as turn:
        assert [call.reason for call in turn.aborted] == ["stopped"]


def test_an_interrupted_turn_hears_of_it_too(chat):
    stopped = threading.Event()
    with chat.turn() as first, chat.turn(on_busy="interrupt") as second:
        first.on_cancel(stopped.set)
        assert stopped.wait(30) and not second.cancelled


def test_cancelling_stops_children_and_their_children_but_no_fork(store, chat):
    begin_and_die(chat)
    copy = chat.fork("copy")
    for id, parent in (("child", chat.id), ("grandchild", "child")):
        store.conversation(id).update(parent=parent)
    turn_ids = {one.id: begin_and_die(one) for one in (copy, store.conversation("grandchild"))}
    assert chat.cancel().children == ["grandchild"]
    named = [{"conversation_id": id, "holder": turn_id} for id, turn_id in turn_ids.items()]
    assert leases.heartbeats(store._backend, Address(), leases=named).statuses == ["live", "cancelled"]
