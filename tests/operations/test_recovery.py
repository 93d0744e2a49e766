"""Outages, restores and a pooler, on database servers of these tests' own."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.conftest import Db
from tests.support.chat import CHAT, calls, user
from tests.support.http import C, client, listening, make_key, ok, post_messages, refused
from tests.support.postgres import PostgresServer, find_binaries, free_port, unprivileged
from tests.support.servers import serving, wait_until
from turnlog.api.app import create_app
from turnlog.api.settings import Settings
from turnlog.storage.postgres import pool

PGBOUNCER = shutil.which("pgbouncer", path=os.environ.get("PATH", "") + os.pathsep + "/usr/sbin")


@pytest.fixture(scope="module")
def own_server():
    if not find_binaries():
        pytest.skip("These tests need PostgreSQL's server binaries.")
    with PostgresServer() as server:
        yield server


def served(db, **settings):
    return serving(create_app(Settings(**settings), db.open_engine(stale_after=0)))


def position_lost(http, last_id):
    with http.stream("GET", "/v1/feed", headers={"last-event-id": last_id}) as response:
        return response.status_code == 410 and b"position_lost" in response.read()


def test_an_outage_is_a_503_and_the_server_and_its_reaper_outlast_it(own_server, monkeypatch, caplog):
    monkeypatch.setattr(pool, "WAIT_SECONDS", 1)
    db = Db(own_server.url, "outage")
    with served(db, reap_every=0.05) as url, client(url) as http:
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


def test_after_a_dump_and_restore_the_feed_says_so_and_then_misses_nothing_new(own_server):
    old = Db(own_server.url, "moved")
    with served(old, no_reaper=True) as url, client(url) as http:
        for _ in range(60):
            ok(post_messages(http, user("before")))
        with listening(http, "/v1/feed?start=beginning") as before:
            before.take(59)
        own_server.run("vacuumdb", "--full", "--freeze", "-d", own_server.url)  # rewrites the rows, and is no restore
        with listening(http, "/v1/feed", before.last_id) as resumed:
            assert resumed.take(1)[0]["version"] == 60
    ((highest,),) = old.sql("SELECT max(xid::text::bigint) FROM turnlog_events")
    own_server.run("pg_dump", "-Fc", "-n", "moved", "-f", "dump", own_server.url)

    with PostgresServer() as new_server:
        new_server.run("pg_restore", "-d", new_server.url, own_server.folder / "dump")
        new = Db(new_server.url, "moved")
        with served(new, no_reaper=True) as url, client(url) as http:
            assert position_lost(http, before.last_id)
            with listening(http, "/v1/feed?start=beginning") as after, listening(http, C + "/feed") as whole:
                version = ok(post_messages(http, user("after")))["version"]
                # On through the old server's transaction ids, whose events must not turn up among the new.
                while new.sql("SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint")[0][0] <= highest + 1:
                    version = ok(post_messages(http, user("after")))["version"]
                given = [event["version"] for event in after.take(1)]
                while given[-1] != version:
                    given.append(after.take(1)[0]["version"])
                assert given[60 - version :] == list(range(61, version + 1))
                assert len(given) <= version - 60 + 1  # the restore's own id may be that of one old commit
                assert len(whole.take(version)) == version
            assert position_lost(http, before.last_id)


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
    owner, port = Db(own_server.url, "pooled"), free_port()
    key = make_key(owner)
    owner.sql(
        "CREATE ROLE service LOGIN; GRANT USAGE ON SCHEMA pooled TO service; "
        "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA pooled TO service"
    )
    (own_server.folder / "pgbouncer.ini").write_text(
        f"[databases]\npostgres = host=127.0.0.1 port={own_server.port} user=service\n[pgbouncer]\n"
        f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\nlogfile = pgbouncer.log\n"
    )
    log = own_server.folder / "pgbouncer.log"
    with subprocess.Popen([PGBOUNCER, "-q", "pgbouncer.ini"], cwd=own_server.folder, **unprivileged()) as pooler:
        try:
            wait_until(lambda: log.exists() and "process up" in log.read_text())
            db = Db(f"postgresql://service@127.0.0.1:{port}/postgres", "pooled")
            with served(db, reap_every=0.02) as url, client(url, key) as http, listening(http, "/v1/feed") as feed:
                for number in range(10):
                    ok(post_messages(http, user(), headers={"idempotency-key": str(number)}))
                ok(post_messages(http, calls("a")))
                assert feed.take(13)[-1]["type"] == "ToolCallAborted"
                assert len(ok(http.get(C + "/transcript", params={"format": CHAT}))["messages"]) == 12
                ok(http.delete(C))
        finally:
            pooler.terminate()
