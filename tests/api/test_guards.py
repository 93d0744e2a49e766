import logging

from tests.support.chat import user
from tests.support.http import C, client, make_key, ok, post_messages, refused
from tests.support.servers import wait_until
from turnlog.api.metrics import Metrics
from turnlog.services.operations.base import Operation


def test_without_keys_a_foreign_host_is_refused(http):
    for host in ["turnlog.example", "localhost.example:8000", "127.0.0.1.example", "", "localhost:80@example"]:
        for path in ["/v1/conversations", "/", "/metrics"]:
            assert refused(http.get(path, headers={"host": host})) == (403, "forbidden")
    for host in ["localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:8000", "[::1]"]:
        ok(http.get("/v1/conversations", headers={"host": host}))


def test_without_keys_a_request_that_a_proxy_brought_from_another_host_is_refused(http):
    assert refused(http.get("/v1/conversations", headers={"x-forwarded-for": "192.0.2.1"})) == (403, "forbidden")


def test_with_keys_any_host_name_will_do(serve, sqlite_db):
    key = make_key(sqlite_db)
    with client(serve(sqlite_db), key) as http:
        ok(http.get("/v1/conversations", headers={"host": "turnlog.example", "x-forwarded-for": "192.0.2.1"}))


def test_a_write_that_a_web_page_could_send_unasked_is_refused(http):
    for media_type in ["text/plain", "application/x-www-form-urlencoded", "text/plain; application/json", None]:
        response = http.post(C + "/turns", content="{}", headers={"content-type": media_type} if media_type else {})
        assert refused(response) == (415, "unsupported_media_type")
    assert refused(http.get(C)) == (404, "unknown_conversation")
    ok(http.post(C + "/turns", content="{}", headers={"content-type": "Application/JSON; charset=utf-8"}))


def test_no_other_origin_is_granted_access(http):
    preflight = http.options(C, headers={"origin": "http://page.example", "access-control-request-method": "DELETE"})
    assert preflight.status_code == 405
    assert "access-control-allow-origin" not in preflight.headers


def test_an_unexpected_error_is_a_problem_and_its_words_stay_out_of_the_log(serve, sqlite_db, monkeypatch, caplog):
    def fail(self, engine, caller, address, command):
        try:
            raise KeyError(command.messages[0]["content"])
        except KeyError as error:
            raise RuntimeError(command.messages) from error

    key, secret = make_key(sqlite_db), "card 4242"
    monkeypatch.setattr(Operation, "prepare", fail)
    caplog.set_level(logging.DEBUG)
    with client(serve(sqlite_db), key) as http:
        response = post_messages(http, user(secret))
        ok(http.get("/healthz"))
    assert refused(response) == (500, "internal_error")
    assert all(word in caplog.text for word in ["append failed", "RuntimeError", "KeyError", "in fail"])
    assert secret not in caplog.text + response.text
    assert key not in caplog.text


def test_an_unexpected_error_outside_the_operations_is_a_problem_too(http, monkeypatch, caplog):
    secret = "card 4242"
    monkeypatch.setattr(Metrics, "render", lambda self: {}[secret])
    assert refused(http.get("/metrics")) == (500, "internal_error")
    wait_until(lambda: "metrics failed" in caplog.text)
    assert "KeyError" in caplog.text and secret not in caplog.text
