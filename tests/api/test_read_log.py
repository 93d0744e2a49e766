"""Who read what."""

import json
import logging
import re

import pytest

from tests.api.test_keys import routes, visit
from tests.support.chat import CHAT, calls, user
from tests.support.http import C, client, keyring_of, listening, make_key, ok, post_messages, refused
from turnlog.api.logs import JsonFormatter, TextFormatter
from turnlog.console import ROUTES
from turnlog.services import read_log

WORD = "aubergine"


@pytest.fixture
def key(sqlite_db):
    return make_key(sqlite_db, name="web")


@pytest.fixture
def http(serve, sqlite_db, key):
    with client(serve(sqlite_db), key) as opened:
        opened.headers["turnlog-actor"] = "Zo%C3%AB"
        for id in "cd":
            ok(post_messages(opened, user(WORD), calls("a", arguments=f'"{WORD}"'), to=f"/v1/conversations/{id}"))
        yield opened


@pytest.fixture
def reads(caplog):
    """Give the fields of the lines since the last look. None of them may hold content."""
    caplog.set_level(logging.INFO, "turnlog.reads")

    def take():
        records = [record for record in caplog.records if record.name == "turnlog.reads"]
        caplog.clear()
        assert not any(WORD in JsonFormatter().format(record) for record in records)
        return [record.fields for record in records]

    return take


def sign_in(http, key, person):
    token = re.search(r'name="csrf" value="(\w+)"', http.get("/console/sign-in").text)[1]
    http.post("/console/sign-in", data={"csrf": token, "key": key, "person": person})


def test_every_read_names_the_key_the_person_the_route_and_the_conversation(http, key, reads):
    with http.stream("POST", C + "/turns", json={"on_busy": "interrupt"}) as begun:
        turn = json.loads(begun.read())["turn_id"]
    ok(http.post(f"{C}/turns/{turn}/stream", json={"chunks": [WORD]}))
    assert reads() == []
    who = {"tenant": "acme", "key": "web", "key_id": key.split("_")[1], "actor": "Zoë"}
    for method, path, spec in routes(http):
        if method == "GET" or path.endswith(("/sync", "/doubts")):
            status, _ = visit(http, method, path, spec, conversation_id="c")
            conversation = "c" if "{conversation_id}" in path else None
            expected = who | {"route": f"{method} {path}", "status": status, "conversation_id": conversation}
            (line,) = reads()
            assert expected.items() <= line.items()


@pytest.mark.parametrize("path", ["calls", "conversations", "events", f"search?query={WORD}&wait_seconds=10"])
def test_a_list_names_the_conversations_that_it_showed(http, reads, path):
    ok(http.get(f"/v1/{path}"))
    assert [sorted(line["shown"]) for line in reads()] == [["c", "d"]]


def test_a_long_list_takes_several_lines_and_a_filter_takes_none(http, reads, monkeypatch):
    monkeypatch.setattr(read_log, "IDS_PER_LINE", 1)
    ok(http.get("/v1/conversations"))
    ok(http.get("/v1/conversations", params={"metadata": json.dumps({WORD: WORD}), "owner": WORD, "prefix": WORD}))
    assert [line["shown"] for line in reads()] == [["c"], ["d"], []]


def test_an_export_names_the_person_and_their_conversations(http, sqlite_db, reads):
    for id in "cd":
        ok(http.patch(f"/v1/conversations/{id}", json={"owner": "d"}))
    admin = {"authorization": f"Bearer {make_key(sqlite_db, role='admin')}"}
    ok(http.get("/v1/owners/d/export", headers=admin))
    assert [(line["owner"], line["conversation_id"], line["shown"]) for line in reads()] == [("d", None, ["c", "d"])]


def test_a_poll_that_finds_nothing_is_not_logged(http, reads):
    end = ok(http.get("/v1/events"))["position"]
    reads()
    polls = [f"/v1/events?after={end}", C + "/chunks", C + "/draft?after=:0:0"]
    for path in ("/v1/conversations?needs_answer=true", *polls):
        ok(http.get(path))
    assert reads() == []


