import random

import pytest

import turnlog
from tests.support.chat import CHAT, answer, calls, user


def shown(chat):
    return [(message.text, message.siblings) for message in chat.messages().messages]


def test_regenerate_edit_and_switch_back(chat):
    question, first = chat.append([user("Q"), answer("A")], CHAT).message_ids
    chat.append([user("Thanks")], CHAT)
    chat.rewind_before(first)
    (second,) = chat.append([answer("B")], CHAT).message_ids
    assert shown(chat) == [("Q", []), ("B", [first])]

    chat.rewind_before(question)
    (edited,) = chat.append([user("Q2")], CHAT).message_ids
    assert shown(chat) == [("Q2", [question])]

    epoch = chat.info().epoch
    assert chat.switch(question).epoch == epoch + 1
    assert shown(chat) == [("Q", [edited]), ("B", [first])]
    moved = chat.switch(first)
    assert shown(chat) == [("Q", [edited]), ("A", [second]), ("Thanks", [])]
    assert [message["content"] for message in chat.transcript(CHAT).messages] == ["Q", "A", "Thanks"]
    assert chat.switch(question) == moved


def test_a_switch_aborts_the_calls_that_it_leaves_and_respects_a_live_turn(chat):
    _, first = chat.append([user(), answer("A")], CHAT).message_ids
    chat.rewind_before(first)
    with chat.turn() as turn:
        (second,) = turn.append([calls("a")], CHAT).message_ids
        with pytest.raises(turnlog.TurnInProgress):
            chat.switch(first)
        turn.switch(first)
    chat.switch(second)
    assert chat.messages().messages[1].parts[0].state == "aborted"
    assert chat.transcript(CHAT).messages[-1]["role"] == "tool"


def test_reading_another_branch_leaves_the_live_one_its_waiting_call_and_its_inbox(chat):
    question, first, thanks = chat.append([user("Q"), answer("A"), user("Thanks")], CHAT).message_ids
    chat.rewind_before(first)
    chat.append([calls("a")], CHAT, waiting=["a"])
    chat.send([user("Later")], CHAT, agent="support")
    live = chat.messages()

    other = chat.messages(branch=first)
    assert ([m.text for m in other.messages], other.is_live, other.waiting) == (["Q", "A", "Thanks"], False, [])
    assert [m.text for m in chat.messages(branch=first, before=thanks).messages] == ["Q", "A"]
    assert [m.text for m in chat.messages(branch=first, around=question).messages] == ["Q", "A", "Thanks"]
    assert chat.messages(around=question) == chat.messages(branch=question) == live
    assert live.messages[1].parts[0].state == "waiting" and len(live.waiting) == 1

    for name in ("branch", "around"):
        with pytest.raises(turnlog.UnknownMessage):
            chat.messages(**{name: "msg_99"})
    with pytest.raises(turnlog.InvalidRequest, match="around cannot be given with"):
        chat.messages(around=first, after=question)


def test_an_approved_call_that_no_worker_has_claimed_does_not_look_undecided(chat):
    chat.append([user("Q"), calls("a", "b")], CHAT, waiting=["a", "b"])
    chat.approve("a")
    parts = chat.messages().messages[1].parts
    assert [(part.state, part.approved) for part in parts] == [("waiting", True), ("waiting", False)]


def test_a_branch_stays_within_reach_while_nothing_is_shown_in_its_place(chat):
    question, first = chat.append([user("Q"), answer("A")], CHAT).message_ids
    chat.rewind_before(first)
    assert chat.messages().continuations == chat.messages(after=question).continuations == [first]
    assert chat.messages(before=question).continuations == []

    chat.withhold({chat.append([answer("Rude")], CHAT).version: None})
    assert (shown(chat), chat.messages().continuations) == ([("Q", [])], [first])
    chat.append([user("Hello?")], CHAT)
    assert (shown(chat), chat.messages().continuations) == ([("Q", []), ("Hello?", [first])], [])
    assert chat.messages(limit=1).messages[0].siblings == [first]


@pytest.mark.parametrize(("reason", "partial"), [("length", True), ("max_tokens", True), ("stop", False)])
def test_an_answer_that_a_length_limit_ended_is_partial_and_is_not_asked_for_again(chat, reason, partial):
    with chat.turn(agent="support") as turn:
        chat.append([user("Q")], CHAT)
        turn.transcript(CHAT)
        turn.report_request("openai", "m", finish_reason=reason, messages=[answer("It is")], format=CHAT)
    assert [message.partial for message in chat.messages().messages] == [False, partial]
    assert chat.info().answer_due_at is None


def test_a_rewind_of_format_1_into_an_abandoned_branch_does_not_bring_it_back(sqlite_db):
    with sqlite_db.connect() as store:
        chat = store.conversation("c")
        chat.append([user("Q"), answer("A"), user("More")], CHAT)
        chat.rewind(1)
        chat.append([answer("B")], CHAT)
        chat.rewind(2)
        chat.append([answer("C")], CHAT)
    sqlite_db.sql("UPDATE turnlog_rewinds SET restores = 0")
    with sqlite_db.connect() as store:
        assert shown(store.conversation("c")) == [("Q", []), ("C", ["msg_2", "msg_5"])]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_pages_and_siblings_agree_with_a_tree_kept_in_memory(db, seed):
    chance = random.Random(seed)
    parents, paths = {}, [[]]  # each message's parent, and the live branch at each version
    with db.connect() as store:
        chat = store.conversation("c")
        for step in range(50):
            path, move = paths[-1], chance.choice(["append"] * 3 + ["rewind", "before", "switch", "annotate"])
            id = chance.choice([*parents] or [None])
            if move == "append" or id is None:
                (id,) = chat.append([user(str(step))], CHAT).message_ids
                parents[id], path = path[-1] if path else None, [*path, id]
            elif move == "rewind":
                chat.rewind(version := chance.randrange(len(paths)))
                path = paths[version]
            elif move == "annotate":
                chat.annotate(id, {"step": step})
            else:
                (chat.switch if move == "switch" else chat.rewind_before)(id)
                path = next(old for old in reversed(paths) if id in old)
                path = path if move == "switch" else path[: path.index(id)]
            paths += [path] * (chat.info().version + 1 - len(paths))

            expected = [(id, [o for o in parents if parents[o] == parents[id] and o != id]) for id in path]
            page = chat.messages(limit=3)
            assert [(m.id, m.siblings) for m in page.messages] == expected[-3:]
            assert page.has_older == (len(path) > 3)
            if path:
                at = chance.randrange(len(path))
                around = chat.messages(before=path[at]).messages + chat.messages(after=path[at]).messages
                assert [(m.id, m.siblings) for m in around] == expected[:at] + expected[at + 1 :]
            assert page.is_live and page.continuations == [o for o in parents if parents[o] == [None, *path][-1]]

            id, version = chance.choice([*parents]), page.version
            other = next(old for old in reversed(paths) if id in old)
            expected = [(id, [o for o in parents if parents[o] == parents[id] and o != id]) for id in other]
            page = chat.messages(branch=id, limit=3)
            assert [(m.id, m.siblings) for m in page.messages] == expected[-3:]
            assert (page.is_live, page.version) == (id in path, version)
            assert page.continuations == [o for o in parents if parents[o] == other[-1]]
            limit = chance.randint(1, 5)
            page, first = chat.messages(around=id, limit=limit), max(0, other.index(id) - limit // 2)
            assert [(m.id, m.siblings) for m in page.messages] == expected[first : first + limit]
            assert (page.has_older, page.has_newer) == (first > 0, first + limit < len(other))
