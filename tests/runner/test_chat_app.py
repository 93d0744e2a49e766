"""examples/chat_app, as real processes in a real Chromium."""

import asyncio
import json
import os
import re
import secrets
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

import turnlog
from tests.console.test_browser import SCRIPT
from tests.runner.mock import Chat, Says, chunk
from tests.support.chat import CHAT, answer, calls, output, sendable, user
from tests.support.paths import ROOT
from tests.support.servers import serving, wait_until

pytestmark = pytest.mark.slow
APP = ROOT / "examples/chat_app/app.py"
REFUND = "Please refund order 12."
CUT_SHORT = "This answer was cut short."


@contextmanager
def replica(db, log, *arguments):
    command = [sys.executable, APP, "--db", db, "--port", "0", *arguments]
    environment = os.environ | {"OPENAI_API_KEY": "test", "OTEL_SDK_DISABLED": "true", "CARRIER_SECONDS": "0"}
    with log.open("w") as printed:
        process = subprocess.Popen(command, env=environment, stdout=printed, stderr=printed)
    try:
        wait_until(lambda: "http://" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        process.url = re.search(r"http://[\d.]+:\d+", log.read_text())[0]
        yield process
    finally:
        process.kill()
        process.wait(30)
    assert "Traceback" not in log.read_text()


@pytest.fixture(scope="module")
def model():
    """An OpenAI-compatible server. Asked to count, it says numbers as far as the test allows, and waits there."""
    state = SimpleNamespace(allowed=0, hung_up=0, status=200)

    async def events(question):
        if question != "Count.":
            for event in Chat.events(Says(f"On {question}", finish="length" if question == "Ramble." else None)):
                yield event
            return
        try:
            for number in range(1, 10):
                while number > state.allowed:
                    await asyncio.sleep(0.01)
                yield chunk({"content": f"{number} "})
        except asyncio.CancelledError:
            state.hung_up += 1
            raise
        yield chunk({}, "stop")

    async def complete(request):
        body = await request.json()
        if (fault := Chat.judge(body)) or state.status != 200:
            error = {"error": {"message": fault or "upstream_error"}}
            return JSONResponse(error, 400 if fault else state.status, {"retry-after": "0"})
        frames = (f"data: {json.dumps(event)}\n\n" async for event in events(body["messages"][-1]["content"]))
        return StreamingResponse(frames, media_type="text/event-stream")

    with serving(Starlette(routes=[Route("/v1/chat/completions", complete, methods=["POST"])])) as url:
        state.arguments = ("--model", "m", "--base-url", url + "/v1")
        yield state


@pytest.fixture(scope="module")
def started(tmp_path_factory, model):
    """The app with its script, and the app with the model. Each starts once, when a test first needs it."""
    apps = {}

    def started(kind):
        if kind not in apps:
            folder = tmp_path_factory.mktemp(kind)
            store = stack.enter_context(turnlog.connect(db := f"sqlite:///{folder}/chat.db"))
            process = stack.enter_context(replica(db, folder / "log", *(model.arguments if kind == "desk" else ())))
            apps[kind] = SimpleNamespace(url=process.url, store=store, db=db)
        apps[kind].store.erase(owner="demo")
        model.allowed, model.hung_up, model.status = 0, 0, 200
        return apps[kind]

    with ExitStack() as stack:
        yield started


@pytest.fixture
def shop(started):
    return started("shop")


@pytest.fixture
def desk(started):
    return started("desk")


@pytest.fixture
def tab(browser):
    errors = []

    def tab(url):
        context = stack.enter_context(browser.new_context())
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        return page

    with ExitStack() as stack:
        yield tab
    assert errors == []


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Message")).to_have_value("")


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).last.click()


def confirm(page, name, *, accept=True):
    """Click a button, answer the question that it must ask, and return that question."""
    with page.expect_event("dialog", lambda dialog: (dialog.accept if accept else dialog.dismiss)() or True) as asked:
        click(page, name)
    return asked.value.message


