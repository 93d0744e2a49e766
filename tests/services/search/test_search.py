import json
import random
import threading
from contextlib import closing
from pathlib import Path

import pytest

import turnlog
from tests.support.chat import CHAT, answer, calls, output, user
from tests.support.workers import AGENT, take
from turnlog.services.repair.reaper import Reaper
from turnlog.services.search import indexer, paging, terms
from turnlog.services.search.indexer import Indexer
from turnlog.storage.queries import search
from turnlog.storage.queries.search import SearchQueries, forget

CARD = "4111222233334444"


def found(store, query, **options):
    page = store.search(query, wait_seconds=10, **options)
    assert not page.behind
    return [(hit.conversation_id, hit.message_id) for hit in page.hits]


def entries(db):
    return db.sql("SELECT conversation, version FROM turnlog_search_entries ORDER BY 1, 2")


def test_messages_outputs_and_titles_are_found_newest_first(store, clock):
    first, second = store.conversation("a"), store.conversation("b")
    first.append([{"role": "system", "content": "Refund policy"}, user("Please REFUND order 7.")], CHAT)
    assert found(store, "refund") == [("a", "msg_2")]
    clock.advance(1)
    second.append([user("Hi"), calls("x"), output("x", json.dumps({"note": "a\nrefund for Zoë"}))], CHAT)
    clock.advance(1)
    second.update(owner="ann", title="My refund")
    assert [(hit.message_id, hit.role, hit.owner, hit.snippet) for hit in store.search("refund").hits] == [
        (None, None, "ann", "My refund"),
        ("msg_2", "tool", "ann", "note a refund for Zoë"),
        ("msg_2", "user", None, "Please REFUND order 7."),
    ]
    assert found(store, "order refund") == [("a", "msg_2")]
    assert found(store, "refund policy") == []
    second.update(title="Other")
    assert found(store, "my") == [] and found(store, "other") == [("b", None)]


def test_input_is_found_only_once_a_turn_has_taken_it_up(store):
    chat = store.conversation("c")
    chat.withdraw(chat.send([user("parcel withdrawn")], CHAT, agent=AGENT).id)
    chat.send([user("parcel first")], CHAT, agent=AGENT, context="parcel context")
    chat.send([user("parcel second")], CHAT, agent=AGENT)
    assert found(store, "parcel") == []
    take(chat)
    assert found(store, "parcel") == found(store, "first") == [("c", chat.messages().messages[0].id)]
    steering = chat.send([user("parcel steering")], CHAT, agent=AGENT, mode="steer")
    assert found(store, "steering") == [("c", *steering.message_ids)]
    assert found(store, "withdrawn") == found(store, "second") == found(store, "context") == []


def test_an_owner_finds_only_what_is_theirs_now(store):
    for owner in ("ann", "bob"):
        store.conversation(owner).append([user("parcel")], CHAT)
        store.conversation(owner).update(owner=owner)
    assert found(store, "parcel", owner="ann") == [("ann", "msg_1")]
    store.conversation("ann").update(owner="cy")
    assert found(store, "parcel", owner="ann") == found(store, "parcel", owner="Bob") == []
    assert found(store, "parcel", owner="cy") == [("ann", "msg_1")]


def test_a_query_is_only_words(store):
    store.conversation("c").append([user("Café and STRASSE, not near 東京都に行く; हिन्दी भाषा \ud800")], CHAT)
    for query in (
        "cafe AND",
        '"cafe',
        "NEAR(cafe straße)",
        "-cafe:* & !not",
        "cafe\x00",
        "\uff23afe",
        "京都",
        "東",
        "भाषा",
    ):
        assert found(store, query) == [("c", "msg_1")], query
    for query in ("caf*", "cafe OR tea", "'; --", "%", " ", "都京", "भूषा"):
        assert found(store, query) == [], query
    for bad in ({"query": ""}, {"query": "x" * 501}, {"query": "a", "owner": ""}, {"query": "a", "cursor": "?"}):
        with pytest.raises(turnlog.InvalidRequest):
            store.search(**bad)


