"""What a page needs of `send`, and the response under way."""

import pytest

import turnlog
from tests.support.chat import CHAT, answer, calls, user
from tests.support.workers import AGENT, take


def send(chat, *texts, **options):
    return chat.send([user(text) for text in texts], CHAT, agent=AGENT, **options)


def answered(chat, text):
    turn = take(chat)
    turn.append([answer(text)], CHAT)
    turn.end()
    return chat.messages().messages


def test_a_send_is_only_for_its_owners_conversation(chat, store):
    send(chat, "Hi", owner="ann", idempotency_key="k")
    send(nobodys := store.conversation("nobody's"), "Hi")
    assert (chat.info().owner, chat.info().inbox) == ("ann", 1)
    chat.update(owner="bob")
    for refused, key in ((chat, None), (chat, "k"), (nobodys, None)):
        with pytest.raises(turnlog.UnknownConversation):
            send(refused, "Hi", owner="ann", idempotency_key=key)
    assert (chat.info().inbox, nobodys.info().inbox) == (1, 1)


def test_a_message_keeps_its_senders_id(chat):
    send(chat, "One", "Two", client_id="mine")
    assert [one.client_id for one in chat.inbox()] == ["mine"]
    assert [one.client_id for one in answered(chat, "Yes")] == ["mine", None, None]


def test_an_edit_is_one_commit_or_none(chat):
    send(chat, "One")
    question, first = answered(chat, "First")
    send(chat, rewind_before=first.id)
    with pytest.raises(turnlog.TurnInProgress, match="inbox"):
        send(chat, "Two", rewind_before=question.id)
    assert [(one.text, one.siblings) for one in answered(chat, "Second")] == [("One", []), ("Second", [first.id])]
    with pytest.raises(turnlog.InvalidRequest):
        chat.send([answer()], CHAT, agent=AGENT, rewind_before=question.id)
    with chat.turn(), pytest.raises(turnlog.TurnInProgress):
        send(chat, "Two", rewind_before=question.id)
    assert len(chat.messages().messages) == 2
    send(chat, "Two", rewind_before=question.id)
    assert [one.text for one in answered(chat, "Third")] == ["Two", "Third"]


def test_a_draft_has_what_is_in_no_message_yet(chat):
    send(chat, "Hi")
    turn, after = take(chat), None

    def after_publishing(*chunks):
        nonlocal after
        for chunk in chunks:
            turn.publish(chunk)
        turn._flush()
        after = (draft := chat.draft(after)).after
        return draft.restarts, [(part.type, part.text) for part in draft.parts]

    thought = {"type": "reasoning", "text": "Hm."}
    assert after_publishing(thought, "A", {"type": "text", "text": "B"}, 7) == (
        True,
        [("reasoning", "Hm."), ("text", "AB")],
    )
    assert after_publishing("C") == (False, [("text", "C")])
    assert after_publishing("D", {"type": "reset"}, "E") == (True, [("text", "E")])
    turn.append([answer("E")], CHAT)
    assert after_publishing("F") == (True, [("text", "F")])
    assert [part.text for part in chat.draft().parts] == ["F"]
    assert after_publishing(*"G" * 1500) == (False, [("text", "G" * 1500)])
    with pytest.raises(turnlog.InvalidRequest, match="after"):
        chat.draft("nonsense")


def test_a_drafts_status_says_whether_more_is_to_come(chat, clock):
    def suspend():
        (turn := take(chat)).append([calls("a")], CHAT, waiting=["a"])
        turn.end()

    for act, status in [
        (lambda: chat.append([user()], CHAT), "idle"),
        (lambda: send(chat), "due"),
        (lambda: clock.advance(61), "overdue"),
        (lambda: take(chat), "answering"),
        (lambda: clock.advance(31), "due"),
        (suspend, "waiting"),
        (lambda: chat.deny("a"), "due"),
        (lambda: take(chat).give_up("No key."), "given_up"),
        (lambda: (send(chat), take(chat), chat.cancel()), "stopping"),
        (lambda: clock.advance(31), "stopped"),
    ]:
        act()
        assert chat.draft().status == status