def shows(page, *texts):
    expect(page.locator("#history .text, #live:visible .text")).to_have_text(list(texts))


def lose_responses(page, action, times):
    """The request gets through, and its response does not."""
    page.route(f"**/{action}", lambda route: (route.fetch(), route.abort()), times=times)


def stale_tab(tab, url):
    """Open a tab that learns of no change, until its route is removed."""
    page = tab(url)
    expect(page.get_by_role("button", name="Regenerate")).to_be_visible()
    page.route(re.compile("seen="), lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("We cannot reach the shop")
    return page


def chat_of(app, page):
    return app.store.conversation(re.search(r"#(\w+)", page.url)[1])


def stored(app, *messages, title="Old"):
    """Store a chat, and return its address."""
    chat = app.store.conversation(secrets.token_hex(8))
    chat.update(owner="demo", title=title)
    chat.append(messages, CHAT)
    return f"{app.url}/#{chat.id}"


def pairs(count, word="more"):
    return [message for n in range(count) for message in (user(f"{word} {n}"), answer(f"Answer {n}"))]


def with_a_waiting_refund(shop, tab):
    page = tab(shop.url)
    click(page, REFUND)
    expect(page.locator(".call")).to_have_text("Refund of order 12needs your approvalApproveDecline")
    return page


def expect_paid(page):
    expect(page.locator(".call span")).to_have_text(["done"])
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)


# Refunds


def test_a_refund_that_is_approved_in_two_tabs_is_paid_once_and_shown_as_paid(shop, tab):
    page = with_a_waiting_refund(shop, tab)
    stale = stale_tab(tab, page.url)
    click(page, "Approve")
    expect_paid(page)
    click(stale, "Approve")
    stale.unroute_all()
    expect(stale.get_by_role("alert")).to_have_text("That has been decided already.")
    expect_paid(stale)
    assert [event.type for event in chat_of(shop, page).events()].count("ToolCallStarted") == 1


