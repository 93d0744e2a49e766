"""The operation that gives history sync a conversation's steps and calls."""

from tests.support.chat import CHAT, answer, calls, output, user
from turnlog.history_sync.store_client import StoreClient


def steps(chat, last=None, turn_id=None, covered=False, **options):
    return StoreClient(chat._backend, chat.id, turn_id).steps(last, covered=covered, **options)


def test_it_gives_the_end_of_the_log_while_calls_are_open_and_what_the_reader_may_abort(any_store):
    chat = any_store.conversation("c")
    chat.append([user("One."), answer("1"), user("Two.")], CHAT)
    with chat.turn() as turn:
        turn.append([calls("a", "b"), output("a")], CHAT)
        own, others = steps(chat, 2, turn.id), steps(chat, 2)

    assert (own.reach, [step.role for step in own.steps]) == ("end", ["user", "model"])
    assert [(call.call_id, call.state) for call in own.calls] == [("a", "answered"), ("b", "issued")]
    assert own.calls[1].if_left_behind.reason == "cancelled" and others.calls[1].if_left_behind is None


def test_it_gives_what_edits_have_hidden_only_on_request(any_store):
    chat = any_store.conversation("c")
    chat.append([user("One."), answer("1"), user("Two."), answer("Rude."), user("Three.")], CHAT)
    chat.rewind(4)
    withheld = chat.withhold({4: answer("2")})
    chat.compact("They met.")

    plain, whole = steps(chat), steps(chat, covered=True, abandoned_after=0)

    assert ([step.role for step in plain.steps], plain.abandoned) == (["summary", "user", "model"], [])
    assert [step.facts.shown for step in whole.steps] == [False, False, True, True, True]
    assert b"Rude." in whole.steps[-1].original.messages[0].json and whole.protected == {4: withheld.version}
    assert [[step.version for step in run] for run in whole.abandoned] == [[5]]
