import pytest

import turnlog
from tests.support.chat import CHAT, calls, sendable, user
from turnlog.services.maintenance import integrity
from turnlog.storage.codec import UPCASTERS


@pytest.fixture
def store(db):
    """A log whose turn and abort are stored under the schema number before today's, with another field name."""
    with db.connect() as store:
        with store.conversation("c").turn() as turn:
            turn.append([user(), calls("a")], CHAT)
        for name in ("TurnBegan", "ToolCallAborted"):
            [(state,)] = db.sql(f"SELECT state FROM turnlog_events WHERE topic = '{name}.1'")
            old = ("'\\x{}'" if db.is_postgres else "x'{}'").format(state.replace(b'"actor"', b'"who"').hex())
            db.sql(f"UPDATE turnlog_events SET topic = '{name}.0', state = {old} WHERE topic = '{name}.1'")
        yield store


def test_an_old_event_is_upcast_on_every_read_path(store, monkeypatch):
    for name in ("TurnBegan", "ToolCallAborted"):
        monkeypatch.setitem(UPCASTERS, f"{name}.0", lambda old: {"actor": old.pop("who"), **old})
    chat, engine = store.conversation("c"), store._backend.engine
    began, *_, aborted, _ = chat.events()
    assert (began.data["actor"], aborted.data["actor"]) == ("app", "app")
    assert integrity.verify(engine, "default/c") == []
    integrity.rebuild(engine, "default/c")
    with chat.turn(resume=began.data["turn_id"]) as turn:
        assert turn.record_output("a", "paid").status == "late"
    assert len(sendable(chat)) == 4
    assert sendable(chat.fork("copy")) == sendable(chat)


def test_an_event_that_nothing_can_upcast_is_named_and_not_skipped(store):
    with pytest.raises(turnlog.CorruptLog, match=r"TurnBegan\.0.*unknown to this version"):
        store.conversation("c").events()
    with pytest.raises(turnlog.CorruptLog, match="unknown to this version"):
        store.events()
