import re

from tests.console.scenes import on_one_database

EXPORT, SETTLE = "/console/export", "/console/settle"
pytestmark = on_one_database


def doubts(scene, ids, **options):
    return [scene.doubt(id, **options).call("c1").idempotency_key for id in ids]


def settled(scene):
    return {call.conversation_id: call.settled for call in scene.store.calls().calls if call.settled}


def test_only_the_ticked_calls_of_a_group_with_an_answer_are_settled(scene, visitor):
    a, b, declined, _ = doubts(scene, ["a", "b", "declined", "missing"])
    doubts(scene, ["mail"], name="send_mail")
    page = visitor.upload(f"{a},paid\n{b},paid\n{declined},declined\nSomebody Else,paid\n".encode())
    paid, _, missing_charge, _ = page.bound["all"]
    doubts(scene, ["later"])

    assert "3 of 5 unsettled calls found" in page.text and f"Line 2 {b},paid" in page.text
    assert "Somebody Else" not in page.html and settled(scene) == {}
    assert "No call was given an answer" in visitor.submit(page, SETTLE).text

    answers = {paid: "yes", f"tick@{b}": "", missing_charge: "no", "remark": "March."}
    first, second = (visitor.submit(page, SETTLE, **answers) for _ in range(2))

    assert "2 calls were settled: 1 ran, and 1 did not" in first.text and second.url == first.url
    assert settled(scene) == {"a": "ran", "missing": "not_run"}
    assert scene.store.conversation("a").events()[-1].data["note"] == "March."


def test_what_changed_after_the_preview_is_named_and_the_rest_is_settled(scene, visitor):
    keys = doubts(scene, ["a", "outrun", "erased"])
    page = visitor.submit(visitor.open(EXPORT), EXPORT, pasted="\r\n".join(keys))
    scene.store.conversation("outrun").settle("c1", ran=False)
    scene.store.conversation("erased").erase()

    after = visitor.submit(page, SETTLE, all="yes")

    assert after.status == 409 and "2 answers could not be saved" in after.text
    assert "settled by backend first" in after.text and "may have been erased" in after.text
    assert settled(scene) == {"a": "ran", "outrun": "not_run"}


def test_a_call_on_record_is_shown_beside_its_line_and_is_not_offered(scene, visitor):
    (key,) = doubts(scene, "a")
    scene.store.conversation("a").settle("c1", ran=False)

    page = visitor.upload(f"{key},paid\n".encode())

    assert f"settled: did not run Correct… Line 1 {key},paid" in page.text and SETTLE not in page.forms


def test_a_call_that_is_set_apart_leads_to_where_it_can_be_settled(scene, visitor, clock):
    (pending,) = doubts(scene, "a")
    still_open = scene.hang("open").call("c1").idempotency_key
    clock.advance(601)

    page = visitor.upload(f"{pending},pending\n{still_open},paid\n".encode())

    visitor.submit(visitor.open(page.links["Settle it alone"]), SETTLE, ran="yes")
    assert settled(scene) == {"a": "ran"}
    assert visitor.open(page.links["Preview repair"]).url.params["id"] == "open"


def test_a_call_whose_tool_reported_an_effect_is_ticked_only_beside_a_line_of_success(scene, visitor):
    (other,), chat = doubts(scene, "b"), scene.hang("a")
    chat.report_attempt("c1", effect="charged")
    key = chat.abort("c1", "hanging").idempotency_key

    pages = [visitor.upload(export.encode()) for export in (f"{key},paid\n", f"{key},declined\n", other)]

    assert [bool(re.search(f"tick@{key}[^>]* checked", page.html)) for page in pages] == [True, False, False]


def test_a_preview_is_bounded_and_says_what_it_leaves_out(scene, visitor, monkeypatch):
    monkeypatch.setattr("turnlog.console.settle_pages.MOST_PREVIEWED", 2)
    export = "\n".join(doubts(scene, "abc")).encode()

    page = visitor.upload(export)
    visitor.submit(page, SETTLE, all="yes")

    assert "leaves out 1 unsettled call" in page.text and len(settled(scene)) == 2
    visitor.submit(visitor.upload(export), SETTLE, all="yes")
    assert len(settled(scene)) == 3


def test_an_export_that_cannot_be_used_gets_its_cause_and_pasted_text_is_kept(scene, visitor, monkeypatch):
    doubts(scene, "a")
    form = visitor.open(EXPORT)

    keyless = visitor.submit(form, EXPORT, pasted="Date,Amount")
    assert keyless.status == 422 and "holds no idempotency key" in keyless.text and "Date,Amount" in keyless.text
    assert "choose a file or paste" in visitor.submit(form, EXPORT).text
    assert "not text but PDF" in visitor.upload(b"%PDF-1.7").text
    broken = visitor.http.post(EXPORT, content=b"x", headers={"content-type": "multipart/form-data; boundary=b"})
    assert broken.status_code == 422 and "cannot be read" in broken.text
    monkeypatch.setattr("turnlog.console.forms._MOST_UPLOAD_BYTES", 2**20)
    assert "Nothing was saved The form is larger than 1 MiB" in visitor.upload(b" " * 2**21).text
