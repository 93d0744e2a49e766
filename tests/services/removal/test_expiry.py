"""The reaper erases a conversation at its `expires_at`."""

from datetime import UTC, datetime, timedelta

import pytest

import turnlog
from tests.contract.test_holds import begin
from tests.support.commands import turnlog as command
from tests.support.servers import wait_until
from turnlog.services.repair.reaper import Reaper

PAST = datetime(2001, 1, 1, tzinfo=UTC)


@pytest.fixture
def store(db, clock):
    with db.connect(clock=clock) as store:
        yield store


def left(store):
    return {info.id for info in store.conversations().conversations}


def swept(store, **options):
    Reaper(store._backend.engine, **options).sweep()
    return left(store)


def test_it_goes_with_its_ownerless_children_and_leaves_a_receipt(store, clock):
    soon = datetime.fromtimestamp(clock(), UTC) + timedelta(seconds=60)
    chat = begin(store, "chat", expires_at=soon)
    begin(store, "child", parent="chat")
    begin(store, "owned", parent="chat", owner="bob")
    assert chat.fork("fork").info().expires_at is None
    begin(store, "cleared", expires_at=soon).update(expires_at="")
    begin(store, "moved", expires_at=soon).update(expires_at=soon + timedelta(seconds=1))
    everyone = left(store)
    clock.advance(59)
    assert swept(store) == everyone
    clock.advance(1)
    assert swept(store, dry_run=True) == swept(store, tenant="other") == everyone
    assert everyone - swept(store) == {"chat", "child"}
    erased = [event for event in store.events(limit=1000).events if event.type == "ConversationErased"]
    assert {(e.conversation_id, e.data["actor"]) for e in erased} == {("chat", "expiry"), ("child", "expiry")}


def test_a_live_turn_or_a_hold_puts_it_off(store):
    top, chat, child = begin(store, "top"), begin(store, "chat", parent="top"), begin(store, "child", parent="chat")
    chat.update(expires_at=PAST)
    for one in (chat, child):
        with one.turn():
            assert len(swept(store)) == 3
    for one in (top, chat, child):
        one.hold("Case 1")
        assert len(swept(store)) == 3
        one.lift_hold()
    assert swept(store) == {"top"}


def test_a_damaged_conversation_holds_up_no_other(db, store):
    begin(store, "a", expires_at=PAST)
    other = begin(store, "b", expires_at=PAST)
    db.sql("UPDATE turnlog_conversations SET snapshot = substr(snapshot, 1, 20) WHERE conversation = 'a'")
    Reaper(store._backend.engine).sweep()
    with pytest.raises(turnlog.UnknownConversation):
        other.info()


def test_every_reaper_does_it_and_an_export_of_events_carries_it(db, store):
    begin(store, "chat", expires_at=PAST)
    exported = command("export", "--events", *db.arguments).data
    assert command("reap", "--once", *db.arguments).status == 0
    assert not left(store)
    assert command("import", "-", *db.arguments, stdin=exported).status == 0
    assert store.conversation("chat").info().expires_at == PAST
    with store.reaper():
        wait_until(lambda: not left(store))


def test_it_is_set_kept_and_cleared(any_store):
    chat, later = any_store.conversation("chat"), datetime.fromisoformat("2999-01-01T12:00+02:00")
    assert chat.update(expires_at=later).expires_at == chat.update(title="Kept").expires_at == later
    assert chat.update(expires_at="").expires_at is None
    for wrong in (datetime(2999, 1, 1), later.date(), "2999-01-01", 400 * 86_400, "34560000", timedelta(days=1)):
        with pytest.raises(turnlog.InvalidRequest, match="expires_at"):
            chat.update(expires_at=wrong)
