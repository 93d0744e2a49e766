"""The console in a real Chromium."""

import shutil

import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from playwright.sync_api import expect, sync_playwright

from tests.console.scenes import on_one_database
from tests.support.chat import CHAT, calls, sendable, user
from tests.support.servers import serving

pytestmark = on_one_database

QUIET = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
SCRIPT = "\"'></title></textarea></svg><script>window.ran=1</script><img src=x onerror=window.ran=1>{{7*7}}"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("The console was NOT tested in a browser: put chromium on PATH.")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=QUIET) as browser:
        yield browser


@pytest.fixture
def open_page(browser, url):
    contexts = []

    def open_page(**options):
        contexts.append(browser.new_context(base_url=url, **options))
        contexts[-1].set_default_timeout(60_000)
        return contexts[-1].new_page()

    yield open_page
    for context in contexts:
        context.close()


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

    assert (chat.call(second.key).reason, chat.call("c3").reason) == ("cancelled", "hanging")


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


def test_pages_follow_dark_mode_and_fit_a_phone(scene, clock, open_page):
    id = "x" * 200
    scene.hang(id, "c1", "c2", name="y" * 200).abort("c2", "hanging", note="z" * 500)
    clock.advance(601)
    page = open_page(viewport={"width": 360, "height": 700})

    for path in ("calls", "conversations", f"conversation?id={id}", f"repair?id={id}", f"abort?id={id}&call=c1", ""):
        assert page.goto(f"/console/{path}" if path else "/").ok
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path

    for scheme, is_dark in (("light", False), ("dark", True)):
        page.emulate_media(color_scheme=scheme)
        paper, ink = page.evaluate(
            "['backgroundColor', 'color'].map(name => +getComputedStyle(document.body)[name].match(/\\d+/)[0])"
        )
        assert (paper < 60 < 200 < ink) if is_dark else (ink < 60 < 200 < paper)
