"""Settling in a real Chromium, whose Back button and tabs no other test can stand in for."""

import pytest
from playwright.sync_api import expect

from tests.console.scenes import Scene, on_one_database
from tests.support.chat import sendable

pytestmark = pytest.mark.slow


def sign_in(page, key):
    page.goto("/console/sign-in")
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def test_80_charges_are_settled_from_an_export_and_a_wrong_one_is_corrected(scene, open_page):
    chats = [scene.doubt(f"order-{number}", arguments=f'{{"order": {number}}}') for number in range(80)]
    keys = [chat.call("c1").idempotency_key for chat in chats]
    lines = ["Kunde\tReferenz\tBetrag\tStatus"]
    lines += [f"Jörg {n}\t{key}\t42,00\t{'gebucht' if n < 60 else 'abgelehnt'}" for n, key in enumerate(keys[:70])]
    export = {"name": "bank.txt", "mimeType": "text/plain", "buffer": "\r\n".join(lines).encode("utf-16")}
    page = open_page()
    page.goto("/")

    actions = [
        page.get_by_role("link", name="Unsettled calls").click,
        page.get_by_role("link", name="Settle from an export").click,
        lambda: page.get_by_label("Choose a file").set_input_files(export),
        page.get_by_role("button", name="Preview").click,
        page.get_by_role("region", name="success: 60 calls").get_by_label("They ran").check,
        page.get_by_role("region", name="failure: 10 calls").get_by_label("They did not run").check,
        page.get_by_role("region", name="not in the export: 10 calls").get_by_label("They did not run").check,
        page.get_by_role("button", name="Settle the ticked calls").click,
    ]
    for action in actions:
        action()

    assert len(actions) < 10
    expect(page.get_by_role("status")).to_contain_text("80 calls were settled: 60 ran, and 20 did not")
    expect(page.locator("h1")).to_have_text("No unsettled calls")
    assert [chat.call("c1").settled for chat in chats] == ["ran"] * 60 + ["not_run"] * 20

    page.get_by_role("link", name="See the settled calls").click()
    page.get_by_role("link", name="Correct charge in order-79").click()
    page.get_by_label("It ran").check()
    page.get_by_label("Output for the model").fill("Charged the next day.")
    page.get_by_role("button", name="Correct").click()

    expect(page.get_by_role("status")).to_contain_text("order-79 is settled: it ran")
    *_, wrong, right = map(str, sendable(chats[79]))
    assert "it did not run" in wrong and "[Corrected tool call]" in right and "Charged the next day." in right
    assert "Jörg" not in str(chats[0].events())


@on_one_database
def test_back_after_a_settlement_puts_no_answer_on_another_call(scene, open_page):
    first, *others = (scene.doubt(id) for id in "abc")
    page = open_page()
    page.goto("/console/unsettled")
    row = page.get_by_role("group", name="Settle charge in a")
    row.get_by_label("Output for the model").fill("Charged Ana.")
    row.get_by_label("Note for the record").fill("Ana's statement.")
    row.get_by_label("It ran").check()
    page.get_by_role("button", name="Settle").click()
    expect(page.get_by_role("status")).to_contain_text("is settled")

    page.go_back()
    expect(page.locator("h1")).to_have_text("2 unsettled calls")
    with page.expect_navigation():
        page.get_by_role("button", name="Settle").click()

    expect(page.get_by_role("alert")).to_contain_text("No call was given an answer")
    assert "Ana" not in page.locator("main").inner_text()
    assert [chat.call("c1").settled for chat in (first, *others)] == ["ran", None, None]


@on_one_database
def test_a_stale_tab_does_nothing_to_the_tenant_that_signed_in_since(scene, clock, open_page):
    chats = [one.hang("order-1", "c1", "c2") for one in (scene, Scene(scene.engine, "other"))]
    for chat in chats:
        chat.abort("c2", "hanging")
    clock.advance(601)
    repair = open_page()
    sign_in(repair, scene.keyring.create("default", "admin", "ana"))
    repair.goto("/console/repair")
    queue = repair.context.new_page()
    queue.goto("/console/unsettled")
    queue.get_by_label("Note for the record").fill("Asked the bank.")
    queue.get_by_label("It ran").check()

    sign_in(repair.context.new_page(), scene.keyring.create("other", "admin", "ana"))

    for tab, button in ((repair, "Repair"), (queue, "Settle")):
        tab.get_by_role("button", name=button).click()
        expect(tab.locator("h1")).to_have_text("Nothing was saved")
        expect(tab.get_by_role("alert")).to_contain_text("shown for the tenant default")
    expect(queue.locator("main")).to_contain_text("Asked the bank.")
    assert [(chat.call("c1").state, chat.call("c2").settled) for chat in chats] == [("issued", None)] * 2


@on_one_database
def test_the_pages_fit_a_phone_and_keep_markup_as_text(scene, open_page):
    text = "</textarea><img src=x>" + "x" * 150
    key, other = (scene.doubt(id, name=text, arguments=text).call("c1").idempotency_key for id in (text, "b"))
    scene.store.conversation("b").settle("c1", ran=False, note=text)
    page = open_page(viewport={"width": 320, "height": 640}, bypass_csp=True)

    def check():
        assert text in page.locator("main").inner_text() and page.locator("main img").count() == 0
        for size in ("100%", "200%"):
            page.evaluate(f"document.documentElement.style.fontSize = '{size}'")
            assert page.evaluate("document.documentElement.scrollWidth") == 320, (page.url, size)

    for path in ("unsettled", "settled", f"correct?key={other}", "calls?show=aborted"):
        page.goto(f"/console/{path}")
        check()
    page.goto("/console/export")
    page.get_by_label("Or paste its text").fill(f"{key},{text}\n{other},{text}\n")
    page.get_by_role("button", name="Preview").click()
    page.get_by_label("They ran").check()
    check()
    page.get_by_label("Note for the record").fill(text)
    scene.store.conversation(text).settle("c1", ran=False)
    page.get_by_role("button", name="Settle the ticked calls").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was saved")
    check()