def test_the_last_word_can_be_a_beginning(store):
    long = "Donaudampfschifffahrt"
    for id, text in (("a", "My kettle leaks"), ("b", f"A kett, 東京都, {long}, {long[:16]}"), ("c", "Kettles")):
        store.conversation(id).append([user(text)], CHAT)
    store.conversation("c").update(owner="ann", title="Teapots")

    def typed(query, **options):
        return "".join(sorted(id for id, _ in found(store, query, prefix=True, **options)))

    assert [typed("kettles!"[:length]) for length in range(1, 9)] == ["abc"] * 4 + ["ac"] * 2 + ["c"] * 2
    assert all(typed(long[:length]) == "b" for length in range(1, len(long) + 1))
    assert (typed("leaks KETT"), typed("東京"), typed("kett", owner="ann"), typed("teap")) == ("a", "b", "c", "c")
    assert typed("kett leaks") == typed("ettle") == typed(long[:17] + "x") == typed("kett", owner="bob") == ""
    assert found(store, "kett") == [("b", "msg_1")]
    assert store.search("lea", prefix=True).hits[0].snippet == "My kettle leaks"


def test_latin_letters_match_their_plain_forms_and_other_scripts_stay_apart(store):
    written = "Łódź SMØRREBRØD Đặng Æbleskiver cœur Þórður Diyarbakır İzmir Ħamrun Hawaiʻi Gəncə Ɗan".split()  # noqa: RUF001, SIM905
    plain = "lodz smorrebrod dang aebleskiver coeur thordur diyarbakir izmir hamrun hawaii gence dan"
    for id, text in (("written", " ".join(written)), ("plain", plain), ("other", "Москва")):
        store.conversation(id).append([user(text)], CHAT)
    for query in (*written, *plain.split()):
        assert {id for id, _ in found(store, query)} == {"written", "plain"}, query
    assert len(found(store, "smør", prefix=True)) == 2 and found(store, "moskva") == []


def test_the_index_gives_away_no_more_of_a_secret_than_five_characters():
    def spelled(text):
        return set(terms.entry_terms("default", None, [text]).split())

    assert spelled(CARD) - spelled(CARD[:5] + "x") == {*terms.terms("default", None, [CARD])}


def all_pages(store, query, **options):
    pages = [store.search(query, wait_seconds=10, **options)]
    while cursor := pages[-1].next_cursor:
        pages.append(store.search(query, cursor=cursor, **options))
    return [[hit.snippet for hit in page.hits] for page in pages]


@pytest.mark.parametrize("options", [{}, {"group": True}, {"owner": "ann"}], ids=str)
def test_words_that_begin_alike_do_not_hide_one_that_is_typed_in_full(db, monkeypatch, options):
    texts = ["10000077", "100000770", "10000077 100000771", *(f"100009{n}" for n in range(12)), "100000779"]
    with db.connect() as store:
        for id, text in enumerate(texts):
            store.conversation(f"{id:02}").update(owner="ann")
            store.conversation(f"{id:02}").append([user(text)], CHAT)
        assert all_pages(store, "10000077", prefix=True, **options) == [[texts[n] for n in (15, 2, 1, 0)]]
        monkeypatch.setattr(paging, "_MOST_MISSES", 3)
        monkeypatch.setattr(paging, "_CHECKS_AT_ONCE", 3)
        for limit in (2, 20):
            pages = all_pages(store, "10000077", prefix=True, limit=limit, **options)
            assert pages[0] == [texts[n] for n in (15, 2, 0)][:limit]
            assert [text for page in pages for text in page] == [texts[n] for n in (15, 2, 0, 1)]


@pytest.mark.parametrize("group", [False, True])
@pytest.mark.parametrize(("count", "padding"), [(60, 0), (4, 100_000)])
def test_a_page_ends_early_once_it_has_checked_its_share_of_matches(db, monkeypatch, group, count, padding):
    monkeypatch.setattr(paging, "_MOST_MISSES", 10)
    with db.connect() as store:
        (chat := store.conversation("c")).append([user("parcel"), *[user("parcel" + " " * padding)] * count], CHAT)
        chat.rewind(1)
        pages = all_pages(store, "parcel", group=group, limit=1)
        assert len(pages) > 1 and pages == [[]] * (len(pages) - 1) + [["parcel"]]