def test_a_refund_is_shown_as_paid_when_the_response_to_approve_is_lost(shop, tab):
    page = with_a_waiting_refund(shop, tab)
    lose_responses(page, "decide", 1)
    click(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("We lost the connection")
    expect_paid(page)


def test_regenerating_or_editing_over_a_paid_refund_warns_first(shop, tab):
    page = with_a_waiting_refund(shop, tab)
    stale = stale_tab(tab, page.url)
    click(page, "Approve")
    expect(page.locator("#history")).to_contain_text("The money should reach you")
    assert "Refund of order 12 has been paid" in confirm(stale, "Regenerate", accept=False)
    click(page, "Edit")
    assert "has been paid" in confirm(page, "Send", accept=False)
    assert chat_of(shop, page).info().epoch == 0

    click(page, "Cancel")
    confirm(page, "Regenerate")
    shows(page, REFUND, "That order has been refunded already.")


def test_the_warning_covers_a_refund_that_lies_beyond_the_page(shop, tab):
    refund = [user(REFUND), calls("a", name="refund", arguments='{"order":12}'), output("a")]
    page = tab(stored(shop, *pairs(30), *refund, *pairs(30)) + "?around=msg_2")
    expect(page.get_by_role("link", name="Later messages")).to_be_visible()
    assert "Refund of order 12 has been paid" in confirm(page, "Regenerate", accept=False)


def test_looking_at_another_version_changes_nothing_and_going_on_from_it_warns(shop, tab):
    page = with_a_waiting_refund(shop, tab)
    click(page, "Decline")
    expect(page.locator("#history")).to_contain_text("That did not go through.")
    click(page, "Regenerate")
    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    expect(page.locator(".versions")).to_contain_text("2 / 2")
    version = chat_of(shop, page).info().version

    click(page, "Previous version", "link")
    expect(page.locator(".call")).to_contain_text("declined")
    assert "this will cancel it" in confirm(page, "Continue from here", accept=False)
    click(page, "Back to the current one", "link")
    expect(page.locator(".call")).to_contain_text("needs your approval")
    assert chat_of(shop, page).info().version == version

    click(page, "Previous version", "link")
    confirm(page, "Continue from here")
    expect(page.get_by_label("Message")).to_be_visible()
    assert chat_of(shop, page).waiting_calls() == []


def test_a_message_waits_behind_an_approval(shop, tab):
    page = with_a_waiting_refund(shop, tab)
    say(page, "Where is order 7?")
    expect(page.locator(".queued")).to_contain_text("Waiting for your decision above")
    click(page, "Approve")
    expect(page.locator(".call span")).to_have_text(["done", "done"])


# Branches


def test_the_later_messages_stay_within_reach_after_a_regeneration_fails(desk, model, tab):
    page, model.status = tab(stored(desk, user("One"), answer("First"), user("Two"), answer("Second"))), 401
    page.get_by_role("button", name="Regenerate").first.click()
    expect(page.locator("#next")).to_contain_text("Sorry, we could not answer that.")
    click(page, "Show what came next before", "link")
    shows(page, "One", "First", "Two", "Second")

    click(page, "Back to the current one", "link")
    shows(page, "One")
    model.status = 200
    say(page, "Three")
    shows(page, "One", "Three", "On Three")
    click(page, "Previous version", "link")
    shows(page, "One", "First", "Two", "Second")


def test_an_answer_that_the_edge_of_the_page_cuts_is_regenerated_only_as_a_whole(desk, tab):
    page = tab(stored(desk, user("One"), calls("a"), output("a"), answer("First"), *pairs(24), user("Last")))
    expect(page.locator("article").first).to_have_text("First")
    click(page, "Earlier messages", "link")
    expect(page.locator("article").first).to_contain_text("One")
    page.get_by_role("button", name="Regenerate").first.click()
    shows(page, "One", "On One")
    click(page, "Previous version", "link")
    click(page, "Later messages", "link")
    expect(page.locator(".question .text").last).to_have_text("Last")


def test_an_edit_is_stored_once_and_keeps_the_old_question_and_what_was_being_typed(desk, tab):
    page = tab(stored(desk, user("One"), answer("First")))
    page.get_by_label("Message").fill("Half a thought")
    click(page, "Edit")
    expect(page.get_by_label("Message")).to_have_value("One")
    lose_responses(page, "send", 1)
    page.get_by_label("Message").fill("Uno")
    click(page, "Send")
    shows(page, "Uno", "On Uno")
    expect(page.get_by_label("Message")).to_have_value("Half a thought")
    expect(page.locator(".versions")).to_contain_text("2 / 2")
    click(page, "Previous version", "link")
    shows(page, "One", "First")


# Answers that do not finish


def test_an_answer_survives_a_refresh_and_a_kill_and_a_fragment_never_looks_whole(model, tab, sqlite_db, tmp_path):
    model.allowed, model.status = 3, 200
    with replica(sqlite_db.url, tmp_path / "one.log", *model.arguments) as one:
        resumed, stopped = tab(one.url), tab(one.url)
        for page in (resumed, stopped):
            say(page, "Count.")
            shows(page, "Count.", "1 2 3")
        resumed.reload()
        shows(resumed, "Count.", "1 2 3")
        with replica(sqlite_db.url, tmp_path / "other.log", *model.arguments) as other:
            stopped.goto(stopped.url.replace(one.url, other.url))
            shows(stopped, "Count.", "1 2 3")
            one.kill()
            click(stopped, "Stop")
            expect(resumed.get_by_role("alert")).to_contain_text("We cannot reach the shop")
            expect(resumed.locator("#live")).to_have_text("1 2 3")
            expect(stopped.locator("#history .answer .message")).to_have_text(f"1 2 3 {CUT_SHORT}")

            model.allowed = 9
            resumed.goto(resumed.url.replace(one.url, other.url))
            expect(resumed.locator("#history .answer .message")).to_have_text(["1 2 3 4 5 6 7 8 9"])
            say(stopped, "More")
            shows(stopped, "Count.", "1 2 3", "More", "On More")


def test_an_answer_that_a_length_limit_ended_says_so(desk, tab):
    page = tab(desk.url)
    say(page, "Ramble.")
    expect(page.locator("#history .answer .message")).to_have_text(f"On Ramble.{CUT_SHORT}")


def test_a_model_that_is_down_is_explained_and_its_answer_comes_once_it_is_back(desk, model, tab):
    page, model.status = tab(desk.url), 401
    say(page, "One")
    expect(page.locator("#next")).to_have_text("Sorry, we could not answer that. Try again")
    model.status = 503
    click(page, "Try again")
    expect(page.locator("#next")).to_have_text("Our assistant is having trouble. We will keep trying.")
    model.status = 200
    shows(page, "One", "On One")
    expect(page.locator("#next")).to_be_empty()


def test_a_server_that_is_down_is_explained_and_what_was_typed_is_kept(desk, tab):
    page = tab(stored(desk, user("One"), answer("First")))
    shows(page, "One", "First")
    page.route("**/chats/**", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    page.get_by_label("Message").fill("Two")
    click(page, "Send")
    expect(page.get_by_role("alert")).to_have_text("Something went wrong on our side. Please try again.")
    page.unroute("**/chats/**")
    click(page, "Send")
    shows(page, "One", "First", "Two", "On Two")
    expect(page.get_by_role("alert")).to_be_empty()


# Sending


def test_a_double_click_on_send_sends_once_and_stops_nothing(desk, model, tab):
    page, model.allowed = tab(desk.url), 2
    page.get_by_label("Message").fill("Count.")
    page.get_by_role("button", name="Send").dblclick(delay=150)
    shows(page, "Count.", "1 2")
    model.allowed = 9
    expect(page.locator("#history .answer .message")).to_have_text(["1 2 3 4 5 6 7 8 9"])
    assert len(chat_of(desk, page).messages().messages) == 2


def test_a_message_whose_responses_are_lost_is_stored_once(desk, tab):
    page = tab(desk.url)
    lose_responses(page, "send", 2)  # the page itself tries twice
    page.get_by_label("Message").fill("One")
    click(page, "Send")
    expect(page.get_by_role("alert")).to_contain_text("We lost the connection")
    expect(page.locator("nav a")).to_have_text(["One"])
    click(page, "Send")
    shows(page, "One", "On One")
    say(page, "One")  # said again on purpose
    shows(page, "One", "On One", "One", "On One")
    expect(page.locator("nav a")).to_have_text(["One"])


def test_messages_from_a_second_tab_wait_and_can_be_withdrawn_and_a_stop_holds_them(desk, model, tab):
    page, model.allowed = tab(desk.url), 2
    say(page, "Count.")
    shows(page, "Count.", "1 2")
    second = tab(page.url)
    for count, text in enumerate(("Two", "Wrong"), 1):
        say(second, text)
        expect(second.locator(".queued")).to_have_count(count)
    expect(page.locator(".queued .message")).to_have_text(["Two", "Wrong"])
    click(page, "Withdraw")
    expect(second.locator(".queued .message")).to_have_text(["Two"])

    click(second, "Stop")
    expect(page.locator("#history")).to_contain_text(CUT_SHORT)
    expect(page.locator(".queued")).to_contain_text("Not sent")
    wait_until(lambda: model.hung_up == 1)
    click(page, "Send what is waiting")
    shows(second, "Count.", "1 2", "Two", "On Two")
    expect(page.locator("#next")).to_be_empty()
    assert sendable(chat_of(desk, page))[-1]["content"] == "On Two"


# The sidebar


def test_search_finds_beginnings_and_plain_letters_behind_a_busy_chat_and_opens_at_the_hit(shop, tab):
    stored(shop, *pairs(40), user("A kettle for smørrebrød in Łódź"), answer("Yes"), *pairs(40))
    stored(shop, *pairs(120, "kettle"), title="Busy")
    page = tab(shop.url)
    for query, titles in ("lodz", ["Old"]), ("kett", ["Busy", "Old"]), ("smorrebrod", ["Old"]):
        page.get_by_label("Search").fill(query)
        expect(page.locator("nav a:has(small) span")).to_have_text(titles)
    page.locator("nav a").click()
    expect(page.locator(".wanted")).to_have_text("A kettle for smørrebrød in Łódź")
    expect(page.locator(".wanted")).to_be_in_viewport()


def test_deleting_a_chat_and_all_of_ones_data(desk, model, tab):
    for title in ("a", "b"):
        stored(desk, user("One"), title=title)
    desk.store.conversation("anns").update(owner="ann")
    page, model.allowed = tab(desk.url), 2
    say(page, "Count.")
    shows(page, "Count.", "1 2")
    second = tab(page.url)
    confirm(page, "Delete chat")
    expect(page.locator("nav a")).to_have_text(["b", "a"])
    expect(second.get_by_role("alert")).to_have_text("This chat does not exist. It may have been deleted.")
    shows(second)
    wait_until(lambda: model.hung_up == 1)

    confirm(page, "Delete all my chats", accept=False)
    assert len(desk.store.conversations().conversations) == 3
    confirm(page, "Delete all my chats")
    expect(page.locator("nav")).to_have_text("No chats yet.")
    assert [left.id for left in desk.store.conversations().conversations] == ["anns"]


def test_on_a_phone_a_draft_stays_in_its_chat_and_feedback_keeps_the_focus(shop, tab):
    stored(shop, user("Two"), title="B")
    page = tab(stored(shop, user(SCRIPT * 2), answer("First"), title=SCRIPT))
    page.set_viewport_size({"width": 360, "height": 640})
    page.get_by_role("button", name="Helpful", exact=True).press("Enter")
    expect(page.get_by_role("button", pressed=True)).to_be_focused()
    assert page.evaluate("window.ran") is None and page.evaluate("document.documentElement.scrollWidth") == 360

    page.get_by_label("Message").fill("For a")
    for title, draft in ("B", ""), (SCRIPT, "For a"):
        click(page, "Chats")
        click(page, title, "link")
        expect(page.locator("#title")).to_have_text(title)
        expect(page.get_by_label("Message")).to_have_value(draft)
        expect(page.locator("nav")).to_be_hidden()


def test_bad_input_and_another_persons_chat_are_refused(shop):
    shop.store.conversation("theirs").update(owner="ann", title="secret")
    with httpx.Client(base_url=shop.url, headers={"content-type": "application/json"}, timeout=60) as http:
        assert http.get("/chats").json() == http.get("/search?q=secret").json() == []
        assert http.get("/chats/theirs").json() == http.get("/chats/nobodys").json() == {"code": "unknown_conversation"}
        assert http.post("/chats/theirs/send", json={"key": "k", "text": "Hi"}).status_code == 404
        assert http.delete("/chats/theirs").status_code == http.post("/chats/theirs/stop").status_code == 404
        assert shop.store.conversation("theirs").info().version == 1

        for text in ("", '" "', "NaN", r'"\ud83d"'):
            assert http.post("/chats/c/send", content=f'{{"key": "k", "text": {text}}}').status_code == 422
        assert http.post("/chats/c/send", json={"key": "k", "text": "a\x00\nb"}).status_code == 200
        unknown = {"call": "tc_99", "approved": True, "message": "msg_99", "input": "in_99"}
        for action in ("decide", "switch", "feedback", "withdraw"):
            assert http.post(f"/chats/c/{action}", json=unknown).status_code in (404, 409)
        assert http.get("/search", params={"q": '"*'}).json() == []
