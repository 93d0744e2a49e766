import os
import re
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.console.scenes import Scene
from tests.support.chat import CHAT, answer, calls, user
from tests.support.http import C, client, ok, post_messages, refused
from tests.support.paths import ROOT
from tests.support.receiver import SECRET, Receiver
from tests.support.servers import server_process, serving, wait_until
from turnlog.api.app import create_app
from turnlog.api.settings import Settings
from turnlog.services.endpoints import new_endpoint
from turnlog.services.repair.reaper import Reaper
from turnlog.services.webhooks.subscriptions import add_webhook


def scrape(http, **options):
    families = text_string_to_metric_families(http.get("/metrics", **options).text)
    samples = [sample for family in families for sample in family.samples]
    return {" ".join([s.name, *(s.labels[name] for name in sorted(s.labels))]): s.value for s in samples}


def test_the_metrics_tell_what_happened_and_what_is_stuck(serve, db, clock):
    with client(serve(db)) as http, db.connect(clock=clock) as other:
        ok(post_messages(http, user(), calls("a", "b", "c"), waiting=["c"]))
        other.conversation("c").start("b")  # the server's cached state is now out of date
        ok(http.post(C + "/calls/a/abort", json={"reason": "cancelled"}))
        assert ok(http.put(C + "/calls/a/output", json={"output": "late"}))["status"] == "late"
        assert http.get(C + "/transcript", params={"format": CHAT}).status_code == 409
        assert http.get("/").status_code == 200
        clock.advance(90)
        expected = {
            "turnlog_appends_total": 2,
            "turnlog_conflicts_total": 1,
            "turnlog_aborts_total cancelled named": 1,
            "turnlog_aborts_total hanging stale": 0,
            "turnlog_late_outputs_total": 1,
            "turnlog_requests_total read_transcript 409": 1,
            "turnlog_requests_total console 200": 1,
            "turnlog_request_seconds_count append": 1,
            "turnlog_open_calls issued": 0,
            "turnlog_open_calls running": 1,
            "turnlog_open_calls waiting": 1,
            "turnlog_oldest_open_call_seconds running": 90,
            "turnlog_last_sweep_timestamp_seconds": 0,
            "turnlog_database_up": 1,
        }
        found = scrape(http)
        assert {name: found[name] for name in expected} == expected


def test_calls_in_doubt_and_in_the_background_show(serve, db, clock):
    with client(serve(db)) as http:
        ok(post_messages(http, calls("a", "b", "c", "d"), detached=["d"]))
        for call in "abc":
            ok(http.post(f"{C}/calls/{call}/abort", json={"reason": "cancelled"}))
            clock.advance(10)
        ok(http.post(C + "/calls/a/settle", json={"ran": True}))
        found = scrape(http)
    assert (found["turnlog_unsettled_calls"], found["turnlog_oldest_unsettled_call_seconds"]) == (2, 20)
    assert (found["turnlog_background_calls"], found["turnlog_oldest_background_call_seconds"]) == (1, 30)
    assert (found["turnlog_settlements_total ran"], found["turnlog_settlements_total not_run"]) == (1, 0)


@pytest.fixture
def scene(db, clock):
    """A backend that embeds the store, so that the server sees none of its commits."""
    scene = Scene(db.open_engine(clock=clock), "acme")
    with closing(scene.store):
        yield scene


def test_what_needs_an_answer_is_aged_from_when_a_worker_could_take_it_up(serve, db, scene, clock):
    def needed(after):
        clock.advance(after)
        found = scrape(http)
        return found["turnlog_needed_answers"], round(found["turnlog_oldest_needed_answer_seconds"])

    with client(serve(db)) as http:
        assert needed(0) == (0, 0)
        scene.send("dies")
        scene.send("held")
        assert needed(7) == (2, 7)
        scene.store.conversation("held").cancel()
        scene.take_up("dies", lease_seconds=30)
        scene.hang("behind an approval", waiting=["c1"])
        scene.send("behind an approval")
        assert needed(29) == (0, 0)
        assert needed(6) == (1, 5)
        scene.store.conversation("dies").cancel()
        scene.hang("behind a call")
        scene.send("behind a call")
        assert needed(599) == (0, 0)
        assert needed(4) == (1, 3)


