"""The inbox, decisions and a worker's routes, as a client in any language uses them."""

import re
import subprocess
from functools import partial
from itertools import count

import pytest

from tests.support.chat import CHAT, answer, calls, user
from tests.support.http import C, client, listening, make_key, ok, post_messages, refused
from tests.support.paths import ROOT

INPUT = {"format": CHAT, "messages": [user()], "agent": "support"}
AGENT = {"agent": "support"}


def send(http, **fields):
    return http.post(C + "/inbox", json=INPUT | fields)


def take_up(http):
    return ok(http.post(C + "/take-up", json=AGENT))["turn"]["turn_id"]


def listed(http, **query):
    return [found["id"] for found in ok(http.get("/v1/conversations", params=query))["conversations"]]


def test_the_references_worker_answers_a_message(http):
    section = (ROOT / "docs/reference/http.md").read_text().partition("## A worker over HTTP")[2]
    script = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1].replace("http://127.0.0.1:8000", str(http.base_url))
    printed = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=True, timeout=60).stdout
    assert '"conversations":[{"id":"ticket-43"' in printed and '"code"' not in printed
    transcript = ok(http.get("/v1/conversations/ticket-43/transcript", params={"format": CHAT}))
    assert [message["content"] for message in transcript["messages"]] == ["Where is order 7?", "It ships today."]
    assert listed(http, needs_answer=True) == [] and ok(http.get("/v1/conversations/ticket-43"))["turn_id"] is None


def test_bad_input_is_refused_by_name_and_stores_nothing(http):
    taken = ok(send(http))["id"]
    turn = take_up(http)
    ok(post_messages(http, calls("a", "b"), waiting=["b"], turn_id=turn))
    before = ok(http.get(C + "/events"))
    invalid = (422, "invalid_request")
    for response, expected, cause in [
        (send(http, mode="later"), invalid, "mode"),
        (send(http, agent=None), invalid, "agent"),
        (send(http, agent="a\nb"), invalid, "agent"),
        (send(http, agent="a" * 101), invalid, "100"),
        (send(http, context="x" * 20_000), invalid, "16384"),
        (send(http, messages=[answer()]), invalid, "user's"),
        (send(http, messages=[{"role": "wizard"}]), (422, "invalid_message"), "wizard"),
        (http.delete(f"{C}/inbox/{taken}"), (409, "not_in_inbox"), "taken up"),
        (http.delete(C + "/inbox/in_9_x"), (404, "unknown_input"), "in_9_x"),
        (http.post(C + "/take-up", json={}), invalid, "agent"),
        (http.post(C + "/take-up", json=AGENT | {"max_tries": 0}), invalid, "max_tries"),
        (http.post(C + "x/take-up", json=AGENT), (404, "unknown_conversation"), "cx"),
        (http.post(C + "x/inbox", json=INPUT | {"messages": []}), (404, "unknown_conversation"), "cx"),
        (http.post(C + "/calls/a/approve", json={}), (409, "conflict"), "does not wait"),
        (http.post(C + "/calls/z/approve", json={}), (404, "unknown_call"), "z"),
        (http.post(C + "/calls/b/deny", json={"note": "x" * 4001}), invalid, "note"),
        (http.post(C + "/calls/a/children", json={"turn_id": turn, "child": "c"}), invalid, "parent"),
        (
            http.post(C + "/calls/a/children", json={"turn_id": turn, "child": "x" * 201}),
            (422, "limit_exceeded"),
            "200",
        ),
        (http.post(f"{C}/turns/{turn}/give-up", json={}), invalid, "error"),
        (http.post(C + "/turns/turn_9_x/leave", json={}), (404, "unknown_turn"), "turn_9_x"),
        (http.get("/v1/conversations?agent=support"), invalid, "needs_answer"),
        (http.get("/v1/conversations?needs_answer=true&given_up=true"), invalid, "different lists"),
        (http.get("/v1/conversations?needs_answer=true&cursor=x"), invalid, "cursor"),
    ]:
        assert refused(response) == expected and cause in response.json()["detail"], response.text
    assert ok(http.get(C + "/events")) == before and listed(http) == ["c"]


def test_a_full_inbox_takes_more_once_an_input_is_withdrawn(http):
    first, *_ = (ok(send(http))["id"] for _ in range(100))
    assert refused(send(http)) == (422, "inbox_full")
    ok(http.delete(f"{C}/inbox/{first}"))
    assert ok(send(http))["queued"]


