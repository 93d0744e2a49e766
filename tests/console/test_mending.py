import pytest

from tests.console.scenes import on_one_database
from tests.support.chat import sendable
from turnlog.services.operations import leases
from turnlog.services.operations.base import Address

REPAIR, ABORT = "/console/repair", "/console/abort"


def test_a_preview_writes_nothing_and_its_repair_is_on_record(scene, visitor, clock):
    chat = scene.hang("a")
    scene.hang("approval", waiting=["c1"])
    clock.advance(601)

    preview = visitor.open(REPAIR)
    assert "This will close 1 call What" in preview.text and "approval" not in preview.text
    assert chat.call("c1").state == "issued"

    assert "Closed 1 call, on record as console" in visitor.submit(preview, REPAIR).text
    data = chat.events()[-1].data
    assert (data["reason"], data["scope"], data["actor"]) == ("hanging", "stale", "console")
    assert len(sendable(chat)) == 3
    assert "Closed 0 calls" in visitor.submit(preview, REPAIR).text


@on_one_database
def test_what_went_stale_after_the_preview_is_left_alone(scene, visitor, clock):
    chat = scene.hang("a", "seen", "claimed")
    clock.advance(500)
    chat.start("claimed")
    other = scene.hang("b")
    clock.advance(101)
    scene.begin("b")
    preview = visitor.open(REPAIR)
    clock.advance(1000)

    visitor.submit(preview, REPAIR)

    assert [chat.call(id).state for id in ("seen", "claimed")] == ["aborted", "running"]
    assert other.call("c1").state == "issued" and other.info().turn_id


@on_one_database
def test_a_turn_that_died_after_the_preview_is_not_ended(scene, visitor, clock):
    chat = scene.hang("a")
    turn_id = scene.begin("a")
    clock.advance(1)
    preview = visitor.open(REPAIR, id="a", older_than="0s")
    clock.advance(60)

    visitor.submit(preview, REPAIR)

    assert (chat.call("c1").state, chat.info().turn_id) == ("aborted", turn_id)


def test_what_came_back_to_life_after_the_preview_is_spared_and_reported(scene, visitor, clock):
    answered, claimed = scene.hang("answered"), scene.hang("claimed")
    turn_id = scene.begin("tardy")
    tardy = scene.hang("tardy", turn_id=turn_id)
    erased = scene.hang("erased")
    clock.advance(31)
    preview = visitor.open(REPAIR, older_than="0s")
    assert "This will close 4 calls and 1 dead turn" in preview.text
    clock.advance(1)
    answered.record_output("c1", "ok")
    claimed.start("c1")
    leases.heartbeat(scene.backend, Address("tardy", turn_id))
    erased.erase()
    scene.hang("erased")
    clock.advance(1)

    done = visitor.submit(preview, REPAIR)

    assert "Closed 0 calls" in done.text and "5 of the previewed calls and turns had changed" in done.text
    states = [chat.call("c1").state for chat in (answered, claimed, tardy, erased)]
    assert states == ["answered", "running", "issued", "issued"]


@on_one_database
def test_a_preview_says_when_it_is_capped_and_its_repair_stops_there(scene, visitor, clock, monkeypatch):
    monkeypatch.setattr("turnlog.api.console.queries.previews.MOST_PREVIEWED", 2)
    for id in "abc":
        scene.hang(id)
    clock.advance(601)

    preview = visitor.open(REPAIR)
    visitor.submit(preview, REPAIR)

    assert "more than one preview holds" in preview.text
    assert [call.conversation_id for call in scene.store.calls(state="open").calls] == ["c"]


@on_one_database
def test_a_preview_warns_of_a_turn_that_may_be_resumed_and_lists_what_stays(scene, visitor, clock):
    scene.hang("a", "c1", "c2", waiting=["c2"], turn_id=scene.begin("a", resumable_for=300))
    clock.advance(90)

    text = visitor.open(REPAIR, id="a").text

    assert "Its worker has 4m left to come back" in text
    assert "This leaves 1 call open" in text and "Waits for a person" in text


@on_one_database
def test_an_abort_tells_the_model_what_its_page_showed(scene, visitor):
    chat = scene.hang("a", waiting=["c1"])

    page = visitor.open(visitor.open("/console/conversation", id="a").links["Abort…"])
    after = visitor.submit(page, ABORT, reason="denied", note="Over the limit.")

    assert "This tool call was denied. The tool was not run." in page.text
    assert sendable(chat)[-1]["content"].endswith("This tool call was denied. The tool was not run. Over the limit.")
    assert "Aborted charge denied" in after.text
    assert "was aborted, which is final" in visitor.submit(page, ABORT, reason="cancelled").text


@on_one_database
def test_a_live_lease_is_overridden_only_on_purpose(scene, visitor):
    chat = scene.hang("a", turn_id=scene.begin("a"))
    page = visitor.open(ABORT, id="a", call="c1")

    refused = visitor.submit(page, ABORT, reason="cancelled", note="Mine.")
    assert refused.status == 409 and "A live turn is working on this call" in refused.text and "Mine." in refused.text
    assert chat.call("c1").state == "issued"

    visitor.submit(refused, ABORT, reason="cancelled", override="true")
    assert chat.events()[-1].data["scope"] == "admin"


@on_one_database
def test_an_abort_that_would_now_close_more_is_shown_again_first(scene, visitor, clock):
    chat = scene.hang("a", "c1", "c2", turn_id=scene.begin("a"))
    page = visitor.open(ABORT, id="a", call="c1")
    clock.advance(31)

    again = visitor.submit(page, ABORT, reason="cancelled", override="true")
    assert again.status == 409 and "this also closes" in again.text
    assert chat.info().open_calls == 2

    visitor.submit(again, ABORT, reason="cancelled")
    assert [chat.call(id).reason for id in ("c1", "c2")] == ["cancelled", "hanging"]


@on_one_database
def test_a_call_that_was_approved_meanwhile_is_not_denied(scene, visitor):
    chat = scene.hang("a", waiting=["c1"])
    page = visitor.open(ABORT, id="a", call="c1")
    chat.start("c1")

    assert "changed after this page was shown" in visitor.submit(page, ABORT, reason="denied").text
    assert chat.call("c1").state == "running"


@on_one_database
@pytest.mark.parametrize("seen", ["", "[", "[1]", '{"a\\u0000": []}', '{"a": [1]}'])
def test_a_damaged_form_is_refused_whole(scene, visitor, clock, seen):
    chat = scene.hang("a")
    clock.advance(601)

    assert visitor.submit(visitor.open(REPAIR), REPAIR, seen=seen).status == 422
    assert chat.call("c1").state == "issued"
