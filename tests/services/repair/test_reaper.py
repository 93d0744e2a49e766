import json
import signal
import subprocess
from contextlib import closing

import pytest

from tests.support.chat import CHAT, assert_sendable, calls, output, user
from tests.support.http import C, client, ok, post_messages
from tests.support.servers import TURNLOG, run_turnlog, server_process, wait_until
from turnlog import Unavailable
from turnlog.services.repair.reaper import Reaper
from turnlog.storage.queries import sweeps
from turnlog.storage.queries.sweeps import SweepQueries


@pytest.fixture
def engine(db, clock):
    with closing(db.open_engine(clock=clock)) as opened:
        yield opened


def hang(db, *ids, **options):
    with db.connect(**options) as store:
        for id in ids:
            store.conversation(id).append([user("private words"), calls("a", arguments='"private words"')], CHAT)


def states(db):
    return [state for (state,) in db.sql("SELECT state FROM turnlog_calls ORDER BY tenant, conversation")]


def queries_of(engine, monkeypatch):
    seen, query = [], engine.database.query

    def spy(name, params):
        rows = query(name, params)
        seen.append((name, len(rows)))
        return rows

    monkeypatch.setattr(engine.database, "query", spy)
    return seen


def test_a_sweep_reaches_every_tenant_in_bounded_batches(db, engine, clock, monkeypatch):
    for tenant in ("acme", "zeta"):
        hang(db, *"abcde", tenant=tenant, clock=clock)
    clock.advance(601)
    monkeypatch.setattr(sweeps, "BATCH", 4)
    seen = queries_of(engine, monkeypatch)
    assert Reaper(engine).sweep().aborted_total == 10
    assert [rows for name, rows in seen if name == "sweep_candidates"] == [4, 4, 2]
    assert states(db) == ["aborted"] * 10


def test_an_idle_sweep_loads_no_conversation(db, engine, clock, monkeypatch):
    hang(db, *"abc", clock=clock)
    seen = queries_of(engine, monkeypatch)
    Reaper(engine).sweep()
    assert ("sweep_candidates", 0) in seen and "select_head" not in dict(seen)
    assert SweepQueries(engine.database).last() == (clock.now * 1e6, 0, 0)


def test_a_sweep_goes_on_past_a_damaged_conversation(db, engine, clock, caplog):
    hang(db, *"abc", clock=clock)
    db.sql("UPDATE turnlog_conversations SET snapshot = substr(snapshot, 1, 5) WHERE conversation = 'b'")
    clock.advance(601)
    Reaper(engine).sweep()
    assert states(db) == ["aborted", "issued", "aborted"]
    assert SweepQueries(engine.database).last().failed == 1
    assert "Could not repair conversation 'b'" in caplog.text


def test_a_reaper_logs_nothing_when_idle_and_an_outage_once(sqlite_db, monkeypatch, caplog):
    caplog.set_level("INFO")
    rounds = []

    def deliver(self):
        rounds.append(None)
        if len(rounds) > 2:
            raise Unavailable("The database is away.")

    monkeypatch.setattr(Reaper, "deliver", deliver)
    with sqlite_db.connect() as store, store.reaper(every_seconds=0.001):
        wait_until(lambda: len(rounds) > 5)
    assert caplog.messages == ["The delivery stopped, and the next will try again: The database is away."]


def test_a_sweep_that_begins_as_its_reaper_stops_is_still_a_scheduled_one(sqlite_store, monkeypatch):
    reaper, rounds = Reaper(sqlite_store._backend.engine), []
    reaper.start(3600)
    reaper.stop()
    monkeypatch.setattr(Reaper, "deliver", lambda self: rounds.append(self))

    reaper.sweep()
    Reaper(sqlite_store._backend.engine).sweep()

    assert len(rounds) == 1 and rounds[0] is not reaper


@pytest.mark.slow
def test_reap_once_and_its_dry_run(postgres_db):
    db = postgres_db
    hang(db, "a", "b")
    dry = run_turnlog("reap", "--once", "--dry-run", "--stale-after", "0", *db.arguments)
    assert (dry.returncode, states(db)) == (0, ["issued"] * 2)
    assert dry.stdout.startswith("Would abort 2 call(s) in the PostgreSQL database")
    assert db.sql("SELECT * FROM turnlog_sweeps") == []
    real = run_turnlog("reap", "--once", "--stale-after", "0", *db.arguments)
    assert (real.returncode, states(db)) == (0, ["aborted"] * 2)
    assert real.stdout.startswith("Aborted 2 call(s) in the PostgreSQL database")
    assert "in conversation 'a'" in real.stderr
    assert "private" not in dry.stderr + real.stderr


def test_reap_keeps_sweeping_logs_json_and_stops_on_a_signal(sqlite_db, tmp_path):
    log = tmp_path / "log"
    options = ["--stale-after", "0", "--reap-every", "50ms", "--log-format", "json", *sqlite_db.arguments]
    with log.open("w") as errors, subprocess.Popen([*TURNLOG, "reap", *options], stderr=errors) as process:
        try:
            for id in ['a "quoted" id', "b"]:
                hang(sqlite_db, id)
                wait_until(lambda: "issued" not in states(sqlite_db))
        finally:
            process.send_signal(signal.SIGINT)
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert process.returncode == 0
    assert [(line["conversation_id"], line["reason"]) for line in lines if "call" in line] == [
        ('a "quoted" id', "hanging"),
        ("b", "hanging"),
    ]


@pytest.mark.slow
def test_the_reaper_inside_serve_makes_a_dead_backends_conversation_sendable_and_purges(sqlite_db, tmp_path):
    with sqlite_db.connect(clock=lambda: 1e9) as long_ago:
        long_ago.conversation("old").append([user()], CHAT)
    options = [*sqlite_db.arguments, "--reap-every", "50ms", "--stale-after", "100ms", "--purge-older-than", "90d"]
    with server_process(tmp_path / "log", *options) as server, client(server.url) as http:
        ok(post_messages(http, user(), calls("done", "lost"), output("done", "paid")))
        wait_until(lambda: http.get(C + "/transcript", params={"format": CHAT}).status_code == 200)
        messages = ok(http.get(C + "/transcript", params={"format": CHAT}))["messages"]
        abort = ok(http.get(C + "/events"))["events"][-1]["data"]
        wait_until(lambda: sqlite_db.sql("SELECT conversation FROM turnlog_conversations") == [("c",)])
    assert_sendable(messages)
    assert messages[2] == output("done", "paid")
    assert (abort["actor"], abort["scope"], abort["outcome"]) == ("reaper", "stale", "unknown")
