"""What support needs of a timeline: pictures, replacements, redactions, plain letters, and the place of a hit."""

import base64
import io
import json
import logging

import pytest
from PIL import Image

from tests.console.scenes import Scene, on_one_database
from tests.console.test_timeline import EXCHANGES
from tests.support.chat import CHAT, answer, calls, output, user

TIMELINE, FILE = "/console/conversation", "/console/file"
FILLER = "Nothing to see here. " * 300


def photo(colour="teal"):
    Image.new("RGB", (600, 400), colour).save(data := io.BytesIO(), "PNG", compress_level=0)
    return data.getvalue()


def with_file(data, media_type="image/png", text="Look."):
    url = f"data:{media_type};base64,{base64.b64encode(data).decode()}"
    return user([{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": url}}])


def test_a_picture_is_served_on_request_to_its_own_tenant_and_logged(scene, visitor, caplog):
    scene.store.conversation("a").append([with_file(photo()), with_file(photo("red"))], CHAT)
    Scene(scene.engine, "acme").store.conversation("b").append([with_file(photo())], CHAT)
    caplog.set_level(logging.INFO, "turnlog.reads")

    page = visitor.open(TIMELINE, id="a")
    shown = visitor.open(page.links["Show the picture"])
    served = visitor.http.get(FILE, params={"id": "a", "file": "file_2_0"})

    assert FILE not in page.html and 'src="/console/file?id=a&amp;file=file_2_0"' in shown.html
    assert "file_1_0" not in shown.html
    assert (served.content, served.headers["content-type"]) == (photo("red"), "image/png")
    assert "sandbox" in served.headers["content-security-policy"] and served.headers["cache-control"] == "no-store"
    assert any("GET /console/file" in line and "conversation_id='a'" in line for line in caplog.messages)
    for id, file in (("b", "file_1_0"), ("a", "file_9_0"), ("a", "photo")):
        assert visitor.open(FILE, id=id, file=file).status == 404


@on_one_database
@pytest.mark.parametrize("media_type", ["image/svg+xml", "text/html"])
def test_a_file_that_could_hold_a_script_is_only_a_download(scene, visitor, media_type):
    scene.store.conversation("a").append([with_file(b"<svg><script/></svg>" * 9, media_type)], CHAT)

    headers = visitor.http.get(visitor.open(TIMELINE, id="a", pictures=1).links["Open the file"]).headers

    assert (headers["content-type"], headers["content-disposition"]) == ("application/octet-stream", "attachment")


def test_what_a_guardrail_put_in_a_messages_place_is_shown_on_any_page(scene, visitor, monkeypatch):
    monkeypatch.setattr("turnlog.console.queries.excerpts.PAGE", 2)
    chat = scene.store.conversation("a")
    chat.append([with_file(photo(), text="Rude."), answer("Ruder.")], CHAT)
    chat.withhold({1: user("First try."), 2: None})
    chat.withhold({1: with_file(photo("red"), text="Polite.")})

    page = visitor.open(TIMELINE, id="a", until=2, pictures=1)

    assert "bytes In its place Polite." in page.text and "First try" not in page.text
    assert "Ruder. Nothing stands in its place" in page.text
    assert page.html.count('<img src="/console/file') == 1 and page.html.index("Polite.") < page.html.index(FILE)
    assert visitor.http.get(FILE, params={"id": "a", "file": "file_1_0"}).content == photo("red")


def test_a_redaction_is_marked_where_it_struck_and_told_in_words(scene, visitor, monkeypatch):
    chat = scene.store.conversation("a")
    chat.append([user("Card 4111."), calls("c1", arguments='{"card": "4111"}'), output("c1", "A card.")], CHAT)
    receipt = chat.redact(["4111"], replacement="card")

    page = visitor.open(TIMELINE, id="a")

    assert f"text in event 1 , event 2 was overwritten with card · by backend receipt {receipt.receipt_id}" in page.text
    assert "Card <mark>card</mark>." in page.html and "A card." in page.html and page.text.count(" redacted ") == 3
    monkeypatch.setattr("turnlog.console.queries.excerpts.PAGE", 1)
    assert "User redacted Card" in visitor.open(TIMELINE, id="a", until=1).text


@on_one_database
@pytest.mark.parametrize("format", [CHAT, "openai-responses", "anthropic", "gemini", "bedrock"])
def test_escapes_in_a_tools_data_are_decoded(scene, visitor, format):
    chat = scene.store.conversation("a")
    (call,) = chat.append(EXCHANGES[format], format).open_calls
    chat.record_output(call.key, json.dumps({"city": "Zürich 😀"}))

    assert "Zürich 😀" in visitor.open(TIMELINE, id="a").text


@on_one_database
def test_only_escapes_that_stand_for_plain_letters_are_decoded(scene, visitor):
    chat = scene.hang("a", arguments=r'{"to": "M\u00fcller \u003cb\u003e", "odd": "\\u00fc \u0022 \u202e \ud83d"}')
    chat.record_output("c1", r"\u00fc" * 4000)
    chat.append([user(r"What is \u00e9?")], CHAT)

    page = visitor.open(TIMELINE, id="a")

    assert r'{"to": "Müller <b>", "odd": "\\u00fc \u0022 \u202e \ud83d"}' in page.text and r"\u00e9?" in page.text
    assert "ü" * 4000 in page.text and "Not shown in full" not in page.text


@pytest.mark.parametrize(("word", "version"), [("question", 1), ("argument", 2), ("result", 4)])
def test_a_hit_opens_at_its_event_with_its_passage_however_far_in(scene, visitor, word, version):
    def far(word):
        return f"{FILLER}the {word}s <end>"

    messages = [user(far("question")), calls("c1", arguments=json.dumps(far("argument"))), output("c1", far("result"))]
    scene.store.conversation("a").append(messages + [user()] * 300, CHAT)

    address = visitor.open("/console/conversations", q=word).links["a"]

    assert address.endswith(f"#v{version}")
    assert f"the <mark>{word}s</mark> &lt;end&gt;" in visitor.open(address).html


def test_a_calls_headings_follow_its_settlement_in_a_fork_too(scene, visitor):
    chat = scene.doubt("a")
    chat.fork("copy")
    assert "may have run" in visitor.open(TIMELINE, id="a").text

    for ran, verdict in ((True, "settled: ran"), (False, "settled: did not run")):
        chat.settle("c1", ran=ran, correct=not ran)
        for id in ("a", "copy"):
            text = visitor.open(TIMELINE, id=id).text
            assert f"Call charge {verdict}" in text and f"scope {verdict}" in text and "· may have run" not in text
            assert ("superseded by" in text) == (not ran)