def test_a_give_up_shows_for_an_hour_even_if_the_next_message_is_answered_before_a_scrape(serve, db, scene, clock):
    def given_up(after):
        clock.advance(after)
        found = scrape(http)
        return found["turnlog_given_up_conversations"], found["turnlog_recent_give_ups"]

    with client(serve(db)) as http:
        assert given_up(0) == (0, 0)
        scene.give_up("c")
        scene.send("c")
        scene.store.conversation("c").append([answer()], CHAT)
        assert given_up(1) == (0, 1)
        scene.give_up("d")
        scene.store.conversation("d").fork("copy")
        assert given_up(3598) == (1, 2)
        assert given_up(3) == (1, 0)
        scene.store.conversation("d").cancel()
        assert given_up(0) == (0, 0)
    health = scene.store.health(since_seconds=7200)
    assert health.providers == health.tools == []


def test_deliveries_that_wait_show(serve, sqlite_db, clock):
    receiver = Receiver()
    receiver.down()
    with client(serve(sqlite_db)) as http, closing(sqlite_db.open_engine(clock=clock)) as engine:
        add_webhook(engine.database, "default", new_endpoint(receiver.url), ["MessageAppended"])
        ok(post_messages(http, user(), user()))
        Reaper(engine).sweep()
        clock.advance(30)
        found = scrape(http)
    assert (found["turnlog_waiting_deliveries"], found["turnlog_oldest_waiting_delivery_seconds"]) == (2, 30)


def test_a_disabled_webhook_shows(serve, sqlite_db, clock, receiver):
    receiver.answer = lambda _: (410, b"", {})
    with client(serve(sqlite_db)) as http, closing(sqlite_db.open_engine(clock=clock)) as engine:
        add_webhook(engine.database, "default", new_endpoint(receiver.url, SECRET), ["MessageAppended"])
        ok(post_messages(http, user()))
        assert scrape(http)["turnlog_disabled_webhooks"] == 0
        Reaper(engine).sweep()
        assert scrape(http)["turnlog_disabled_webhooks"] == 1


def test_a_sweep_by_another_process_shows(serve, db, clock):
    with client(serve(db)) as http, closing(db.open_engine(clock=clock)) as engine:
        for _ in range(2):
            ok(post_messages(http, calls("a")))
            clock.advance(601)
            Reaper(engine).sweep()
        found = scrape(http)
    assert (found["turnlog_last_sweep_timestamp_seconds"], found["turnlog_sweep_aborts_total"]) == (clock.now, 2)


def test_no_caller_can_add_a_label(http):
    def visit(name):
        ok(post_messages(http, calls("a", name=name), to=C + name))
        ok(http.post(C + name + "/inbox", json={"format": CHAT, "messages": [user()], "agent": name}))
        http.request(name.upper(), "/" + name)
        return scrape(http).keys()

    visit("get")
    assert visit("put") == visit("patch")


def test_the_metrics_can_be_kept_behind_a_token(sqlite_db):
    app = create_app(Settings(no_reaper=True, metrics_token="scrape"), sqlite_db.open_engine())
    with serving(app) as url, client(url) as http:
        for headers in [{}, {"authorization": b"Bearer scrap\xe9"}]:
            assert refused(http.get("/metrics", headers=headers)) == (401, "unauthorized")
        assert scrape(http, headers={"authorization": "Bearer scrape"})["turnlog_database_up"] == 1


@pytest.mark.slow
def test_any_worker_reports_the_sum_of_all(sqlite_db, tmp_path):
    log, shared = tmp_path / "log", tmp_path / "shared"
    shared.mkdir()
    environment = {**os.environ, "TMPDIR": str(shared)}
    with server_process(log, *sqlite_db.arguments, "--workers", 2, env=environment) as server:
        fresh, sent = {"connection": "close"}, []  # so that the requests go to either worker

        def both_have_appended():
            sent.append(ok(post_messages(http, user(), headers=fresh)))
            return sum(counted_in(file) for file in shared.glob("*/counter_*.db")) == 2

        with client(server.url) as http:
            wait_until(both_have_appended)
            for _ in range(6):
                found = scrape(http, headers=fresh)
                assert found["turnlog_appends_total"] == found["turnlog_request_seconds_count append"] == len(sent)
    assert (server.returncode, list(shared.iterdir())) == (0, [])
    assert "Traceback" not in log.read_text()


def counted_in(file):
    return b'"append"' in file.read_bytes()


def test_the_alert_rules_and_the_docs_name_the_metrics_that_exist(http):
    ok(post_messages(http, user()))
    served = {name.split()[0] for name in scrape(http)}
    assert set(re.findall(r"turnlog_\w+", (ROOT / "deploy/alerts.yml").read_text())) <= served
    documented = set(re.findall(r"turnlog_\w+", (ROOT / "docs/guides/monitoring.md").read_text()))
    assert documented == {re.sub("_(bucket|count|sum)$", "", name) for name in served}
