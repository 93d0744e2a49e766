"""Searching and reading in a real Chromium, on a desk and on a phone."""

import pytest
from playwright.sync_api import expect

from tests.console.scenes import on_one_database
from tests.console.test_reading import FILLER, photo, with_file
from tests.support.chat import CHAT, answer, calls, output, user
from turnlog.console import ROUTES

pytestmark = [on_one_database, pytest.mark.slow]

# The elements with text of their own that reach past the screen's edge, or whose letters are under 12 px.
UNREADABLE = """[...document.querySelectorAll('header *, main *')].filter(element => {
    const box = element.getBoundingClientRect(), size = parseFloat(getComputedStyle(element).fontSize);
    const hasText = [...element.childNodes].some(node => node.nodeType == 3 && node.data.trim());
    const isSeen = hasText && element.checkVisibility() && !element.closest('.unseen, pre');
    return isSeen && (size < 12 || box.left < 0 || box.right > innerWidth + 0.5);
}).map(element => element.outerHTML.slice(0, 100))"""


@pytest.fixture
def chat(scene):
    chat = scene.store.conversation("ticket-4821")
    chat.update(owner="ana@shop.example", title="A broken lid")
    chat.append([with_file(photo(), text="Card 4111, you fools."), user("You fools!")], CHAT)
    chat.append([calls("c0", arguments=r'{"city": "Z\u00fcrich"}'), output("c0", f"{FILLER}A kettle in Łódź.")], CHAT)
    chat.withhold({3: user("[rude]")})
    chat.redact(["4111"])
    scene.doubt("ticket-4821").settle("c1", ran=True)
    chat.append([answer(), user()] * 15, CHAT)
    return chat


def test_one_box_finds_an_owner_an_id_a_key_and_a_word_far_into_a_message(chat, open_page):
    page = open_page()

    def follow(text, name):
        page.get_by_role("searchbox").fill(text)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        with page.expect_navigation():
            page.get_by_role("link", name=name).first.click()

    page.goto("/console/conversations")
    follow("ana@", "ana@shop.example")
    expect(page.locator("h1")).to_have_text("Conversations of ana@shop.example")
    follow("482", "ticket-4821")
    expect(page.locator("h1")).to_have_text("ticket-4821")

    page.get_by_role("link", name="Conversations").click()
    follow(chat.call("c1").idempotency_key, "ticket-4821")
    expect(page.locator(":target")).to_contain_text("settled: ran")

    page.get_by_role("link", name="Conversations").click()
    follow("lodz kett", "ticket-4821")
    expect(page.locator(":target mark")).to_have_text(["kettle", "Łódź"])
    expect(page.locator(":target mark").first).to_be_in_viewport()


def test_a_picture_is_fetched_only_on_request_in_a_timeline_that_reads_plainly(chat, open_page):
    page, requested = open_page(), []
    page.on("request", lambda request: "/console/file" in request.url and requested.append(request.url))

    page.goto("/console/conversation?id=ticket-4821")
    expect(page.locator("#v2 mark")).to_have_text("[redacted]")
    expect(page.locator("#v3 .replacement")).to_contain_text("[rude]")
    expect(page.locator("#v5")).to_contain_text("Zürich")
    assert requested == []
    page.get_by_role("link", name="Show the picture").click()

    expect(page.locator("#v2 img")).to_have_js_property("naturalWidth", 600)
    expect(page.locator("#v2 img")).to_be_in_viewport()
    assert len(requested) == 1


def test_every_page_fits_a_phone_also_with_large_text(scene, chat, clock, open_page):
    doubt = scene.doubt("doubt")
    scene.hang("stuck")
    scene.give_up("failed")
    scene.send("failed")
    clock.advance(601)
    page = open_page(viewport={"width": 320, "height": 640})
    faults = {}

    def check(path=None):
        if path:
            page.goto(path)
        for size in (16, 32):
            page.evaluate(f"document.documentElement.style.fontSize = '{size}px'")  # as the browser's setting does
            assert page.evaluate("parseFloat(getComputedStyle(document.body).fontSize)") == size * 14 / 16
            found = page.evaluate(UNREADABLE), page.evaluate("document.documentElement.scrollWidth")
            if found != ([], 320):
                faults[page.url, size] = found

    more = ["calls?show=aborted", "answers?show=given-up", "abort?id=stuck&call=c1", "conversation?id=failed"]
    more += [f"conversations?q={text}" for text in ("a", chat.call("c1").idempotency_key)]
    more += [f"correct?id=ticket-4821&call={chat.call('c1').key}"]
    more += ["conversation?id=ticket-4821&pictures=2&around=6&q=kettle"]
    pages = [path for method, path, _ in ROUTES if method == "GET"]
    for path in pages + [f"/console/{path}" for path in more]:
        check(path)
    page.goto("/console/export")
    page.locator("textarea").fill(f"paid,{doubt.call('c1').idempotency_key},12.50")
    with page.expect_navigation():
        page.locator("main button.primary").click()
    check()
    key = scene.keyring.create("default", "admin", "a.long.name.for.a.key@shop.example")
    check("/console/sign-in")
    page.get_by_label("API key").fill(key)
    with page.expect_navigation():
        page.get_by_role("button", name="Sign in").click()
    check("/")

    assert not faults, str(faults)