def test_a_grouped_page_reads_only_its_share_of_the_index_and_its_cursor_stays_short(db, monkeypatch):
    monkeypatch.setattr(paging, "_MOST_MATCHES", 10)
    monkeypatch.setattr(paging, "_MOST_SHOWN", 2)
    with db.connect() as store:
        for id, count in (("a", 1), ("b", 1), ("c", 1), ("d", 1), ("busy", 25)):
            store.conversation(id).append([user(f"parcel {id}")] * count, CHAT)
        assert [len(page) for page in all_pages(store, "parcel", group=True)] == [1, 0, 4]
        pages = [store.search("parcel", group=True, limit=1)]
        while cursor := pages[-1].next_cursor:
            pages.append(store.search("parcel", group=True, limit=1, cursor=cursor))
        assert len(pages[-2].next_cursor) == len(pages[-3].next_cursor)


def grouped(store, query, limit, cursor=None):
    """Read all the pages."""
    page = store.search(query, group=True, limit=limit, cursor=cursor, wait_seconds=10)
    rest = grouped(store, query, limit, page.next_cursor) if page.next_cursor else []
    return [[(hit.conversation_id, hit.message_id) for hit in page.hits], *rest]


@pytest.mark.parametrize("busy", [150, pytest.param(10_050, marks=pytest.mark.slow)])
def test_a_busy_conversation_hides_no_other(db, busy):
    with db.connect() as store:
        for id, count in (("old", 1), ("busy", 1), ("between", 2), ("busy", busy)):
            for start in range(0, count, 1000):
                store.conversation(id).append([user("parcel")] * min(1000, count - start), CHAT)
        while store.search("parcel", wait_seconds=10).behind:
            pass
        newest = [("busy", f"msg_{busy + 1}"), ("between", "msg_2"), ("old", "msg_1")]
        assert grouped(store, "parcel", 20) == [newest]
        assert grouped(store, "parcel", 1) == [[hit] for hit in newest]


def test_a_conversation_takes_the_place_of_its_newest_hit_on_the_live_branch(store, clock):
    for id, count in (("old", 1), ("busy", 1), ("between", 1), ("busy", 150)):
        clock.advance(1)
        store.conversation(id).append([user("parcel")] * count, CHAT)
    store.conversation("busy").rewind(1)
    assert grouped(store, "parcel", 20) == [[("between", "msg_1"), ("busy", "msg_1"), ("old", "msg_1")]]


@pytest.mark.parametrize("bound", [{}, {"_MOST_MATCHES": 2}, {"_MOST_MISSES": 1, "_CHECKS_AT_ONCE": 3}], ids=str)
def test_grouped_pages_have_the_newest_hit_of_each_conversation_once(db, monkeypatch, bound):
    chance = random.Random(1)
    with db.connect() as store:
        for _ in range(50):
            chat = store.conversation(str(chance.randrange(12)))
            ids = chat.append([user("parcel")] * chance.randint(1, 2), CHAT).message_ids
            if chance.random() < 0.4:
                chat.rewind_before(ids[0])
        newest = {}
        for hit in found(store, "parcel", limit=100):
            newest.setdefault(hit[0], hit)
        for name, value in bound.items():
            monkeypatch.setattr(paging, name, value)
        for limit in (1, 2, 5, 20):
            assert [hit for page in grouped(store, "parcel", limit) for hit in page] == list(newest.values())


def test_a_hit_that_comes_between_grouped_pages_neither_hides_nor_repeats_a_conversation(store, clock):
    for id in "abc":
        clock.advance(1)
        store.conversation(id).append([user("parcel")], CHAT)
    cursor = store.search("parcel", group=True, limit=1, wait_seconds=10).next_cursor
    for id in "ac":
        clock.advance(1)
        store.conversation(id).append([user("parcel")], CHAT)
    assert grouped(store, "parcel", 5, cursor) == [[("b", "msg_1"), ("a", "msg_1")]]
    with pytest.raises(turnlog.InvalidRequest, match="cursor"):
        store.search("parcel", cursor=cursor)


@pytest.mark.slow
def test_a_message_with_more_beginnings_than_the_index_takes_is_still_found_by_each_word(db):
    words = [f"{chr(0x20000 + n)}abcdefg" for n in range(20_000)]  # no two share a beginning
    with db.connect() as store:
        (chat := store.conversation("c")).update(owner="ann")
        chat.append([user(" ".join(words))], CHAT)
        for query in (words[15_000][:6], words[-1]):
            assert found(store, query, prefix=True, owner="ann") == [("c", "msg_2")]


