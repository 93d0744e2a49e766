import json
import socket
from urllib.parse import quote

from tests.support.chat import CHAT, calls, output, user
from tests.support.http import C, client, ok, post_messages, post_raw, refused
from turnlog.domain.limits import Limits


def body(*messages, **fields):
    return json.dumps({"format": CHAT, "messages": messages, **fields}).encode()


def nested(depth):
    return b'{"format":"openai-chat","messages":[{"role":"user","content":"x","deep":%b%b}]}' % (
        b"[" * depth,
        b"]" * depth,
    )


REFUSALS = [
    (b'{"format": "openai-chat", "messages": [', 400, "malformed_json", "not valid JSON"),
    (b'{"format": "\xff"}', 400, "malformed_json", "utf-8"),
    (body(user() | {"score": float("nan")}), 400, "malformed_json", "NaN"),
    (body(user() | {"score": 1}).replace(b": 1", b": 1e999"), 422, "invalid_request", "inf"),
    (b"[]", 422, "invalid_request", "JSON object"),
    (body(), 422, "invalid_request", "messages"),
    (body(user(), format="morse"), 422, "invalid_request", "format"),
    (body(user(), expected_versoin=3), 422, "invalid_request", "expected_versoin"),
    (body(user(), {"role": "wizard", "content": "x"}), 422, "invalid_message", "wizard"),
    (body(user(), output("nobody")), 404, "unknown_call", "nobody"),
    (body(user(), output("a", "another")), 409, "already_answered", "another output"),
    (body(user(), expected_version=1), 409, "version_conflict", "version 4"),
    (body(*[user()] * 1001), 422, "limit_exceeded", "1000"),
    (body(user(), response_id="r" * 201), 422, "limit_exceeded", "200"),
    (nested(129), 422, "limit_exceeded", "128"),
    (nested(100_000), 422, "limit_exceeded", "deep"),
]


def test_bad_input_gets_a_problem_that_names_the_cause_and_writes_nothing(http):
    ok(post_messages(http, user(), calls("a"), output("a")))
    before = ok(http.get(C + "/events"))
    for sent, status, code, cause in REFUSALS:
        response = post_raw(http, sent)
        assert refused(response) == (status, code), sent[:100]
        assert cause in response.json()["detail"]
    assert ok(http.get(C + "/events")) == before


def test_a_refused_first_append_creates_no_conversation(http):
    assert refused(post_messages(http, user(), output("nobody"))) == (404, "unknown_call")
    assert refused(http.get(C)) == (404, "unknown_conversation")


def test_awkward_values_come_back_exactly(serve, db):
    odd = user("a\x00b\u2028") | {"z": 10**40, "a": {"_type_": "x", "_data_": -(2**63) - 1}}
    large = "é" * 3_000_000
    with client(serve(db)) as http:
        ok(post_messages(http, odd, calls("a")))
        ok(http.put(C + "/calls/a/output", json={"output": large}))
        messages = ok(http.get(C + "/transcript", params={"format": CHAT}))["messages"]
    assert json.dumps(messages[0]) == json.dumps(odd)
    assert messages[2]["content"] == large


def test_a_lone_surrogate_is_stored_and_replaced_only_when_rendered(http):
    ok(post_raw(http, body(user("a\ud83db"))))
    assert ok(http.get(C + "/events"))["events"][0]["data"]["message"]["content"] == "a\ud83db"
    assert ok(http.get(C + "/transcript", params={"format": CHAT}))["messages"] == [user("a\ufffdb")]


def test_an_id_may_be_any_printable_text(http):
    ids = ["a/b", "a%2Fb", "a/messages", "?#& +", "日本語", "<script>", "x" * 200]
    for id in ids:
        ok(post_messages(http, user(id), to="/v1/conversations/" + quote(id, safe="")))
    assert [found["id"] for found in ok(http.get("/v1/conversations"))["conversations"]] == sorted(ids)
    for id in ["x" * 201, "a%00b", "a%0Ab", "%FF"]:
        assert post_messages(http, user(), to="/v1/conversations/" + id).status_code == 422


def test_bad_queries_and_paths_get_problems_too(http):
    for query in ["limit=0", "state=lost", "cursor=x", "cursor=W10", "older_than_seconds=nan", "stat=open"]:
        assert refused(http.get("/v1/calls?" + query)) == (422, "invalid_request")
    assert refused(http.get("/v1/nothing")) == (404, "not_found")
    assert refused(http.put(C)) == refused(http.post(C + "/feed")) == (405, "method_not_allowed")
    assert http.put(C).headers["allow"] == "DELETE, GET, PATCH"


def test_the_limits_can_be_set_and_hold_to_the_byte(serve, sqlite_db):
    with client(serve(sqlite_db, limits=Limits(max_bytes=300, max_depth=3, max_messages=2, max_id_length=4))) as http:
        ok(post_raw(http, body(user(), user()).ljust(300)))
        ok(post_raw(http, nested(2)))
        assert refused(post_raw(http, body(user()).ljust(301))) == (413, "too_large")
        assert refused(post_raw(http, iter([b" " * 200, body(user()).ljust(101)]))) == (413, "too_large")
        assert refused(post_raw(http, nested(3))) == (422, "limit_exceeded")
        assert refused(post_messages(http, user(), user(), user())) == (422, "limit_exceeded")
        assert refused(post_messages(http, user(), to=C + "1234")) == (422, "limit_exceeded")


def test_too_large_a_request_is_refused_before_its_body_is_sent(http):
    with socket.create_connection((http.base_url.host, http.base_url.port), timeout=60) as connection:
        head = f"POST {C}/messages HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
        connection.sendall(f"{head}content-length: {32 * 1024 * 1024 + 1}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
