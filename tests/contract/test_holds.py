"""A hold keeps a conversation and its children from every removal, until it is lifted."""

import pytest

import turnlog
from tests.support.chat import CHAT, answer, sendable, user

SECRET = "zq1qz"


def begin(store, id, **details):
    chat = store.conversation(id)
    chat.append([user(f"{id} says {SECRET}"), answer()], CHAT)
    chat.update(**details)
    return chat


def everything(store):
    return {info.id: store.conversation(info.id).events() for info in store.conversations().conversations}


def holders(store, word=SECRET):
    return {id for id, events in everything(store).items() if word in repr(events)}


def refused(store, act, held):
    before = everything(store)
    with pytest.raises(turnlog.OnHold, match=r"(?i)nothing was changed") as error:
        act()
    assert (error.value.held, everything(store)) == (held, before)


def test_a_hold_is_on_record_and_listed(store, clock):
    first, second = begin(store, "b", owner="ann"), begin(store, "a")
    used = first.info().updated_at
    clock.advance(5)
    info = first.hold("Case 1")
    assert (info.hold.reason, info.hold.actor, info.updated_at) == ("Case 1", first.events()[-1].data["actor"], used)
    assert first.hold("Case 1") == first.info() == info
    clock.advance(5)
    second.hold("Case 2")
    page = store.conversations(on_hold=True, limit=1)
    rest = store.conversations(on_hold=True, cursor=page.next_cursor)
    assert [one.id for one in page.conversations + rest.conversations] == ["b", "a"]
    assert store.conversations(on_hold=True, owner="ann").conversations == [info]

    assert first.lift_hold().hold is None
    assert first.lift_hold().version == info.version + 1
    assert [one.id for one in store.conversations(on_hold=True).conversations] == ["a"]
    first.redact(["Case 1"])
    assert not holders(store, "Case 1")


def test_a_hold_needs_a_conversation_and_a_reason(store):
    with pytest.raises(turnlog.UnknownConversation):
        store.conversation("typo").hold("Case 1")
    with pytest.raises(turnlog.InvalidRequest, match="reason"):
        begin(store, "chat").hold(" ")


def test_no_removal_reaches_it_or_its_children(store):
    top = begin(store, "top", owner="ann")
    held = begin(store, "held", parent="top")
    early = begin(store, "early", parent="held", owner="bob")
    held.hold("Case 1")
    late = begin(store, "late", parent="early")
    for chat in (top, held, early, late):
        refused(store, chat.erase, "held")
        refused(store, lambda chat=chat: chat.redact([SECRET]), "held")
    for owner in ("ann", "bob"):
        refused(store, lambda owner=owner: store.erase(owner=owner), "held")
    with pytest.raises(turnlog.OnHold, match="no hold of its own"):
        late.lift_hold()

    held.lift_hold()
    assert store.erase(owner="ann").conversations == store.erase(owner="bob").conversations == 2


def test_no_update_takes_a_child_out_from_under_it(store):
    held, child = begin(store, "held"), begin(store, "child", parent="held")
    grandchild, _ = begin(store, "grandchild", parent="child"), begin(store, "other")
    held.hold("Case 1")
    for chat in (child, grandchild):
        for parent in ("", "other", "yet to be"):
            refused(store, lambda chat=chat, parent=parent: chat.update(parent=parent, title="New"), "held")
    child.update(owner="bob", parent="held")
    refused(store, child.erase, "held")
    assert held.update(parent="other").parent == "other"
    held.lift_hold()
    assert child.update(parent="").parent is None


def test_a_removal_that_does_not_reach_it_goes_ahead(store):
    top = begin(store, "top", owner="ann")
    child, fork = begin(store, "child", parent="top", owner="bob"), top.fork("fork")
    fork.update(owner="bob")
    child.hold("Case 1")
    assert store.erase(owner="ann").forks == 1
    assert holders(store) == {"child"}
    refused(store, child.erase, "child")


