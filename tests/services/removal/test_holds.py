"""Holds beside a purge, a move, a crash, damage, and a removal that is under way."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import turnlog
from tests.contract.test_holds import SECRET, begin, holders
from tests.support.commands import turnlog as command
from tests.support.servers import wait_until
from tests.support.traces import stored_bytes
from turnlog.services.operations import holds, redaction
from turnlog.services.removal import erasure, people
from turnlog.services.removal.retention import purge
from turnlog.services.repair.reaper import Reaper


@pytest.fixture
def store(db, clock):
    with db.connect(clock=clock) as store:
        yield store
    assert command("verify", *db.arguments).status == 0


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_purge_skips_what_a_hold_covers(store, clock, dry_run):
    begin(store, "top")
    begin(store, "app/held", parent="top").hold("Case 1")
    begin(store, "child", parent="app/held", owner="bob")
    begin(store, "state", metadata={"turnlog_kept_while": "app/"})
    begin(store, "idle")
    clock.advance(100)
    erased = []
    purge(store._backend.engine, 10, dry_run=dry_run, on_erase=lambda _, id: erased.append(id))
    assert erased == ["idle"]


@pytest.mark.parametrize("finisher", ["lift_hold", "reaper"])
def test_a_crash_after_the_lifting_is_made_good(db, store, monkeypatch, finisher):
    chat = begin(store, "chat")
    chat.hold("Case 1")
    chat.withhold({1: None}, erase=True)
    Reaper(store._backend.engine).sweep()
    chat.fork("fork")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(holds, "complete_deferred", lambda *_: 1 / 0)
        chat.lift_hold()
    Reaper(store._backend.engine, dry_run=True).sweep()
    assert (chat.info().hold, holders(store)) == (None, {"chat", "fork"})

    chat.lift_hold() if finisher == "lift_hold" else Reaper(store._backend.engine).sweep()
    assert not holders(store)
    assert SECRET.encode() not in stored_bytes(db)


def test_an_export_of_events_carries_the_hold_and_what_it_has_put_off(db, store):
    begin(store, "held").hold("Case 1")
    begin(store, "child", parent="held").withhold({1: None}, erase=True)
    exported = command("export", "--events", *db.arguments).data
    assert command("import", "-", "--prefix", "new ", *db.arguments, stdin=exported).status == 0
    assert store.conversation("new held").info().hold == store.conversation("held").info().hold
    with pytest.raises(turnlog.OnHold, match="new held"):
        store.conversation("new child").erase()
    store.conversation("new held").lift_hold()
    assert holders(store) == {"held", "child", "new held"}


@pytest.mark.parametrize("damaged", ["held", "child"])
def test_damage_lifts_no_hold(db, store, damaged):
    begin(store, "held").hold("Case 1")
    child = begin(store, "child", parent="held")
    db.sql(f"UPDATE turnlog_conversations SET snapshot = substr(snapshot, 1, 20) WHERE conversation = '{damaged}'")
    with pytest.raises(turnlog.OnHold):
        child.erase()
    assert command("rebuild", *db.arguments).status == 0


@pytest.mark.parametrize(
    ("module", "step", "remove", "done"),
    [
        (redaction, "_overwrite", lambda store: store.conversation("source").redact([SECRET]), "redacted 1 conv"),
        (people, "erase_household", lambda store: store.erase(owner="ann"), "erased 1 conv"),
    ],
)
def test_a_hold_stops_a_removal_between_its_steps(store, monkeypatch, module, step, remove, done):
    fork, real = begin(store, "source", owner="ann").fork("fork"), getattr(module, step)
    fork.update(owner="bob")
    with monkeypatch.context() as patch, pytest.raises(turnlog.OnHold, match=done):
        patch.setattr(module, step, lambda *arguments: (real(*arguments), fork.hold("Case 1"))[0])
        remove(store)
    assert holders(store) == {"fork"}
    fork.lift_hold()
    remove(store)
    assert not holders(store)


def test_a_hold_waits_for_the_erasure_of_a_child_that_has_found_none(postgres_db, monkeypatch):
    checked, go_on, real = threading.Event(), threading.Event(), erasure.delete

    def delete(*arguments):
        checked.set()
        assert go_on.wait(60)
        return real(*arguments)

    monkeypatch.setattr(erasure, "delete", delete)
    with postgres_db.connect() as store, ThreadPoolExecutor() as pool:
        parent, _, grandchild = begin(store, "a"), begin(store, "b", parent="a"), begin(store, "c", parent="b")
        erasing = pool.submit(grandchild.erase)
        assert checked.wait(60)
        holding = pool.submit(parent.hold, "Case 1")
        try:
            wait_until(lambda: holding.done() or postgres_db.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
            assert not holding.done()
        finally:
            go_on.set()
        assert erasing.result().events and holding.result().hold
