import pytest

from tests.support.chat import CHAT, calls, output, user
from turnlog.services.operations import reads

IDS = [f"c{number:02}" for number in range(20)]
RARE = ["c00", "c01", "c02", "c03", "c06", "c19"]


@pytest.fixture
def store(db, clock, monkeypatch):
    """A page looks through six conversations. The rare ones are old, and have called the tool `rare` twice."""
    monkeypatch.setattr(reads, "STRIDE", 3)
    monkeypatch.setattr(reads, "STRIDES", 2)
    with db.connect(clock=clock) as opened:
        for id in RARE:
            opened.conversation(id).append([user(), calls("a", "b", name="rare"), output("a"), output("b")], CHAT)
        clock.advance(100)
        for id in sorted({*IDS} - {*RARE}):
            opened.conversation(id).append([user(), calls("a")], CHAT)
        yield opened


def pages(fetch, **filters):
    found = [fetch(**filters)]
    while found[-1].next_cursor:
        found.append(fetch(cursor=found[-1].next_cursor, **filters))
    return found


def ids(store, **filters):
    return [[found.id for found in page.conversations] for page in pages(store.conversations, **filters)]


def test_a_filter_that_matches_little_ends_its_page_early_and_loses_nothing(store):
    for filters in [{"tool": "rare"}, {"older_than_seconds": 50}, {"state": "answered"}]:
        assert ids(store, **filters) == [RARE[:4], ["c06"], [], ["c19"]]
        assert [len(page.calls) for page in pages(store.calls, **filters)] == [8, 2, 0, 2]
        for limit in (1, 3, 4):
            assert [id for page in ids(store, limit=limit, **filters) for id in page] == RARE
            found = [call for page in pages(store.calls, limit=limit, **filters) for call in page.calls]
            assert [(call.conversation_id, call.call_id) for call in found] == [(c, id) for c in RARE for id in "ab"]
    assert ids(store, tool="rare", prefix="c1") == [[], ["c19"]]
    assert ids(store, tool="rare", state="aborted") == [[]] * 4


def test_a_page_that_an_index_serves_is_never_cut_short(store):
    assert ids(store) == [IDS]
    assert ids(store, state="open", tool="charge") == [sorted({*IDS} - {*RARE})]
    assert [len(page.calls) for page in pages(store.calls, conversation_id="c19", tool="rare")] == [2]
