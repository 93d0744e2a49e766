import gc
import secrets
import weakref
from contextlib import closing

import pytest

from tests.support.chat import CHAT, calls, output, user
from tests.support.commands import turnlog
from tests.support.http import C, client, ok, post_messages, refused
from tests.support.servers import server_process, serving, wait_until
from turnlog.api.app import create_app
from turnlog.api.settings import Settings
from turnlog.services import store_monitor
from turnlog.services.removal import retention
from turnlog.services.repair.reaper import Reaper

DAY = 86_400


def conversations(db):
    return [f"{t}/{c}" for t, c in db.sql("SELECT tenant, conversation FROM turnlog_conversations ORDER BY 1, 2")]


def on_disk(tmp_path, text):
    return any(text.encode() in file.read_bytes() for file in tmp_path.glob("turnlog.db*"))


def test_an_erasure_leaves_only_a_receipt_in_any_table(serve, db, clock):
    with client(serve(db)) as http:
        ok(post_messages(http, user("private"), calls("a", name="private"), headers={"idempotency-key": "k"}))
        repair = {"conversation_id": "c", "older_than_seconds": 0}
        clock.advance(1)
        assert ok(http.post("/v1/admin/repair", json=repair, headers={"idempotency-key": "r"}))["aborted_total"] == 1
        assert db.sql("SELECT name FROM turnlog_activity") == [("private",)]
        receipt = ok(http.delete(C))
        assert refused(http.delete(C)) == (404, "unknown_conversation")
    assert (receipt["events"], "private" in str(receipt)) == (4, False)
    if db.is_postgres:
        where = f"table_schema = '{db.schema}' AND column_name = 'conversation'"
        tables = db.sql(f"SELECT table_name FROM information_schema.columns WHERE {where}")
    else:
        tables = db.sql("SELECT s.name FROM sqlite_schema s, pragma_table_info(s.name) c WHERE c.name = 'conversation'")
    # The log tells of the erasure. On PostgreSQL the outbox holds the ids of commits until the log is next read.
    holding = {table for (table,) in tables if db.sql(f"SELECT 1 FROM {table}")} - {"turnlog_outbox"}
    assert holding == {"turnlog_erasures", "turnlog_events"}
    assert db.sql("SELECT topic, message FROM turnlog_events") == [("ConversationErased.1", None)]


def test_on_sqlite_the_text_leaves_the_file_and_its_wal(serve, sqlite_db, tmp_path):
    secret = secrets.token_hex(8)
    with client(serve(sqlite_db)) as http:
        for number in range(30):  # interleaved, so that pages are shared and split
            messages = user(secret * number**2), calls("a", name=secret, arguments=secret), output("a", secret)
            ok(
                post_messages(
                    http, *messages, calls(f"b{number}", arguments=secret), headers={"idempotency-key": f"{number}"}
                )
            )
            ok(post_messages(http, user("kept"), to=f"{C}{number}"))
        assert on_disk(tmp_path, secret)
        ok(http.delete(C))
        assert (on_disk(tmp_path, secret), on_disk(tmp_path, "kept")) == (False, True)


def test_an_erased_id_starts_empty_while_another_process_caches_the_old_conversation(db, tmp_path):
    with server_process(tmp_path / "log", *db.arguments) as server, client(server.url) as http, db.connect() as store:
        here = store.conversation("c")

        def cache_and_erase():
            ok(post_messages(http, user("old")))
            ok(http.get(C + "/transcript", params={"format": CHAT}))
            here.erase()

        cache_and_erase()
        assert ok(post_messages(http, user("new")))["version"] == 1
        assert ok(http.get(C + "/transcript", params={"format": CHAT}))["messages"] == [user("new")]
        here.erase()
        cache_and_erase()
        here.append([user("same length")], CHAT)
        assert ok(http.get(C + "/transcript", params={"format": CHAT}))["messages"] == [user("same length")]


def test_an_idle_server_drops_its_copy_of_what_another_erased(db, monkeypatch):
    monkeypatch.setattr(store_monitor, "EVERY_SECONDS", 0.01)
    engine = db.open_engine()
    with serving(create_app(Settings(no_reaper=True), engine)) as url, client(url) as http, db.connect() as store:
        for to in (C, C + "2"):
            ok(post_messages(http, user(), to=to))
            ok(http.get(to + "/transcript", params={"format": CHAT}))
        caches = engine.writer.heads, engine.transcripts._views
        assert all(cache.get("default/c") for cache in caches)
        store.conversation("c").erase()
        wait_until(lambda: not any(cache.get("default/c") for cache in caches))
        assert all(cache.get("default/c2") for cache in caches)