def test_only_the_live_branch_is_found_and_pages_miss_nothing(store):
    chat = store.conversation("c")
    ids = chat.append([user(f"parcel {n}") for n in range(30)], CHAT).message_ids
    chat.rewind_before(ids[5])
    pages = [store.search("parcel", limit=2)]
    while cursor := pages[-1].next_cursor:
        pages.append(store.search("parcel", limit=2, cursor=cursor))
    assert [hit.message_id for page in pages for hit in page.hits] == ids[4::-1]
    chat.switch(ids[5])
    assert found(store, "parcel 29") == [("c", ids[29])]


def test_words_of_every_frequency_are_found_in_order(db, monkeypatch):
    monkeypatch.setattr(search, "_SAMPLE", 8)
    monkeypatch.setattr(search, "_LONGEST_WALK", 20)
    with db.connect() as store:
        texts = [" ".join(f"each{step}" for step in (1, 3, 4, 11) if n % step == 0) for n in range(40)]
        ids = store.conversation("c").append([user(text) for text in texts], CHAT).message_ids
        for step in (1, 3, 4, 11):
            assert [id for _, id in found(store, f"each{step}", limit=5)] == ids[::step][::-1][:5]


@pytest.mark.slow
def test_a_message_with_more_words_than_the_index_takes_is_found_by_its_first(db):
    with db.connect() as store:
        (chat := store.conversation("c")).append([user(" ".join(f"w{n}" for n in range(60_000)))], CHAT)
        chat.update(owner="ann")
        assert (found(store, "w19999", owner="ann"), found(store, "w20000")) == ([("c", "msg_1")], [])


def test_words_that_share_a_term_are_told_apart_also_across_tenants(db, monkeypatch):
    monkeypatch.setattr(terms, "terms", lambda tenant, owner, given: ["00"])
    with db.connect(tenant="acme") as theirs, db.connect() as ours:
        for store, id, text in ((theirs, "x", "parcel"), (ours, "a", "parcel"), (ours, "b", "letter")):
            store.conversation(id).append([user(text)], CHAT)
        assert found(theirs, "parcel") == [("x", "msg_1")]
        assert found(ours, "parcel") == found(ours, "par", prefix=True) == [("a", "msg_1")]


def test_the_first_search_switches_the_index_on_and_the_reaper_keeps_it_up(db, monkeypatch):
    monkeypatch.setattr(indexer, "BATCH", 2)
    with db.connect() as store, closing(db.open_engine()) as engine:
        store.conversation("a").append([user(f"parcel {n}") for n in range(5)], CHAT)
        store.conversation("b").append([user("parcel")], CHAT)
        Reaper(engine).sweep()
        assert entries(db) == []
        page = store.search("parcel", wait_seconds=0)
        assert page.behind and len(page.hits) == 2
        Indexer(engine.database, "default").catch_up(10)
        store.conversation("c").append([user("parcel")], CHAT)
        Reaper(engine).sweep()
        assert len(entries(db)) == 7 and not store.search("parcel", wait_seconds=0).behind


def test_what_was_withheld_is_found_as_it_was_replaced(db):
    with db.connect() as store:
        store.conversation("c").append([user("rude"), answer("ruder")], CHAT)
        assert found(store, "rude") == [("c", "msg_1")]
        store.conversation("c").withhold({1: user("polite"), 2: None})
        assert (found(store, "rude"), found(store, "polite"), entries(db)) == ([], [("c", "msg_1")], [("c", 1)])


@pytest.mark.parametrize(
    ("replacement", "left"),
    [(None, []), (calls("a", "b"), ["salary", "pension"])],
)
def test_an_output_is_found_only_while_a_page_shows_its_call(store, chat, replacement, left):
    chat.append([user(), calls("a", "b"), output("a", "salary"), output("b", "pension")], CHAT)
    assert found(store, "salary")
    chat.withhold({2: replacement})
    assert [word for word in ("salary", "pension") if word in repr(chat.messages())] == left
    assert [word for word in ("salary", "pension") if found(store, word)] == left


