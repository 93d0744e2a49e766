import re
from datetime import UTC, datetime

from tests.console.scenes import Scene, on_one_database
from tests.support.chat import CHAT, user
from turnlog.api.console.queries.overview import open_calls
from turnlog.domain import events as ev
from turnlog.services.context import Context
from turnlog.services.operations.base import Address
from turnlog.services.reaper import Reaper
from turnlog.storage.statements import statements


def test_overdue_is_exactly_what_stale_repair_would_abort(scene, clock):
    began = clock.now
    scene.hang("plain")
    scene.hang("patient", waiting=["c1"])
    scene.hang("expiring", waiting=["c1"], expires_at=datetime.fromtimestamp(began + 100, UTC))
    scene.hang("background", detached=["c1"])
    scene.hang("leased", turn_id=scene.begin("leased", lease_seconds=900))
    key = scene.hang("sleeping", turn_id=scene.begin("sleeping", lease_seconds=30)).call("c1").key
    scene.engine.decide(
        Context(scene.backend.caller, "sleeping"),
        lambda d: d.emit(ev.RetryScheduled, key=key, attempt=1, due_at=d.now + 200_000_000),
    )

    sizes = []
    for seconds in (0, 30, 100, 101, 199, 200, 600, 601, 899, 900):
        clock.now = began + seconds
        found = open_calls(scene.backend, Address(), limit=50)
        overdue = {call.conversation_id for call in found.calls if call.standing == "overdue"}
        assert overdue == {call.conversation_id for call in scene.store.repair(dry_run=True).aborted}
        assert sum(found.counts.values()) == 5
        sizes.append(found.counts["overdue"])
    assert sizes == [0, 0, 0, 1, 1, 2, 2, 3, 3, 4]


def test_the_overview_counts_and_lists_the_overdue_first(scene, visitor, clock):
    assert "No conversations yet" in visitor.open().text
    scene.hang("approval", waiting=["c1"])
    clock.advance(60)
    scene.hang("stuck", "c1", "c2")
    clock.advance(700)
    scene.hang("busy")

    text = visitor.open().text

    assert "Overdue calls 2 Oldest 11m 40s Open calls 4 1 in progress Waiting calls 1 Oldest 12m 40s" in text
    assert re.findall(r"charge (\w+)", text) == ["stuck", "stuck", "busy", "approval"]


def test_the_overview_shows_the_last_sweep_of_any_process(scene, visitor, clock):
    assert "Last sweep Never" in visitor.open().text
    Reaper(scene.engine).sweep()
    clock.advance(12)
    assert "Last sweep 12s ago Stale after 10m" in visitor.open().text
    clock.advance(3600)
    assert "Is the reaper running?" in visitor.open().text


def test_aborts_are_charted_by_time_and_ranked_by_tool(scene, visitor, clock):
    scene.hang("old", name="ancient").abort("c1", "hanging")
    clock.advance(2 * 86_400)
    for id, name in [("a", "search"), ("b", "fetch"), ("c", "fetch")]:
        scene.hang(id, name=name).abort("c1", "hanging")
    scene.hang("d", name="refund").abort("c1", "denied")
    scene.hang("f", name="refund").abort("c1", "cancelled")
    Scene(scene.engine, "other").hang("e", name="foreign").abort("c1", "hanging")

    day, week = visitor.open(), visitor.open(span="7d")

    assert "Jan 17 08:00 UTC, 3 hanging, 1 cancelled, 1 denied" in day.text
    assert day.text.endswith("Last 24h fetch 2 search 1")
    assert "ancient 1" in week.text and "4 hanging 1 cancelled, 1 denied" in week.text
    listed = visitor.open(day.links["fetch"])
    assert re.findall(r"hanging (\w+ \w+)", listed.text) == ["fetch c", "fetch b"]


def walk(visitor, path):
    found = []
    while path:
        page = visitor.open(path)
        found += [label for label in page.links if label.startswith("n-")]
        path = page.links.get("Next")
    return found


def test_every_list_pages_without_a_gap_or_a_repeat(scene, visitor, clock, monkeypatch):
    monkeypatch.setattr("turnlog.api.console.pages.ROWS", 3)
    ids = [f"n-{number}" for number in range(8)]
    for number, id in enumerate(ids):
        scene.hang(id, "c1", "c2").abort("c2", "cancelled")
        clock.advance(number % 2)  # pairs share their time

    assert walk(visitor, "/console/conversations") == ids[::-1]
    assert walk(visitor, "/console/conversations?q=n-&state=open") == ids
    assert walk(visitor, "/console/calls?show=working") == ids
    assert walk(visitor, "/console/calls?show=aborted") == ids[::-1]


def test_search_takes_its_text_literally(scene, visitor):
    for id in ("50%_off", "50 cents", "a/../b"):
        scene.store.conversation(id).append([user()], format=CHAT)

    found = visitor.open("/console/conversations", q="50%")

    assert "50%_off" in found.links and "50 cents" not in found.links
    assert "a/../b" in visitor.open("/console/conversations", q="a/../b").links
    assert "No conversation has an id that begins with %" in visitor.open("/console/conversations", q="%").text


@on_one_database
def test_bad_input_gets_a_page_that_names_the_cause(scene, visitor):
    scene.hang("a")
    for path, status, cause in [
        ("/?span=1y", 422, "span"),
        ("/console/calls?show=lost", 422, "standing"),
        ("/console/calls?offset=x", 422, "whole number"),
        ("/console/calls?offset=-1", 422, "offset"),
        ("/console/conversations?before=99999999999999999999", 422, "before"),
        ("/console/conversations?q=a&cursor=x", 422, "cursor"),
        ("/console/conversations?q=%ff", 422, "UTF-8"),
        ("/console/conversation", 422, "conversation id"),
        ("/console/conversation?id=%00", 422, "control character"),
        ("/console/conversation?id=b", 404, "no conversation 'b'"),
        ("/console/conversation?id=a&until=x", 422, "until"),
        ("/console/event?id=a&version=9", 404, "no event 9"),
        ("/console/repair?id=b", 404, "no conversation 'b'"),
        ("/console/repair?older_than=soon", 422, "not a duration"),
        ("/console/abort?id=a&call=c9", 404, "'c9'"),
    ]:
        page = visitor.open(path)
        assert (page.status, cause in page.text, "Back to the overview" in page.links) == (status, True, True), path


@on_one_database
def test_no_query_of_the_console_scans_a_table(scene, db):
    plans = {
        name: " ".join(row[3] for row in db.sql("EXPLAIN QUERY PLAN " + re.sub(r":\w+", "1", sql)))
        for name, sql in statements("sqlite").items()
        if name.startswith("console_")
    }

    assert not [name for name, plan in plans.items() if re.search(r"SCAN (turnlog_|[kc]\b)", plan)]
    assert "COVERING INDEX" in plans["console_open_calls"] and "COVERING INDEX" in plans["console_abort_counts"]