def test_each_write_gives_its_first_answer_again_under_its_key(serve, db):
    def twice(method, path, **body):
        request = partial(http.request, method, C + path, json=body, headers={"idempotency-key": str(next(keys))})
        first = ok(request())
        version = ok(http.get(C))["version"]
        assert (ok(request()), ok(http.get(C))["version"]) == (first, version), path
        return first

    keys = count()
    with client(serve(db)) as http:
        twice("POST", "/inbox", **INPUT, context={"user": 7})
        twice("DELETE", "/inbox/" + twice("POST", "/inbox", **INPUT)["id"])
        turn = twice("POST", "/take-up", **AGENT)["turn"]
        assert turn["context"] == {"user": 7}
        ok(post_messages(http, calls(*"abc"), waiting=[*"ab"], turn_id=turn["turn_id"]))
        twice("POST", "/calls/a/approve")
        twice("POST", "/calls/b/deny", note="No.")
        twice("POST", "/calls/c/children", turn_id=turn["turn_id"], child="sub")
        (inner,) = ok(post_messages(http, calls("d"), waiting=["d"], to="/v1/conversations/sub"))["open_calls"]
        twice("POST", f"/calls/{inner['key']}/approve")
        twice("POST", f"/turns/{turn['turn_id']}/leave")
        twice("POST", f"/turns/{take_up(http)}/give-up", error="It is down.")


def test_another_tenants_worker_finds_nothing_and_decides_nothing(serve, db):
    ours, theirs, url = make_key(db, "acme", "writer"), make_key(db, "zeta", "writer"), serve(db)
    with client(url, ours) as acme, client(url, theirs) as zeta:
        ok(send(acme))
        ok(acme.post(f"{C}/turns/{take_up(acme)}/give-up", json={"error": "It is down."}))
        waiting = ok(send(acme))["id"]
        (call,) = ok(post_messages(acme, calls("a"), waiting=["a"], to=C + "2"))["open_calls"]
        before = ok(acme.get("/v1/conversations"))

        turn = ok(zeta.post(C + "/turns", json={}))["turn_id"]  # in a conversation of its own, with the same id
        ok(post_messages(zeta, calls("z"), turn_id=turn))
        ok(zeta.post(C + "/calls/z/children", json={"turn_id": turn, "child": "c2"}))
        assert ok(zeta.get(C + "/inbox"))["inputs"] == ok(zeta.get(C + "/waiting-calls"))["calls"] == []
        assert refused(zeta.delete(f"{C}/inbox/{waiting}")) == (404, "unknown_input")
        assert refused(zeta.post(f"{C}/calls/{call['key']}/approve", json={})) == (404, "unknown_call")
        for query in ({"needs_answer": True}, {"needs_answer": True, **AGENT}, {"given_up": True}):
            assert (listed(acme, **query), listed(zeta, **query)) == (["c"], [])
        assert ok(acme.get("/v1/conversations")) == before


@pytest.mark.parametrize("feed", [C + "/feed", "/v1/feed?start=beginning"])
def test_the_feeds_tell_of_input_and_of_a_give_up(http, feed):
    ok(send(http))
    ok(http.post(f"{C}/turns/{take_up(http)}/give-up", json={"error": "It is down."}))
    with listening(http, feed) as listener:
        events = listener.take(6)
    types = ["InputSent", "MessageQueued", "TurnBegan", "MessageAppended", "TurnEnded", "AnswerGivenUp"]
    assert [event["type"] for event in events] == types
    assert events[1]["data"]["message"] == user() and events[-1]["data"]["error"] == "It is down."


def test_a_worker_closes_a_dead_turns_calls_as_the_reference_says(http, clock):
    ok(send(http))
    dead = ok(http.post(C + "/take-up", json=AGENT | {"claims": True}))["turn"]["turn_id"]
    ok(post_messages(http, calls("a", "b"), turn_id=dead))
    ok(http.post(C + "/calls/a/start", json={"turn_id": dead}))
    clock.advance(31)

    turn = ok(http.post(C + "/take-up", json=AGENT | {"claims": True}))["turn"]
    own = {"turn_id": turn["turn_id"]}
    assert (turn["resumes"], [call["state"] for call in turn["open_calls"]]) == (dead, ["running", "issued"])
    ok(http.post(C + "/calls/a/abort", json=own | {"reason": "hanging", "may_have_run": True}))
    ok(http.post(C + "/calls/b/start", json=own))
    ok(http.put(C + "/calls/b/output", json=own | {"output": "Done."}))
    version = ok(http.get(C + "/transcript", params={"format": CHAT}))["version"]
    ok(send(http, mode="steer"))
    ok(post_messages(http, answer(), based_on=version, **own))
    ok(http.post(f"{C}/turns/{turn['turn_id']}/end", json={}))
    assert listed(http, needs_answer=True) == ["c"]
