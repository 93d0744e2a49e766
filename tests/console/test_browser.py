"""The console in a real Chromium."""

import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from playwright.sync_api import expect

from tests.console.scenes import on_one_database
from tests.support.chat import CHAT, calls, sendable, user
from tests.support.servers import serving
from turnlog.services.operations import tool_calls
from turnlog.services.operations.base import Address

pytestmark = on_one_database

SCRIPT = "\"'></title></textarea></svg><script>window.ran=1</script><img src=x onerror=window.ran=1>{{7*7}}"


def press(page, name):
    """Reach a link or a button with Tab alone, and press Enter."""
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == name:
            assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") != "none"
            with page.expect_navigation():
                page.keyboard.press("Enter")
            return
    pytest.fail(f"Tab never reached {name!r}")


@pytest.mark.slow
def test_an_operator_finds_a_hanging_call_previews_and_repairs_it_by_keyboard(scene, clock, url, open_page):
    stuck = scene.hang("ticket/42", name="refund")
    clock.advance(601)
    healthy = scene.hang("ticket/43", turn_id=scene.begin("ticket/43"))
    key = scene.keyring.create("default", "admin", "ana")
    page, complaints, requested = open_page(), [], []
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("request", lambda request: requested.append(request.url))

    page.goto("/")
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type(key)
    press(page, "Sign in")
    expect(page.get_by_role("link", name="Overdue calls")).to_contain_text("1")
    expect(page.get_by_role("row", name="overdue")).to_contain_text("refund")
    press(page, "ticket/42")
    press(page, "Preview repair")
    expect(page.get_by_role("heading", name="This will close 1 call")).to_be_visible()
    assert stuck.call("c1").state == "issued"
    press(page, "Repair")
    expect(page.get_by_role("heading", name="Repair done")).to_be_visible()
    press(page, "Back to the conversation")

    expect(page.get_by_role("listitem").filter(has_text="Repaired")).to_contain_text("by ana")
    assert len(sendable(stuck)) == 3 and healthy.call("c1").state == "issued"
    assert page.evaluate("document.cookie") == ""
    assert complaints == [] and all(address.startswith(url) and key not in address for address in requested)


def test_markup_in_messages_tool_names_and_ids_stays_text(scene, clock, open_page):
    id = f"../{SCRIPT}&a=%2F#"
    chat = scene.store.conversation(id)
    asking = calls(SCRIPT, "c2", "c3", name=SCRIPT, arguments=SCRIPT)
    first, second, _ = chat.append([user(SCRIPT), asking], format=CHAT).open_calls
    chat.abort(first.key, "hanging", note=SCRIPT)
    chat.record_output(first.key, SCRIPT)
    chat.update(owner=SCRIPT, title=SCRIPT)
    clock.advance(601)
    key = scene.keyring.create("default", "admin", SCRIPT)
    page = open_page(bypass_csp=True)  # so that this tests the escaping, and not the policy behind it

    def follow(role, name):
        with page.expect_navigation():
            page.get_by_role(role, name=name).first.click()
        assert SCRIPT in page.locator("main").inner_text()
        assert page.locator("script, main img").count() == 0 and page.evaluate("window.ran") is None

    page.goto("/")
    page.get_by_label("API key").fill(key)
    follow("button", "Sign in")
    follow("link", "List them")
    follow("link", "Conversations")
    page.get_by_role("searchbox").fill(id)
    follow("button", "Search")
    follow("link", "../")
    assert page.locator("h1").inner_text() == id
    assert page.locator(".text").all_inner_texts().count(SCRIPT) == 5  # the message, three calls, the late output
    follow("link", "Abort")
    page.get_by_label("Note for the model").fill(SCRIPT)
    follow("button", "Abort call")
    follow("link", "Preview repair")
    follow("button", "Repair")
    follow("link", "Settle it")
    page.get_by_label("Output for the model").first.fill(SCRIPT)
    page.get_by_label("Note for the record").first.fill(SCRIPT)
    page.get_by_label("It ran").first.check()
    follow("button", "Settle")

    assert (chat.call(second.key).reason, chat.call("c3").reason) == ("cancelled", "hanging")


