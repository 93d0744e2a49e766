import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.console.scenes import on_one_database
from tests.support.chat import CHAT, answer, user

LIST = "/console/conversations"


def start(scene, *ids, text="Hello."):
    for id in ids:
        scene.store.conversation(id).append([user(text)], format=CHAT)


def ids_found(page):
    return [label for label, href in page.links.items() if href.startswith("/console/conversation?")]


def run_as_written(command, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"} | variables
    return subprocess.run(["sh", "-c", command], env=environment, capture_output=True, text=True, check=True).stdout


def test_a_hold_and_an_expiry_are_shown(scene, visitor):
    start(scene, "kept", "child")
    scene.store.conversation("child").update(parent="kept", expires_at=datetime(2999, 1, 2, tzinfo=UTC))
    scene.store.conversation("kept").hold("Case <17>")
    assert ids_found(visitor.open(LIST, state="on_hold")) == ["kept"]
    assert re.search(r"Put on hold just now by \S+ ?: Case <17>", visitor.open("/console/conversation", id="kept").text)
    text = visitor.open("/console/conversation", id="child").text
    assert "The hold on kept covers this" in text and "erased at 2999-01-02 00:00 UTC, or once no hold" in text


def test_an_id_is_found_as_people_paste_it(scene, visitor, clock):
    for id in ("ticket-4821", "ticket-48210", "order-77", "50%_off!", "50 cents", "a/../b"):
        start(scene, id)
        clock.advance(1)

    for text, found in [
        (" ticket-4821\t", ["ticket-4821", "ticket-48210"]),
        ("4821", ["ticket-48210", "ticket-4821"]),
        ("Order #77", ["order-77"]),
        ("50 cents", ["50 cents"]),
        ("%", ["50%_off!"]),
        ("_off!", ["50%_off!"]),
        ("a/../b", ["a/../b"]),
        ("ticket_", []),
        ("\x00", []),
    ]:
        page = visitor.open(LIST, q=text)
        assert (page.status, ids_found(page)) == (200, found), text


def test_a_search_of_ids_goes_on_in_strides_and_finds_a_whole_id_at_once(scene, visitor, clock, monkeypatch):
    monkeypatch.setattr("turnlog.console.queries.conversations.STRIDE", 2)
    start(scene, "a-1", "b-2", "c-1", "d-2", "e-2")

    pages = [visitor.open(LIST, q="1")]
    while "Older ids" in pages[-1].links:
        pages.append(visitor.open(pages[-1].links["Older ids"]))

    assert [ids_found(page) for page in pages] == [[], ["c-1"], ["a-1"]]
    assert "searched so far" in pages[0].text and ids_found(visitor.open(LIST, q="a-1")) == ["a-1"]


def test_words_lead_to_their_message_in_the_tenant_or_for_one_owner(scene, visitor):
    for id, owner in (("a", "ana"), ("b", "bo")):
        chat = scene.store.conversation(id)
        chat.append([user(), answer("Your lamp ships today.")], format=CHAT)
        chat.update(owner=owner, title=f"Delivery for {owner}")

    everyone, one = visitor.open(LIST, q="LAMP ships"), visitor.open(LIST, q="lamp", owner="bo")

    assert sorted(ids_found(everyone)) == ["a", "b"] and ids_found(one) == ["b"]
    assert one.links["b"].endswith("around=2#v2") and "assistant Your lamp ships today." in one.text
    assert "title Delivery for ana" in visitor.open(LIST, q="delivery").text


def test_lists_show_owners_and_titles_and_the_status_that_the_page_has(scene, visitor, clock):
    scene.hang("stuck").update(owner="ana", title="Two lamps")
    start(scene, "other")
    clock.advance(601)

    page = visitor.open(LIST)

    assert "stuck Two lamps ana stuck 1 open call" in page.text and "other sendable" in page.text
    assert "stuck 1 open call" in visitor.open(page.links["stuck"]).text
    assert ids_found(visitor.open(page.links["ana"])) == ["stuck"]
    assert "stuck Two lamps · ana" in visitor.open("/console/calls").text


@on_one_database
@pytest.mark.parametrize("with_keys", [False, True])
def test_the_empty_console_has_a_request_that_works_as_written(scene, visitor, with_keys):
    key = scene.keyring.create("default", "writer", "wes") if with_keys else ""
    page = visitor.sign_in(key) if with_keys else visitor.open()
    assert page.sample == visitor.open(LIST).sample and visitor.open(page.links["The API's reference"]).status == 200

    run_as_written(page.sample, TURNLOG_API_KEY=key)

    assert "Refund order 7741." in visitor.open(page.links["open the conversation"]).text
    assert "No conversations yet" not in visitor.open().text


@on_one_database
def test_the_sign_in_pages_command_makes_a_key_that_signs_in(scene, visitor, db):
    scene.keyring.create("default", "reader", "lost")

    key = run_as_written(visitor.open().sample, TURNLOG_DB=db.url)

    assert "(admin)" in visitor.sign_in(key).text