def test_an_output_that_a_newer_one_has_replaced_is_not_found(store, chat):
    chat.append([user(), calls("a")], CHAT)
    chat.abort("a", "cancelled")
    chat.settle("a", ran=True, output="guessed")
    assert found(store, "guessed")
    chat.record_output("a", "done")
    shown = [word for word in ("guessed", "done") if word in repr(chat.messages())]
    assert len(shown) == 1 and [word for word in ("guessed", "done") if found(store, word)] == shown


def test_a_redaction_reaches_the_index_at_once_and_the_rest_is_found_again(db):
    with db.connect() as store:
        (chat := store.conversation("c")).append([user(f"My card is {CARD}")], CHAT)
        chat.annotate("msg_1", {"card": CARD})
        chat.fork("copy")
        assert len(found(store, CARD)) == 2
        chat.redact([CARD], replacement="[gone]")
        assert entries(db) == [] and found(store, CARD) == found(store, CARD[:6], prefix=True) == []
        assert [hit.snippet for hit in store.search("card").hits] == ["My card is [gone]"] * 2
        assert chat.messages().messages[0].metadata == {"card": "[gone]"}


def test_an_erasure_leaves_no_row_and_no_byte_and_the_reaper_drops_the_digests(db):
    with db.connect() as store, closing(db.open_engine()) as engine:
        for id, text in (("a", "kept"), ("b", CARD), ("c", "kept")):
            store.conversation(id).append([user(text)], CHAT)
            found(store, text)
        ((digests,),) = db.sql("SELECT terms FROM turnlog_search_entries WHERE conversation = 'b'")
        store.conversation("b").erase()
        assert entries(db) == [("a", 1), ("c", 1)]
        assert db.sql("SELECT 1 FROM turnlog_search_progress WHERE conversation = 'b'") == []
        if not db.is_postgres:

            def stored():
                return b"".join(path.read_bytes() for path in Path(db.url.removeprefix("sqlite:///")).parent.iterdir())

            digest = max(digests.split())[2:].encode()  # FTS5 stores a shared prefix once
            assert CARD[4:].encode() not in stored() and digest in stored()
            Indexer(engine.database, "default").catch_up(10)
            indexer.keep_up(engine.database, 10)
            engine.database.scrub()
            assert digest not in stored()
        assert len(found(store, "kept")) == 2


@pytest.mark.parametrize("meanwhile", ["append", "erase", "erase and reuse the id", "redact", "another indexer"])
def test_a_batch_that_was_overtaken_brings_nothing_back(db, meanwhile):
    with db.connect() as store, closing(db.open_engine()) as engine:
        found(store, "on")
        (chat := store.conversation("c")).append([user(CARD)], CHAT)
        index = SearchQueries(engine.database)
        place = index.place("default")
        batch = Indexer(engine.database, "default").read_batch(place.position, 1)
        if meanwhile == "another indexer":
            found(store, CARD)
        if meanwhile == "redact":
            chat.redact([CARD])
        if "erase" in meanwhile:
            chat.erase()
        if meanwhile in ("append", "erase and reuse the id"):
            chat.append([user("new")], CHAT)
        assert index.write("default", place, *batch) == (meanwhile == "append")
        assert entries(db) == ([("c", 1)] if meanwhile in ("append", "another indexer") else [])
        assert len(found(store, "new")) == (meanwhile in ("append", "erase and reuse the id"))


def test_the_indexer_passes_over_a_conversation_that_is_being_forgotten(postgres_db):
    with postgres_db.connect() as store, closing(postgres_db.open_engine()) as engine:
        for id in ("a", "b"):
            store.conversation(id).append([user(CARD)], CHAT)
        with engine.database.transaction() as tx:
            tx.query("lock_head", {"tenant": "default", "conversation": "a"})
            forget(tx, "default/a")
            assert store.search(CARD, wait_seconds=0).behind and entries(postgres_db) == [("b", 1)]
        assert len(found(store, CARD)) == 2


@pytest.mark.slow
def test_searches_at_once_index_each_message_once(db):
    with db.connect() as store:
        for id in range(20):
            store.conversation(str(id)).append([user("parcel")], CHAT)
        counts = []
        threads = [threading.Thread(target=lambda: counts.append(len(found(store, "parcel")))) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert counts == [20] * 4 and len(entries(db)) == 20