def test_markup_in_an_inbox_an_agents_name_and_an_error_stays_text(scene, clock, open_page):
    scene.give_up("c", SCRIPT, agent=SCRIPT)
    scene.delegate("c", SCRIPT, agent=SCRIPT)
    scene.send("c", SCRIPT, agent=SCRIPT)
    scene.give_up("d", SCRIPT, agent=SCRIPT)
    scene.send("d", agent=SCRIPT)
    scene.leave("d", scene.take_up("d", SCRIPT), SCRIPT)
    clock.advance(1)
    page = open_page(bypass_csp=True)

    shown = {"answers": 2, "answers?show=given-up": 2, "answers?show=recent": 4, "conversation?id=c": 12}
    for path, times in shown.items():
        page.goto(f"/console/{path}")
        assert page.locator("main").inner_text().count(SCRIPT) == times, path
        assert page.locator("script, main img").count() == 0 and page.evaluate("window.ran") is None
    page.get_by_role("link", name=SCRIPT).first.click()
    expect(page.locator("h1")).to_have_text(SCRIPT)


def test_a_page_on_another_port_cannot_send_a_form_even_with_its_token(scene, clock, url, open_page):
    chat = scene.hang("..")
    clock.advance(601)
    page = open_page()
    page.goto("/console/repair?id=..")
    copied = page.locator("form[method=post]").evaluate("form => form.outerHTML")
    neighbour = FastAPI()
    neighbour.add_route("/", lambda request: HTMLResponse(copied.replace('action="', f'action="{url}')))

    with serving(neighbour) as elsewhere:
        page.goto(elsewhere)
        page.get_by_role("button", name="Repair").click()
        expect(page.get_by_role("alert")).to_contain_text("came from another site")

    assert chat.call("c1").state == "issued"


@pytest.mark.slow
def test_pages_follow_dark_mode_and_fit_a_phone(scene, clock, open_page):
    id = "x" * 200
    chat = scene.hang(id, *[f"c{number}" for number in range(9)], name="y" * 200, arguments="w" * 500)
    chat.abort("c2", "hanging", note="z" * 500)
    chat.update(owner="o" * 200, title="t" * 200)
    asked, agent = "q" * 200, "a" * 100
    scene.delegate("p", "s" * 200, agent)
    scene.give_up(asked, "e" * 1000, agent)
    scene.send(asked, "m" * 500, agent)
    clock.advance(601)
    page = open_page(viewport={"width": 360, "height": 700})

    lists = ["", "calls", "calls?show=aborted", "unsettled", "conversations", "conversations?q=hello"]
    lists += ["answers", "answers?show=given-up", *(f"conversation?id={id}" for id in (asked, "p", "s" * 200))]
    for path in [*lists, f"repair?id={id}", f"abort?id={id}&call=c1", f"conversation?id={id}"]:
        assert page.goto(f"/console/{path}").ok
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    assert page.locator(".lanes8 .user .text").evaluate("text => text.parentElement.clientWidth") >= 230

    for scheme, is_dark in (("light", False), ("dark", True)):
        page.emulate_media(color_scheme=scheme)
        paper, ink = page.evaluate(
            "['backgroundColor', 'color'].map(name => +getComputedStyle(document.body)[name].match(/\\d+/)[0])"
        )
        assert (paper < 60 < 200 < ink) if is_dark else (ink < 60 < 200 < paper)


@pytest.mark.slow
def test_from_500_hanging_calls_to_the_80_charges_that_may_have_run(scene, clock, open_page, monkeypatch):
    monkeypatch.setattr("turnlog.console.repair_progress.WAIT_SECONDS", 0)
    bank = set()  # the idempotency keys that it was sent
    for number in range(500):
        # Every turn dies. It had started 80 of the 200 charges, and none of the other tools.
        id, name = f"order-{number}", "charge" if number % 5 < 2 else "search"
        turn_id = scene.begin(id, claims=True)
        chat = scene.hang(id, name=name, arguments=f'{{"order": {number}}}', turn_id=turn_id)
        if name == "charge" and number < 200:
            started = tool_calls.start_call(scene.backend, Address(id, "c1"), turn_id=turn_id)
            bank.add(started.idempotency_key)
    clock.advance(60)
    page = open_page()

    page.goto("/")
    expect(page.get_by_role("link", name="Overdue calls")).to_contain_text("500")
    page.get_by_role("link", name="Preview repair").click()
    expect(page.get_by_role("heading", name="This will close 500 calls and 500 dead turns")).to_be_visible()
    page.get_by_role("button", name="Repair").dblclick()
    expect(page.get_by_role("heading", name="Repair done", exact=True)).to_be_visible()  # by its own reloads
    expect(page.get_by_role("status")).to_contain_text("Closed 500 calls and 500 dead turns")
    page.get_by_role("link", name="charge, may have run: 80").click()
    expect(page.locator("h1")).to_have_text("80 unsettled calls of charge")
    expect(page.locator(".arguments").first).to_contain_text('{"order": ')
    assert set(page.locator(".queue .key").all_inner_texts()) < bank
    assert len(sendable(chat)) == 3
