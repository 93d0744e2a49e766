import re
from datetime import UTC, datetime

from tests.console.scenes import Scene, on_one_database
from turnlog.console.queries.calls import open_calls
from turnlog.domain import events as ev
from turnlog.services.context import Context
from turnlog.services.operations.base import Address
from turnlog.services.repair.reaper import Reaper
from turnlog.storage.queries.sweeps import SweepQueries
from turnlog.storage.statements import statements


def test_overdue_is_exactly_what_stale_repair_would_abort(scene, clock):
    began = clock.now
    scene.hang("plain")
    scene.hang("patient", waiting=["c1"])
    scene.hang("expiring", waiting=["c1"], expires_at=datetime.fromtimestamp(began + 100, UTC))
    scene.hang("background", detached=["c1"])
    scene.hang("leased", turn_id=scene.begin("leased", lease_seconds=900))
    scene.hang("deadline", detached=["c1"], expires_at=datetime.fromtimestamp(began + 100, UTC))
    scene.hang("job").start("c1", lease_seconds=30, resumable_for=570)
    scene.hang("background job", detached=["c1"]).start("c1", lease_seconds=30, resumable_for=570)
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
        assert found.totals.count() == 9
        sizes.append(found.totals.count("overdue"))
    assert sizes == [0, 1, 1, 3, 3, 4, 5, 6, 6, 7]


@on_one_database
def test_jobs_and_background_calls_say_when_their_lease_or_deadline_passed(scene, visitor, clock):
    scene.hang("deadline", detached=["c1"], expires_at=datetime.fromtimestamp(clock.now + 40, UTC))
    scene.hang("queued", detached=["c1"]).start("c1", lease_seconds=30, resumable_for=150)
    scene.hang("lost", detached=["c1"]).start("c1", lease_seconds=30, resumable_for=0)
    clock.advance(60)

    overdue, background = (visitor.open("/console/calls", show=show).text for show in ("overdue", "background"))

    assert "deadline Its deadline passed 20s ago" in overdue and "lost Its job's lease ran out 30s ago" in overdue
    assert "queued Its job's lease ran out 30s ago . Another worker has 2m to claim it" in background
    assert "Closed 2 calls" in visitor.repair(visitor.open("/console/repair")).text


def test_calls_are_filtered_and_totalled_by_tool_standing_and_outcome(scene, visitor, clock):
    scene.hang("n-stuck", "c1", "c2")
    scene.hang("n-search", name="search")
    scene.hang("n-expired", waiting=["c1"], expires_at=datetime.fromtimestamp(clock.now + 1, UTC))
    clock.advance(601)
    scene.hang("n-busy")

    page = visitor.open("/console/calls")
    assert "charge 3 1 0 0 4 search 1 0 0 0 1 All tools 4 1 0 0 5" in page.text
    assert walk(visitor, page.links["search, all: 1"]) == ["n-search"]
    assert walk(visitor, page.links["charge, in progress: 1"]) == ["n-busy"]
    assert visitor.open().text.endswith("charge 3 overdue of 3 search 1 overdue of 1")

    scene.store.repair()
    page = visitor.open("/console/calls", show="aborted")
    assert "charge 2 0 1 3 search 1 0 0 1 All tools 3 0 1 4" in page.text
    assert walk(visitor, page.links["charge, may have run: 2"]) == ["n-stuck"]
    assert walk(visitor, page.links["All tools, did not run: 1"]) == ["n-expired"]


def test_the_overview_counts_and_lists_the_overdue_first(scene, visitor, clock):
    assert "No conversations yet" in visitor.open().text
    scene.hang("approval", waiting=["c1"])
    clock.advance(60)
    scene.hang("stuck", "c1", "c2")
    clock.advance(700)
    scene.hang("busy")

    text = visitor.open().text

    assert "Overdue calls 2 Oldest 11m 40s" in text
    assert "Open calls 4 1 in progress Waiting calls 1 Oldest 12m 40s" in text
    assert re.findall(r"charge ([a-z]+)", text) == ["stuck", "stuck", "busy", "approval"]


