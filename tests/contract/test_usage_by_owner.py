"""Usage by owner, and in a range of time."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

import turnlog
from tests.support.chat import CHAT, user
from turnlog.runner import Usage
from turnlog.storage.queries import activity


def spend(store, id, tokens, model="m", **details):
    chat = store.conversation(id)
    chat.update(**details)
    chat.report_request("p", model, usage=Usage(input_tokens=tokens, output_tokens=1))
    return chat


def all_rows(store, **query):
    page = store.usage(**query)
    rows = list(page.rows)
    while page.next_cursor:
        rows += (page := store.usage(**query, cursor=page.next_cursor)).rows
    return rows


def spent(store, **query):
    return [(row.owner, row.model, row.usage.input_tokens) for row in all_rows(store, by="owner", **query)]


@pytest.mark.parametrize(("limit", "at_once"), [(100, 10_000), (1, 2)])
def test_each_request_counts_once_for_the_nearest_owner(store, monkeypatch, limit, at_once):
    monkeypatch.setattr(activity, "_GROUPS_AT_ONCE", at_once)
    spend(store, "early child", 1, parent="chat")
    chat = spend(store, "chat", 2, owner="ann")
    spend(store, "child", 4, "small", parent="chat")
    store.conversation("idle").update(parent="child")
    spend(store, "deep", 8, parent="idle")
    spend(store, "unreported", None, parent="idle")
    spend(store, "bob's", 16, parent="chat", owner="bob")
    spend(store, "under bob's", 32, parent="bob's")
    chat.fork("fork")
    spend(store, "fork", 64, owner="cy")
    spend(store, "nobody's", 128)
    spend(store, "under nobody's", 256, parent="nobody's")
    spend(store, "orphan", 512, parent="missing")
    expected = [(None, "m", 896), ("ann", "m", 11), ("ann", "small", 4), ("bob", "m", 48), ("cy", "m", 64)]
    assert spent(store, limit=limit) == expected
    row = store.usage(by="owner").rows[1]
    assert (row.provider, row.requests, row.unknown_requests, row.usage.cache_read_tokens) == ("p", 4, 1, None)
    assert spent(store, conversation_id="deep") == [("ann", "m", 8)]


def test_usage_moves_with_the_owner_and_goes_with_an_erasure(store):
    chat = spend(store, "chat", 1, owner="ann")
    child = spend(store, "child", 2, parent="chat")
    child.fork("fork")
    spend(store, "fork", 4)
    chat.update(owner="bob")
    assert spent(store) == [("bob", "m", 7)]
    child.erase()
    assert spent(store) == [("bob", "m", 5)]
    chat.erase()
    chat.append([user()], CHAT)
    spend(store, "chat", 8, owner="cy")
    assert spent(store) == [("bob", "m", 4), ("cy", "m", 8)]
    store.erase(owner="bob")
    assert spent(store) == [("cy", "m", 8)]


def test_a_range_has_its_start_and_not_its_end_on_every_page(store, clock):
    start = datetime.fromtimestamp(clock.now + 1, timezone(timedelta(hours=5, minutes=30)))
    end = start + timedelta(seconds=2)
    for tokens in (1, 2, 4, 8):
        spend(store, f"c{tokens}", tokens, f"m{tokens}", owner=f"o{tokens}")
        clock.advance(1)

    def tokens(**query):
        return [row.usage.input_tokens for row in all_rows(store, limit=1, **query)]

    for by in ("owner", "model", "conversation", "turn"):
        assert tokens(by=by, start=start, end=end) == [2, 4]
    assert (tokens(end=start), tokens(start=end), tokens(start=end, end=end)) == ([1], [8], [])
    assert tokens(start=datetime.min.replace(tzinfo=UTC), end=datetime.max.replace(tzinfo=UTC)) == [1, 2, 4, 8]


def test_a_range_that_is_unclear_is_refused(store):
    day = datetime(2027, 1, 2, tzinfo=UTC)
    for query, cause in [
        ({"start": day.replace(tzinfo=None)}, "start: .*timezone"),
        ({"end": day.date()}, "end: .*timezone"),
        ({"start": day, "end": day - timedelta(microseconds=1)}, "end is before start"),
        ({"end": day, "since_seconds": 60}, "not both"),
    ]:
        with pytest.raises(turnlog.InvalidRequest, match=cause):
            store.usage(by="owner", **query)
