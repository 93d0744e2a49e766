from tests.console.scenes import on_one_database
from tests.support.chat import sendable

ABORT = "/console/abort"


@on_one_database
def test_an_abort_tells_the_model_what_its_page_showed(scene, visitor):
    chat = scene.hang("a", waiting=["c1"])

    page = visitor.open(visitor.open("/console/conversation", id="a").links["Abort…"])
    after = visitor.submit(page, ABORT, reason="denied", note="Over the limit.")

    assert "This tool call was denied. The tool was not run." in page.text
    assert sendable(chat)[-1]["content"].endswith("This tool call was denied. The tool was not run. Over the limit.")
    assert "charge in a is aborted as denied, and did not run. On record as console" in after.text


def test_the_same_form_again_succeeds_and_another_says_who_came_first(scene, visitor):
    chat = scene.hang("a")
    page = visitor.open(ABORT, id="a", call="c1")

    first, second = (visitor.submit(page, ABORT, reason="cancelled", note="One.\r\nTwo.") for _ in range(2))

    assert (second.status, second.text) == (200, first.text)
    assert sendable(chat)[-1]["content"].endswith("One.\nTwo.")
    for fields in ({"reason": "hanging", "note": "One.\nTwo."}, {"reason": "cancelled"}):
        other = visitor.submit(page, ABORT, **fields)
        assert other.status == 409 and "had been aborted as cancelled by console before" in other.text


@on_one_database
def test_a_live_lease_is_overridden_only_on_purpose(scene, visitor):
    chat = scene.hang("a", turn_id=scene.begin("a"))
    page = visitor.open(ABORT, id="a", call="c1")

    refused = visitor.submit(page, ABORT, reason="cancelled", note="Mine.")
    assert refused.status == 409 and "A live lease holds this call" in refused.text and "Mine." in refused.text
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
def test_a_denial_in_a_dead_turn_closes_only_what_its_page_says(scene, visitor, clock):
    chat = scene.hang("a", "c1", "c2", waiting=["c1"], turn_id=scene.begin("a"))
    clock.advance(31)

    page = visitor.open(ABORT, id="a", call="c1")
    visitor.submit(page, ABORT, reason="denied")

    assert "cancelling it also closes" in page.text and "A denial closes only this call" in page.text
    assert [chat.call(id).state for id in ("c1", "c2")] == ["aborted", "issued"]


@on_one_database
def test_a_writer_may_deny_under_a_live_lease_and_is_told_so(scene, visitor):
    chat = scene.hang("a", waiting=["c1"], turn_id=scene.begin("a"))
    visitor.sign_in(scene.keyring.create("default", "writer", "wes"))

    page = visitor.open(ABORT, id="a", call="c1")

    assert "Any writer may deny it" in page.text and 'value="cancelled" required disabled' in page.html
    assert visitor.submit(page, ABORT, reason="denied").status == 200 and chat.call("c1").reason == "denied"


@on_one_database
def test_the_model_is_never_told_that_a_live_turn_or_job_stopped(scene, visitor):
    turn, job = scene.hang("turn", turn_id=scene.begin("turn")), scene.hang("job")
    job.start("c1", lease_seconds=30)

    for chat in (turn, job):
        page = visitor.open(ABORT, id=chat.id, call="c1")
        assert "Hanging" not in page.text and "Override the live lease" in page.text
        assert visitor.submit(page, ABORT, reason="hanging", override="true").status == 409
        assert chat.call("c1").state != "aborted"


@on_one_database
def test_every_call_of_a_conversation_can_be_aborted(scene, visitor):
    chat = scene.hang("a", *[f"id{number}" for number in range(60)])

    rest = visitor.open(visitor.open("/console/conversation", id="a").links["Next"])
    visitor.submit(visitor.open(rest.links["Abort…"]), ABORT, reason="cancelled")

    assert "51 to 60 of 60" in rest.text and chat.call("id59").state == "aborted"