def test_an_idle_embedded_store_drops_its_copy_of_what_another_erased(db, monkeypatch):
    monkeypatch.setattr(store_monitor, "EVERY_SECONDS", 0.01)
    with db.connect() as idle, db.connect() as other:
        for id in ("c", "c2"):
            idle.conversation(id).append([user()], CHAT)
            idle.conversation(id).transcript(CHAT)
        caches = idle._backend.engine.writer.heads, idle._backend.engine.transcripts._views
        assert all(cache.get("default/c") for cache in caches)
        other.conversation("c").erase()
        wait_until(lambda: not any(cache.get("default/c") for cache in caches))
        assert all(cache.get("default/c2") for cache in caches)


def test_the_watch_does_not_keep_a_dropped_store_alive(sqlite_db):
    engine = sqlite_db.open_engine()
    watcher, held = store_monitor.StoreMonitor(engine), weakref.ref(engine)
    engine.close()
    del engine
    gc.collect()
    watcher.stop()
    assert held() is None


@pytest.fixture
def aged(db, clock):
    """An engine, on conversations that were last used 31 days ago but for one."""
    with db.connect(clock=clock, tenant="acme") as acme, db.connect(clock=clock, tenant="zeta") as zeta:
        for store, id in [(acme, "a"), (acme, "b"), (acme, "revisited"), (zeta, "a")]:
            store.conversation(id).append([user()], CHAT)
        clock.advance(31 * DAY)
        acme.conversation("revisited").append([user()], CHAT)
    with closing(db.open_engine(clock=clock)) as engine:
        yield engine


def test_a_purge_erases_what_is_idle_in_one_tenant_or_all(db, aged, monkeypatch):
    monkeypatch.setattr("turnlog.storage.queries.erasure.BATCH", 1)
    assert retention.purge(aged, 31 * DAY) == 0
    assert retention.purge(aged, 30 * DAY, dry_run=True) == 3
    assert retention.purge(aged, 30 * DAY, tenant="acme") == 2
    assert conversations(db) == ["acme/revisited", "zeta/a"]
    assert retention.purge(aged, 30 * DAY) == 1
    assert db.sql("SELECT actor FROM turnlog_erasures") == [("purge",)] * 3


def test_a_purge_spares_a_conversation_that_comes_back_to_life_meanwhile(db, aged, clock):
    with db.connect(clock=clock, tenant="acme") as store:
        revisit = lambda tenant, id: store.conversation("b").append([user()], CHAT)  # noqa: E731
        assert retention.purge(aged, 30 * DAY, on_erase=revisit) == 2
    assert conversations(db) == ["acme/b", "acme/revisited"]


def test_a_purge_spares_a_conversation_under_a_live_lease(db, clock):
    with db.connect(clock=clock) as store, closing(db.open_engine(clock=clock)) as engine:
        with store.conversation("c").turn(lease_seconds=600):
            clock.advance(100)
            assert retention.purge(engine, 10) == 0
        clock.advance(100)
        assert retention.purge(engine, 10) == 1


def test_the_reaper_purges_on_a_schedule(db, aged, clock):
    reaper = Reaper(aged)
    reaper.start(3600, purge_older_than=30 * DAY, purge_every=0.02)
    try:
        wait_until(lambda: conversations(db) == ["acme/revisited"])
        clock.advance(31 * DAY)
        wait_until(lambda: not conversations(db))
    finally:
        reaper.stop()


def test_the_purge_command_and_its_dry_run(sqlite_db, tmp_path):
    with sqlite_db.connect(clock=lambda: 1e9) as long_ago, sqlite_db.connect() as store:
        long_ago.conversation("old").append([user("private words")], CHAT)
        store.conversation("new").append([user()], CHAT)
        for number in ("90", "0"):
            unitless = turnlog("purge", "--older-than", number, *sqlite_db.arguments)
            assert (unitless.status, "needs a unit" in unitless.errors) == (2, True)
        dry = turnlog("purge", "--older-than", "90d", "--dry-run", *sqlite_db.arguments)
        assert dry.text == "default/old\nWould erase 1 conversation(s).\n"
        assert on_disk(tmp_path, "private words")
        real = turnlog("purge", "--older-than", "90d", *sqlite_db.arguments)
        assert real.text == "default/old\nErased 1 conversation(s).\n"
        assert (conversations(sqlite_db), on_disk(tmp_path, "private words")) == (["default/new"], False)
