"""Many late outputs in one append."""

from tests.support.chat import CHAT, calls, output, user
from turnlog.storage.event_log import EventLog


def test_their_calls_are_looked_up_in_one_query(store, clock, monkeypatch):
    chat, ids = store.conversation("c"), [f"call_{number}" for number in range(50)]
    chat.append([user(), calls(*ids)], CHAT)
    clock.advance(1)
    store.repair(older_than_seconds=0)
    asked, look_up = [], EventLog.calls_with_ids
    monkeypatch.setattr(EventLog, "calls_with_ids", lambda *given: asked.append(given) or look_up(*given))

    assert chat.append([output(id) for id in ids], CHAT).outputs == ["late"] * 50
    assert len(asked) == 1
