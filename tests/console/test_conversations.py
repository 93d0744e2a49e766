import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.console.scenes import Scene, on_one_database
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
    assert one.links["b"].endswith("around=2&q=lamp#v2") and "assistant Your lamp ships today." in one.text
    assert "title Delivery for ana" in visitor.open(LIST, q="delivery").text


def test_an_owner_is_found_by_a_part_of_their_name_and_their_ids_by_a_part_too(scene, visitor, clock, monkeypatch):
    monkeypatch.setattr("turnlog.console.pages.ROWS", 2)
    monkeypatch.setattr("turnlog.console.pages._OWNERS", 2)
    owners = {"t-1": "ana@x.example", "t-12": "ana@x.example", "t-13": "ana", "t-14": "ana@x.example", "u": "Hanna_ana"}
    for id, owner in owners.items():
        scene.store.conversation(id).update(owner=owner)
        clock.advance(1)
    Scene(scene.engine, "acme").store.conversation("t-15").update(owner="ana")

    page = visitor.open(LIST, q="ANA")
    assert "Type more of the name ana 1 conversation Hanna_ana 1 conversation" in page.text
    assert ids_found(visitor.open(visitor.open(LIST, q="a@x").links["ana@x.example"])) == ["t-14", "t-12"]
    assert "Nothing was found for a_x" in visitor.open(LIST, q="a_x").text

    first = visitor.open(LIST, q="1", owner="ana@x.example")
    assert (ids_found(first), ids_found(visitor.open(first.links["Older ids"]))) == (["t-14", "t-12"], ["t-1"])
    assert ids_found(visitor.open(LIST, q="t-1", owner="ana")) == ["t-13"]


def test_an_idempotency_key_leads_to_its_call_after_a_settlement_too(scene, visitor):
    (chat := scene.doubt("a")).update(owner="ana")
    key = chat.call("c1").idempotency_key
    chat.settle("c1", ran=True)

    for owner in ("", "ana"):
        page = visitor.open(LIST, q=f" {key.upper()} ", owner=owner)
        assert page.links["a"].endswith("#v3") and "settled: ran" in page.text
    assert "Nothing was found" in visitor.open(LIST, q=key, owner="bo").text


@on_one_database
def test_a_busy_conversation_hides_no_other_and_all_its_hits_can_be_listed(scene, visitor):
    start(scene, "quiet", *["busy"] * 25, text="My kettle.")

    page = visitor.open(LIST, q="kett")
    every = visitor.open(page.links["All hits"])

    assert ids_found(page) == ["busy", "quiet"] and every.text.count("My kettle.") == 20
    assert visitor.open(every.links["Older messages"]).text.count("My kettle.") == 6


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
