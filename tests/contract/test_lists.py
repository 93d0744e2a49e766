import pytest

import turnlog
from tests.support.chat import CHAT, calls, output, user

NAMES = ["B", "a", "a%", "a/1", "a_", "ab", "é", "😀"]  # in the order of their bytes


@pytest.fixture
def filled(store, clock):
    """Each conversation has an answered call, and every other one an open and a waiting call too."""
    for number, name in enumerate(NAMES):
        chat = store.conversation(name)
        chat.append([user(), calls("done", name="search"), output("done")], CHAT)
        if number % 2:
            chat.append([calls("open", "ask", arguments=f'{{"n": {number}}}')], CHAT, waiting=["ask"])
        clock.advance(10)
    return store


def paged(fetch, field, **filters):
    found, cursor = [], None
    while True:
        page = fetch(cursor=cursor, **filters)
        assert 0 < len(getattr(page, field)) <= filters["limit"]
        found += getattr(page, field)
        if (cursor := page.next_cursor) is None:
            return found


def test_conversations_are_filtered_and_paged_in_one_order_everywhere(filled):
    def listed(**filters):
        return [found.id for found in paged(filled.conversations, "conversations", limit=2, **filters)]

    assert listed() == NAMES
    assert listed(prefix="a") == NAMES[1:6]
    assert listed(prefix="a%") == ["a%"]
    assert listed(state="open") == listed(state="waiting") == listed(tool="charge") == NAMES[1::2]
    assert listed(state="answered", tool="search", older_than_seconds=60) == NAMES[:3]
    assert filled.conversations(state="open", tool="search").conversations == []


def test_calls_are_filtered_and_paged_without_a_gap_or_a_repeat(filled):
    def listed(**filters):
        return [(call.conversation_id, call.call_id) for call in paged(filled.calls, "calls", **filters)]

    everything = [(name, id) for n, name in enumerate(NAMES) for id in ["done", "open", "ask"][: 3 if n % 2 else 1]]
    assert listed(limit=1) == listed(limit=3) == listed(limit=len(everything)) == everything
    assert listed(limit=3, state="open") == [pair for pair in everything if pair[1] != "done"]
    assert listed(limit=3, tool="search") == [(name, "done") for name in NAMES]
    assert listed(limit=1, conversation_id="a") == [("a", "done"), ("a", "open"), ("a", "ask")]
    assert listed(limit=1, state="waiting", older_than_seconds=50) == [("a", "ask"), ("a/1", "ask")]
    assert [call.parse_arguments()["n"] for call in filled.calls(state="issued").calls] == [1, 3, 5, 7]


def test_a_cursor_holds_its_place_while_the_list_changes(filled):
    page = filled.conversations(limit=2)
    filled.conversation("a").erase()
    filled.conversation("A").append([user()], CHAT)
    assert [found.id for found in filled.conversations(cursor=page.next_cursor).conversations] == NAMES[2:]


def test_a_cursor_from_elsewhere_is_refused(filled):
    for cursor in ("nonsense", "é", "W10", "e30", filled.calls(limit=1).next_cursor):
        with pytest.raises(turnlog.InvalidRequest, match="cursor"):
            filled.conversations(cursor=cursor)
    with pytest.raises(turnlog.InvalidRequest, match="limit"):
        filled.calls(limit=0)


def test_events_come_whole_past_the_size_of_a_page(chat):
    chat.append([user()] * 1000, CHAT)
    chat.append([user()] * 2, CHAT)
    assert [event.version for event in chat.events()] == list(range(1, 1003))
    assert [event.version for event in chat.events(after=1001)] == [1002]


def test_a_tenant_sees_only_its_own(db):
    with db.connect(tenant="a") as ours, db.connect(tenant="ab") as theirs:
        theirs.conversation("shared").append([user(), calls("x")], CHAT)
        assert (ours.conversations().conversations, ours.calls().calls) == ([], [])
        assert ours.repair(older_than_seconds=0).aborted == []
        assert ours.conversation("shared").append([user()], CHAT).version == 1