def test_the_reapers_tile_is_calm_only_while_some_process_sweeps_without_failure(scene, visitor, clock):
    def tile():
        page = visitor.open()
        return 'class="tile alarm" id="reaper"' in page.html, page.text

    assert tile()[0] and "Never No reaper has run" in tile()[1]
    Reaper(scene.engine).sweep()
    clock.advance(12)
    assert not tile()[0] and "12s ago Stale after 10m" in tile()[1]
    clock.advance(34)
    assert tile()[0] and "The reaper has stopped" in tile()[1]
    SweepQueries(scene.engine.database).record(aborted=0, failed=1)
    assert tile()[0] and "It left conversations unrepaired" in tile()[1]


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
    assert day.text.endswith("last 24h fetch 2 search 1")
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
    for size in ("pages.ROWS", "call_pages.ROWS", "call_pages.UNSETTLED_ROWS"):
        monkeypatch.setattr(f"turnlog.console.{size}", 3)
    ids = [f"n-{number}" for number in range(8)]
    for number, id in enumerate(ids):
        scene.hang(id, "c1", "c2").abort("c2", "cancelled")
        clock.advance(number % 2)  # pairs share their time

    assert walk(visitor, "/console/conversations") == ids[::-1]
    assert walk(visitor, "/console/conversations?state=open") == ids
    assert walk(visitor, "/console/unsettled") == ids
    assert walk(visitor, "/console/calls?show=working") == ids
    assert walk(visitor, "/console/calls?show=aborted") == ids[::-1]


@on_one_database
def test_bad_input_gets_a_page_that_names_the_cause(scene, visitor):
    scene.hang("a")
    for path, status, cause in [
        ("/?span=1y", 422, "Choose one of 1h, 24h, 7d"),
        ("/console/calls?show=lost", 422, "no show 'lost'"),
        ("/console/calls?show=aborted&outcome=maybe", 422, "Choose one of unknown, ran, not_run"),
        ("/console/calls?outcome=unknown", 422, "Only aborted calls have an outcome"),
        ("/console/nowhere", 404, "no page at this address"),
        ("/console/repaired?run=" + "0" * 32, 404, "no record of this repair"),
        ("/console/repaired?run=12", 404, "no record of this repair"),
        ("/console/calls?offset=x", 422, "whole number"),
        ("/console/calls?offset=-1", 422, "offset"),
        ("/console/unsettled?offset=99999999999999999999", 422, "whole number"),
        ("/console/conversations?q=a&cursor=x", 422, "cursor"),
        ("/console/conversations?q=%ff", 422, "UTF-8"),
        ("/console/conversation", 422, "needs id="),
        ("/console/conversation?id=%00", 422, "control character"),
        ("/console/conversation?id=b", 404, "no conversation 'b'"),
        ("/console/conversation?id=a&until=x", 422, "until"),
        ("/console/event?id=a&version=9", 404, "no event 9"),
        ("/console/repair?id=b", 404, "no conversation 'b'"),
        ("/console/abort?id=a&call=%00", 422, "control character"),
        ("/console/abort?id=a&call=c9", 404, "'c9'"),
    ]:
        page = visitor.open(path)
        assert (page.status, cause in page.text, "Back to the overview" in page.links) == (status, True, True), path
    assert "Overdue calls" in visitor.open("/console").text and "Overdue calls" in visitor.open("/console/").text


@on_one_database
def test_no_query_of_the_console_scans_a_table(scene, db):
    plans = {
        name: " ".join(row[3] for row in db.sql("EXPLAIN QUERY PLAN " + re.sub(r":\w+|clock_us\(\)", "1", sql)))
        for name, sql in statements("sqlite").items()
        if name.startswith("console_") and sql.startswith(("SELECT", "WITH"))
    }

    assert not [name for name, plan in plans.items() if re.search(r"SCAN (turnlog_|[kc]\b)", plan)]
    assert "COVERING INDEX" in plans["console_abort_counts"]
