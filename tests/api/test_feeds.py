import tracemalloc
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg

from tests.support.chat import CHAT, user
from tests.support.http import C, client, listening, make_key, ok, post_messages, refused
from tests.support.servers import serving, wait_until
from turnlog.api.app import create_app
from turnlog.api.settings import Settings
from turnlog.services.context import Caller, Context
from turnlog.services.operations import feeds


def texts(events):
    return [event["data"]["message"]["content"] for event in events]


def test_a_conversations_feed_gives_the_past_then_the_new_and_resumes(serve, db):
    with client(serve(db)) as http:
        ok(post_messages(http, user("one"), user("two\n\ndata: still two")))
        with listening(http, C + "/feed") as feed:
            past = feed.take(2)
            ok(post_messages(http, user("three")))
            assert texts(feed.take(1)) == ["three"]
        assert past == [event | {"conversation_id": "c"} for event in ok(http.get(C + "/events"))["events"][:2]]
        ok(post_messages(http, user("four")))
        with listening(http, C + "/feed", feed.last_id) as resumed, listening(http, C + "/feed?after=2") as later:
            assert texts(resumed.take(1)) == ["four"]
            assert texts(later.take(2)) == ["three", "four"]


def test_a_tenants_feed_holds_its_own_events_alone_and_resumes_before_the_first(serve, db):
    ours, theirs, url = make_key(db, "acme"), make_key(db, "zeta"), serve(db)
    with client(url, ours) as acme, client(url, theirs) as zeta:
        ok(post_messages(acme, user("old")))
        with listening(acme, "/v1/feed?start=beginning") as whole:
            assert texts(whole.take(1)) == ["old"]
        with listening(acme, "/v1/feed") as feed:
            pass
        ok(post_messages(zeta, user("theirs")))
        ok(post_messages(acme, user("new"), to=C + "2"))
        with listening(acme, "/v1/feed", feed.last_id) as resumed:
            assert texts(resumed.take(1)) == ["new"]


def test_a_reader_who_keeps_reconnecting_misses_nothing_under_concurrent_writers(serve, db):
    writers, each = 6, 40

    def write(number):
        with db.connect() as store:
            for index in range(each):
                store.conversation(f"c{(number + index) % 4}").append([user(), user()], CHAT)

    versions, last_id = defaultdict(list), None
    with client(serve(db)) as http, ThreadPoolExecutor(writers) as pool:
        written = pool.map(write, range(writers))
        for _ in range(writers * each * 2 // 15):
            with listening(http, "/v1/feed?start=beginning", last_id) as feed:
                for event in feed.take(15):  # an odd number, so as to stop inside a commit
                    versions[event["conversation_id"]].append(event["version"])
            last_id = feed.last_id
        list(written)
    assert versions == {f"c{number}": list(range(1, 121)) for number in range(4)}


def test_an_event_that_began_first_and_commits_last_is_not_skipped_and_holds_nothing_up(postgres_db):
    with postgres_db.connect() as store, closing(postgres_db.open_engine()) as engine:
        feed = tenant_feed(engine)
        store.conversation("first").append([user()], CHAT)
        wait_until(feed.next_page)
        with psycopg.connect(postgres_db.url, options=f"-c search_path={postgres_db.schema}") as slow:
            columns = "version, commit_id, at, topic, state, message"
            slow.execute(
                f"INSERT INTO turnlog_events (tenant, conversation, {columns}) "
                f"SELECT tenant, 'slow', {columns} FROM turnlog_events"
            )
            slow.execute(
                "INSERT INTO turnlog_outbox (tenant, conversation, first_version, last_version, commit_id) "
                "SELECT tenant, conversation, 1, 1, commit_id FROM turnlog_events WHERE conversation = 'slow'"
            )
            store.conversation("quick").append([user()], CHAT)
            assert [(event.position, event.conversation_id) for _, event in feed.next_page()] == [(2, "quick")]
        assert [(event.position, event.conversation_id) for _, event in feed.next_page()] == [(3, "slow")]


def test_a_turns_stream_resumes_and_ends_with_the_turn(serve, db):
    with client(serve(db)) as http:
        turn = f"{C}/turns/" + ok(http.post(C + "/turns", json={}))["turn_id"]
        ok(http.post(turn + "/stream", json={"chunks": ["one\n\ndata: still one"]}))
        with listening(http, C + "/stream") as stream:
            assert stream.take(1) == ["one\n\ndata: still one"]
        with listening(http, C + "/stream", stream.last_id) as resumed:
            ok(http.post(turn + "/stream", json={"chunks": [None, {"any": "JSON"}]}))
            ok(http.post(turn + "/end", json={}))
            assert list(resumed) == [None, {"any": "JSON"}, {}]
        assert http.get(C + "/stream").text.endswith("event: end\ndata: {}\n\n")


def test_erasing_ends_a_conversations_feed_and_its_id_never_resumes_into_the_next(serve, db):
    with client(serve(db)) as http:
        ok(post_messages(http, user("old")))
        with listening(http, C + "/feed") as feed:
            feed.take(1)
            ok(http.delete(C))
            assert [problem["code"] for problem in feed] == ["position_lost"]
        assert refused(http.get(C + "/feed")) == (404, "unknown_conversation")
        ok(post_messages(http, user("new"), user("newer")))
        assert refused(http.get(C + "/feed", headers={"last-event-id": feed.last_id})) == (410, "position_lost")


def test_a_tenants_feed_goes_on_past_the_erasure_of_its_last_event(serve, db):
    with client(serve(db)) as http:
        ok(post_messages(http, user("old")))
        with listening(http, "/v1/feed?start=beginning") as feed:
            feed.take(1)
        ok(http.delete(C))
        ok(post_messages(http, user("new")))
        with listening(http, "/v1/feed", feed.last_id) as resumed:
            erased, new = resumed.take(2)
            assert (erased["type"], erased["conversation_id"], texts([new])) == ("ConversationErased", "c", ["new"])
            assert erased["position"] < new["position"] and "old" not in str(erased["data"])


def test_an_id_that_the_feed_did_not_give_is_refused(http):
    ok(post_messages(http, user()))
    for path in [C + "/feed", "/v1/feed"]:
        assert refused(http.get(path, headers={"last-event-id": "7"})) == (410, "position_lost")
    assert refused(http.get(C + "/feed?after=9")) == (410, "position_lost")


def test_a_reader_who_does_not_read_holds_little_memory(http, sqlite_db):
    megabytes = 60
    with sqlite_db.connect() as store:
        for _ in range(megabytes // 10):
            store.conversation("c").append([user("x" * 250_000)] * 40, CHAT)
    tracemalloc.start()
    try:
        with listening(http, "/v1/feed?start=beginning") as feed:
            for _ in range(100):  # gives the server time to run ahead, if it would
                ok(http.get("/readyz"))
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert feed.take(megabytes * 4)[-1]["version"] == megabytes * 4
    finally:
        tracemalloc.stop()
    assert peak < 15_000_000


def test_a_process_serves_only_so_many_feeds(sqlite_db):
    app = create_app(Settings(no_reaper=True, max_feeds=1), sqlite_db.open_engine())
    with serving(app) as url, client(url) as http:

        def opens():
            with http.stream("GET", "/v1/feed") as response:
                return response.status_code == 200

        with listening(http, "/v1/feed"):
            assert refused(http.get("/v1/feed")) == (503, "unavailable")
        wait_until(opens)


def tenant_feed(engine):
    return feeds.TenantFeed(engine, Context(Caller("default", "test", "reader"), ""), feeds.FollowTenant(), "")