def test_a_tenants_feed_names_each_conversation_once(http, reads):
    with listening(http, "/v1/feed?start=beginning") as feed:
        feed.take(6)
        for id in "ce":
            ok(http.patch(f"/v1/conversations/{id}", json={"title": WORD}))
        feed.take(2)
    assert [line["shown"] for line in reads()] == [[], ["c", "d"], ["e"]]


def test_refused_reads_are_logged(http, sqlite_db, reads):
    reader, revoked = make_key(sqlite_db, role="reader", name="ro"), make_key(sqlite_db)
    with keyring_of(sqlite_db) as keyring:
        keyring.revoke(revoked)
    for secret in (reader, revoked, WORD):
        http.post(C + "/sync", json={"format": CHAT, "messages": []}, headers={"authorization": f"Bearer {secret}"})
    assert [(line["status"], line["key"], line["key_id"], line["conversation_id"]) for line in reads()] == [
        (403, "ro", reader.split("_")[1], "c"),
        (401, None, revoked.split("_")[1], "c"),
        (401, None, None, "c"),
    ]


@pytest.mark.parametrize("values", [[""], ["a%0Ab"], ["%FF"], ["x" * 201], ["ann", "bob"]])
def test_a_bad_actor_is_refused(http, reads, values):
    response = http.get(C, headers=[("turnlog-actor", value) for value in values])
    assert refused(response)[0] == 422 and "actor" in response.json()["detail"].lower()
    assert [(line["status"], line["key"], line["actor"]) for line in reads()] == [(422, "web", None)]


@pytest.mark.parametrize("formatter", [TextFormatter(), JsonFormatter()])
def test_an_id_stays_text_on_one_line(http, reads, caplog, formatter):
    http.get("/v1/conversations/a%0D%0ARead%20%E2%80%A8%1B%FF%25s" + "x" * 5000, headers={"turnlog-actor": "a' key='b"})
    (line,) = [formatter.format(record) for record in caplog.records if record.name == "turnlog.reads"]
    assert line.isprintable() and len(line) < 2500
    assert """actor="a' key='b" """ in (json.loads(line)["message"] if line.startswith("{") else line)


def test_the_consoles_pages_are_logged_with_the_person_who_signed_in(http, key, reads):
    http.get("/console/conversation?id=c")
    assert [(line["status"], line["key"], line["conversation_id"]) for line in reads()] == [(401, None, "c")]
    sign_in(http, WORD, "ann")
    sign_in(http, key, "Änn; B")
    assert [(line["status"], line["actor"]) for line in reads()] == [(401, None), (303, "Änn; B")]
    for method, path, _ in ROUTES:
        if method == "GET" and "sign" not in path:
            http.get(path, params={"id": "c"})
            assert [(line["key"], line["actor"], line["conversation_id"]) for line in reads()] == [
                ("web", "Änn; B", "c")
            ]
    for page in ("/", "/console/calls", "/console/conversations", f"/console/conversations?q={WORD}"):
        http.get(page)
        assert [sorted(line["shown"]) for line in reads()] == [["c", "d"]], page


def test_what_is_done_in_the_console_names_the_person_who_signed_in(http, key):
    call = ok(http.post(C + "/calls/a/abort", json={"reason": "hanging"}))
    sign_in(http, key, "bob")
    for person, actor in (("", "web"), ("ann", "web|ann")):
        token = http.cookies["turnlog_csrf"]
        http.post("/console/sign-in", data={"csrf": token, "key": key, "person": person})
        assert f"<bdi>{actor}</bdi>" in http.get("/").text
    token = re.search(r'name="csrf" value="(.+?)"', http.get("/console/unsettled").text)[1]
    http.post("/console/settle", data={"csrf": token, f"ran@{call['idempotency_key']}": "no"})
    settled = [event for event in ok(http.get(C + "/events"))["events"] if event["type"] == "CallSettled"]
    assert [event["data"]["actor"] for event in settled] == ["web|ann"]
