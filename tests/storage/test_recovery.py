"""Outages, restores and a pooler, on database servers of these tests' own."""

import sqlite3
from contextlib import closing

import pytest

from tests.conftest import Db
from tests.support.chat import CHAT, calls, user
from tests.support.http import C, client, listening, make_key, ok, post_messages, refused
from tests.support.postgres import PGBOUNCER, PostgresServer, find_binaries
from tests.support.servers import serving, wait_until
from turnlog.api.app import create_app
from turnlog.api.settings import Settings


@pytest.fixture(scope="module")
def own_server():
    if not find_binaries():
        pytest.skip("These tests need PostgreSQL's server binaries.")
    with PostgresServer() as server:
        yield server


def served(db, db_timeout=10, **settings):
    return serving(create_app(Settings(**settings), db.open_engine(stale_after=0, db_timeout=db_timeout)))


def position_lost(http, last_id):
    with http.stream("GET", "/v1/feed", headers={"last-event-id": last_id}) as response:
        return response.status_code == 410 and b"position_lost" in response.read()


def test_an_outage_is_a_503_and_the_server_and_its_reaper_outlast_it(own_server, caplog):
    db = Db(own_server.url, "outage")
    with served(db, db_timeout=2, reap_every=0.05) as url, client(url) as http:
        ok(post_messages(http, user()))
        with listening(http, C + "/feed?after=1") as feed:
            own_server.stop()
            try:
                assert [problem["code"] for problem in feed] == ["unavailable"]
                for response in [post_messages(http, user()), http.get("/readyz")]:
                    assert refused(response) == (503, "unavailable")
                    assert response.headers["retry-after"] == "1"
                ok(http.get("/healthz"))
                assert "turnlog_database_up 0.0" in http.get("/metrics").text
                wait_until(lambda: "The sweep stopped" in caplog.text)
            finally:
                own_server.start()
        wait_until(lambda: post_messages(http, calls("a"), headers={"idempotency-key": "k"}).status_code == 200)
        wait_until(lambda: http.get(C + "/calls/a").json().get("state") == "aborted")


def test_after_a_dump_and_restore_the_tenants_feed_goes_on_where_it_was(own_server):
    with served(Db(own_server.url, "moved"), no_reaper=True) as url, client(url) as http:
        ok(post_messages(http, user("read"), user("numbered")))
        with listening(http, "/v1/feed?start=beginning") as before:
            before.take(1)
        ok(post_messages(http, user("perhaps still in the outbox")))
    own_server.run("pg_dump", "-Fc", "-n", "moved", "-f", "dump", own_server.url)

    with PostgresServer() as new_server:
        new_server.run("pg_restore", "-d", new_server.url, own_server.folder / "dump")
        with served(Db(new_server.url, "moved"), no_reaper=True) as url, client(url) as http:
            ok(post_messages(http, user("after")))
            with listening(http, "/v1/feed", before.last_id) as after:
                assert [(event["position"], event["version"]) for event in after.take(3)] == [(2, 2), (3, 3), (4, 4)]


def test_a_feed_notices_that_an_older_sqlite_backup_has_replaced_the_file(sqlite_db, tmp_path):
    with served(sqlite_db, no_reaper=True) as url, client(url) as http:
        ok(post_messages(http, user("kept")))
        with closing(sqlite3.connect(tmp_path / "turnlog.db")) as live:
            live.execute("VACUUM INTO ?", [str(tmp_path / "backup.db")])
        ok(post_messages(http, user("lost")))
        with listening(http, "/v1/feed?start=beginning") as feed:
            feed.take(1)
            kept = feed.last_id
            feed.take(1)
    with served(Db(f"sqlite:///{tmp_path}/backup.db"), no_reaper=True) as url, client(url) as http:
        ok(post_messages(http, user("other"), user("more")))
        assert position_lost(http, feed.last_id)
        with listening(http, "/v1/feed", kept) as resumed:
            assert [event["version"] for event in resumed.take(2)] == [2, 3]


def test_the_service_runs_behind_pgbouncer_in_transaction_mode_as_a_role_without_ddl_rights(own_server):
    if not PGBOUNCER:
        pytest.skip("This test needs pgbouncer.")
    owner = Db(own_server.url, "pooled")
    key = make_key(owner)
    owner.sql(
        "CREATE ROLE service LOGIN; GRANT USAGE ON SCHEMA pooled TO service; "
        "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA pooled TO service"
    )
    with (
        own_server.pgbouncer("service") as pooled,
        served(Db(pooled, "pooled"), reap_every=0.02) as url,
        client(url, key) as http,
        listening(http, "/v1/feed") as feed,
    ):
        ok(http.get("/readyz"))
        for number in range(10):
            ok(post_messages(http, user(), headers={"idempotency-key": str(number)}))
        ok(post_messages(http, calls("a")))
        assert feed.take(13)[-1]["type"] == "ToolCallAborted"
        assert len(ok(http.get(C + "/transcript", params={"format": CHAT}))["messages"]) == 12
        ok(http.delete(C))