@pytest.mark.parametrize("owners", [("bob", "bob"), ("bob", "cy"), ("", ""), ("ann", "bob")])
@pytest.mark.parametrize("source_is_erased", [False, True])
def test_a_held_fork_keeps_what_it_copied(store, owners, source_is_erased):
    first, source = begin(store, "a first", owner="ann"), begin(store, "source", owner="ann")
    fork = source
    for number, owner in enumerate(owners):
        fork = fork.fork(f"fork {number}")
        fork.update(owner=owner)
    fork.hold("Case 1")
    refused(store, lambda: source.redact([SECRET]), fork.id)
    if source_is_erased:
        source.erase()
    refused(store, lambda: store.erase(owner="ann"), fork.id)
    assert first.info().owner == "ann"


def test_a_fork_has_neither_the_hold_nor_its_reason(store):
    held = begin(store, "held")
    held.hold("Case 1")
    fork = held.fork("fork")
    assert (fork.info().hold, holders(store, "Case 1")) == (None, {"held"})
    assert [one.id for one in store.conversations(on_hold=True).conversations] == ["held"]
    fork.redact([SECRET])
    fork.erase()


def test_it_covers_the_state_that_it_shares(store):
    held, other = begin(store, "app/ann/1", owner="ann"), begin(store, "app/ann/2", owner="ann")
    state = begin(store, "state", owner="ann", metadata={"turnlog_kept_while": "app/ann/"})
    held.hold("Case 1")
    for act in (
        state.erase,
        lambda: other.redact([SECRET]),
        lambda: state.update(metadata={"turnlog_kept_while": None}),
    ):
        refused(store, act, held.id)
    other.erase()


@pytest.mark.parametrize("held", ["source", "fork", "parent"])
def test_what_is_withheld_is_overwritten_once_it_is_lifted(store, held):
    begin(store, "parent").redact([SECRET])
    source = begin(store, "source", parent="parent")
    source.fork("fork")
    store.conversation(held).hold("Case 1")
    source.withhold({1: user("[filtered]")}, erase=True)
    kept = store.conversation("fork" if held == "fork" else "source")
    assert holders(store) == {kept.id}
    kept.fork("later")
    kept.fork("later, from before", at_version=2)
    ids = ["source", "fork", "later", "later, from before"]
    assert [sendable(store.conversation(id))[0]["content"] for id in ids] == ["[filtered]"] * 4
    assert SECRET not in repr(kept.sync([user(f"source says {SECRET}"), answer(), user("More.")], CHAT).messages)

    kept.withhold({1: user("[filtered again]")})
    store.conversation(held).lift_hold()
    assert not holders(store)
    shown = {id: sendable(store.conversation(id))[0]["content"] for id in ids}
    assert shown == dict.fromkeys(ids, "[filtered]") | {kept.id: "[filtered again]"}


def test_it_waits_for_the_last_hold(store):
    parent, child = begin(store, "parent"), begin(store, "child", parent="parent")
    parent.hold("Case 1")
    child.hold("Case 2")
    child.withhold({1: None}, erase=True)
    child.lift_hold()
    assert holders(store) == {"parent", "child"}
    parent.lift_hold()
    assert holders(store) == {"parent"}


def test_a_held_fork_loses_a_message_that_it_has_only_in_an_import(store):
    store.import_history("source", [user(), answer(), user(SECRET)], CHAT)
    source = store.conversation("source")
    last = source.messages().messages[-1].version
    fork = source.fork("fork", at_version=last - 1)
    fork.hold("Case 1")
    source.withhold({last: None}, erase=True)
    assert holders(store) == {"fork"}
    fork.lift_hold()
    assert (holders(store), sendable(fork)) == (set(), [user(), answer()])


def test_so_does_a_fork_that_was_made_during_the_hold(store):
    store.import_history("source", [user("Kept."), answer(), user(SECRET)], CHAT)
    source = store.conversation("source")
    last = source.messages().messages[-1].version
    source.hold("Case 1")
    source.withhold({last: None}, erase=True)
    source.fork("fork", at_version=last - 1)
    source.lift_hold()
    assert not holders(store)
    assert "Kept." in repr(next(event for event in source.events() if event.type == "HistoryImported"))
