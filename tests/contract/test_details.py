"""Owners, titles, metadata and parents, and the lists by them."""

import pytest

import turnlog
from tests.support.chat import CHAT, answer, calls, event_types, user


def listed(store, **filters):
    """Read a whole list, two at a time."""
    page = store.conversations(limit=2, **filters)
    found = page.conversations
    while page.next_cursor:
        page = store.conversations(limit=2, cursor=page.next_cursor, **filters)
        found += page.conversations
    return [info.id for info in found]


def test_an_update_sets_what_is_given_and_keeps_the_rest(chat):
    chat.update(owner="ann", title="Refund <b>7</b>\n", metadata={"plan": "pro", "tags": ["a"], "gone": 1})
    info = chat.update(metadata={"gone": None, "seats": 3})
    assert (info.owner, info.title, info.last_message_at) == ("ann", "Refund <b>7</b>\n", None)
    assert info.metadata == {"plan": "pro", "tags": ["a"], "seats": 3}
    assert chat.update(owner="ann") == chat.info() == info
    assert event_types(chat) == ["ConversationUpdated"] * 2
    assert (chat.update(title="").title, chat.info().owner) == (None, "ann")


def test_an_owners_list_goes_by_the_last_message_which_a_repair_does_not_move(store, clock):
    for id in "abcde":
        clock.advance(1)
        store.conversation(id).update(owner="bob" if id == "e" else "ann")
        store.conversation(id).append([user(), calls("x") if id == "a" else answer()], CHAT)
    clock.advance(700)
    store.conversation("b").append([user()], CHAT)
    clock.advance(1)
    assert listed(store, owner="ann", state="open", order="recent") == ["a"]
    assert store.repair().aborted_total == 1
    store.conversation("c").update(title="Renamed")
    assert listed(store, owner="ann", order="recent") == ["b", "d", "c", "a"]
    assert listed(store, owner="ann") == ["a", "b", "c", "d"]
    assert listed(store, order="recent") == ["b", "e", "d", "c", "a"]
    store.conversation("b").update(owner="")
    assert listed(store, owner="ann", order="recent") == ["d", "c", "a"]


def test_lists_by_metadata_and_by_parent(store):
    for id, metadata in {"a": {"n": 1, "x": {"p": 1, "q": 2}}, "b": {"n": "1"}, "c": {"n": 1}}.items():
        store.conversation(id).update(metadata=metadata, parent="root" if id != "a" else None)
    for order in ("id", "recent"):
        assert sorted(listed(store, metadata={"n": 1}, order=order)) == ["a", "c"]
        assert listed(store, metadata={"x": {"q": 2, "p": 1}, "n": 1}, order=order) == ["a"]
        assert sorted(listed(store, parent="root", order=order)) == ["b", "c"]
        assert listed(store, parent="root", metadata={"n": "1"}, order=order) == ["b"]


def test_a_whole_number_in_metadata_is_found_however_it_is_written(store, chat):
    chat.update(metadata={"stars": 5.0, "mean": 4.5})
    found = [store.conversations(metadata=pairs).conversations for pairs in ({"stars": 5, "mean": 4.5}, {"mean": 4})]
    assert list(map(len, found)) == [1, 0]


def test_a_fork_keeps_the_owner_and_names_its_source(store, chat):
    chat.update(owner="ann", parent="elsewhere")
    info = chat.fork("copy").info()
    assert (info.owner, info.parent) == ("ann", chat.id)
    assert listed(store, parent=chat.id) == ["copy"]


def test_a_fork_from_before_the_owner_was_set_is_that_owners_too(chat):
    chat.append([user()], CHAT)
    chat.update(owner="ann")
    assert chat.fork("copy", at_version=1).info().owner == "ann"


def test_an_id_that_is_used_again_does_not_inherit_the_erased_conversations_forks(store, chat, clock):
    chat.update(owner="ann")
    chat.fork("anns copy")
    chat.erase()
    clock.advance(1)
    chat.update(owner="bob")
    chat.fork("bobs copy").update(owner="")
    assert (store.erase(owner="bob").conversations, listed(store)) == (2, ["anns copy"])


def test_bad_details_are_refused_and_change_nothing(store, chat):
    before = chat.update(metadata={"a": "x" * 3000})
    store.conversation("child").update(parent=chat.id)
    for given, cause in [
        ({"metadata": {"b": "x" * 3000}}, "limit is 4096"),
        ({"metadata": {"b": float("nan")}}, "nan"),
        ({"parent": "child"}, "own ancestor"),
        ({"parent": chat.id}, "own ancestor"),
        ({"owner": "a\nb"}, "control character"),
    ]:
        with pytest.raises(turnlog.InvalidRequest, match=cause):
            chat.update(**given)
    assert chat.info() == before


def test_erasing_an_owner_takes_forks_and_children_and_nobody_elses(store):
    for id, owner in (("one", "ann"), ("two", "ann"), ("other", "bob")):
        store.conversation(id).update(owner=owner)
    store.conversation("one").fork("copy").update(owner="", parent="")
    store.conversation("helper").update(parent="copy")
    receipt = store.erase(owner="ann")
    assert sorted(one.conversation_id for one in receipt.receipts) == ["copy", "helper", "one", "two"]
    assert (receipt.conversations, listed(store)) == (4, ["other"])
    assert store.erase(owner="ann").conversations == 0
    with pytest.raises(turnlog.InvalidRequest, match="owner must be text that is not empty"):
        store.erase(owner="")
