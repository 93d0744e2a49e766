import re
from types import SimpleNamespace

import pytest

from tests.support.chat import calls, user
from tests.support.http import C, client, keyring_of, listening, make_key, ok, post_messages, refused
from tests.support.servers import wait_until
from turnlog.services.operations.base import ROLES
from turnlog.storage.queries.keys import KeyQueries

PUBLIC = {"/healthz", "/readyz", "/metrics"}
SECRET = "acme-only"


def routes(http):
    for path, methods in ok(http.get("/openapi.json"))["paths"].items():
        for method, spec in methods.items():
            if path not in PUBLIC:
                yield method.upper(), path, spec


def example(name, schema):
    """A value for a required field of any route, so that a request gets as far as the conversation."""
    if name == "messages":
        return [user()]
    if "enum" in schema:
        return "stale" if name == "scope" else schema["enum"][0]
    return {"integer": 1, "number": 1, "boolean": False, "array": [], "object": {}}.get(schema.get("type"), "x")


def visit(http, method, path, spec, **ids):
    """Send a well-formed request, and return its status and its body. A feed's body is left unread."""
    schema = spec.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema")
    body = schema and {name: example(name, schema["properties"][name]) for name in schema.get("required", ())}
    if body and (shown := spec["requestBody"]["content"]["application/json"]["example"]).keys() == body.keys():
        body = shown
    if body and "agent" in schema["properties"]:
        body = body | {"agent": "x"}
    required = [p for p in spec["parameters"] if p["in"] == "query" and p["required"]]
    query = {p["name"]: example(p["name"], p["schema"]) for p in required}
    url = re.sub(r"\{(\w+)\}", lambda name: ids.get(name[1], "x"), path)
    with http.stream(method, url, params=query, json=body) as response:
        streams = response.headers["content-type"].startswith("text/event-stream")
        return response.status_code, "" if streams else response.read().decode()


def least_role(method, path):
    """The rule in words of its own, and not as the routes declare it."""
    if (method == "DELETE" and "/inbox/" not in path) or path.startswith("/v1/admin/") or path.endswith("/hold"):
        return "admin"
    return "writer" if method != "GET" and path.startswith("/v1/conversations/") else "reader"


@pytest.mark.parametrize("expires_at", ["2001-01-01T00:00:00Z", "2999-01-01T00:00:00Z", ""])
def test_only_an_admin_sets_or_clears_an_expiry(serve, sqlite_db, expires_at):
    writer, admin, url = make_key(sqlite_db, role="writer"), make_key(sqlite_db, role="admin"), serve(sqlite_db)
    with client(url, writer) as http:
        assert http.patch(C, json={"title": "New", "expires_at": expires_at}).status_code == 403
        assert http.get(C).status_code == 404
    with client(url, admin) as http:
        assert bool(ok(http.patch(C, json={"expires_at": expires_at}))["expires_at"]) == bool(expires_at)


def test_every_route_needs_a_key_of_its_role(serve, sqlite_db):
    keys = {role: make_key(sqlite_db, role=role) for role in ROLES}
    revoked = make_key(sqlite_db)
    with keyring_of(sqlite_db) as keyring:
        keyring.revoke(revoked)
    url = serve(sqlite_db)
    with client(url) as nobody:
        walked = list(routes(nobody))
    assert len(walked) >= 30
    for key in [None, "tl_unknown", keys["admin"][:-1], revoked]:
        with client(url, key) as http:
            assert {visit(http, *route)[0] for route in walked} == {401}
    for role, key in keys.items():
        with client(url, key) as http:
            for method, path, spec in walked:
                assert ROLES.index(spec["x-role"]) >= ROLES.index(least_role(method, path)), path
                status, _ = visit(http, method, path, spec)
                allowed = ROLES.index(role) >= ROLES.index(spec["x-role"])
                assert status in ({200, 404, 409, 422} if allowed else {403}), (role, method, path)


def test_no_route_shows_or_changes_another_tenants_conversation(serve, db, clock):
    ours, theirs, url = make_key(db, "acme"), make_key(db, "zeta"), serve(db)
    with client(url, ours) as acme, client(url, theirs) as zeta:
        ok(post_messages(acme, user(SECRET), calls("a", name=SECRET), to=C + SECRET))
        turn = ok(acme.post(C + "/turns", json={}))["turn_id"]
        ok(post_messages(acme, user(SECRET), calls("a", name=SECRET), turn_id=turn))
        clock.advance(3600)
        before = db.sql("SELECT * FROM turnlog_events WHERE tenant = 'acme' ORDER BY conversation, version")
        for method, path, spec in routes(zeta):
            status, text = visit(
                zeta, method, path, spec, conversation_id="c", call="a", turn=turn, message="msg_1", file="file_1_0"
            )
            assert SECRET not in text, path
            if status == 200 and method in ("POST", "PATCH") and "{conversation_id}" in path:
                assert SECRET not in zeta.get(C + "/events").text  # it began one of its own, with the same id
                ok(zeta.delete(C))
            elif "{conversation_id}" in path:
                assert (status, "unknown_conversation" in text) == (404, True), (path, text)
        assert refused(zeta.post("/v1/admin/repair", json={"conversation_id": "c" + SECRET}))[0] == 404
        assert db.sql("SELECT * FROM turnlog_events WHERE tenant = 'acme' ORDER BY conversation, version") == before
        assert ok(acme.post("/v1/admin/repair", json={}))["aborted_total"] == 2


def test_the_first_key_closes_a_running_server_for_good(http, sqlite_db, monkeypatch):
    monkeypatch.setattr("turnlog.services.api_keys.TRUST_SECONDS", 0.05)
    ok(post_messages(http, user()))
    key = make_key(sqlite_db, "default", "reader")
    wait_until(lambda: http.get(C).status_code == 401)
    assert http.get(C).headers["www-authenticate"] == "Bearer"
    bearer = {"authorization": f"bearer {key}"}
    assert ok(http.get(C, headers=bearer))["version"] == 1
    with keyring_of(sqlite_db) as keyring:
        keyring.revoke(key)
    wait_until(lambda: http.get(C, headers=bearer).status_code == 401)
    assert refused(http.get(C)) == (401, "unauthorized")
    assert {http.get(path).status_code for path in PUBLIC} == {200}
    assert {http.head(path).status_code for path in ("/healthz", "/readyz")} == {200}


def test_a_new_key_works_at_once_and_never_lands_in_the_default_tenant(http, sqlite_db):
    assert refused(http.get(C, headers={"authorization": "Bearer for-another-server"})) == (401, "unauthorized")
    ok(http.get("/v1/calls"))
    ok(post_messages(http, user(), headers={"authorization": f"Bearer {make_key(sqlite_db, 'acme')}"}))
    assert sqlite_db.sql("SELECT tenant FROM turnlog_conversations") == [("acme",)]


def test_a_key_is_looked_up_once_a_second_however_often_it_is_used(serve, sqlite_db, monkeypatch):
    now, looks, live = [0.0], [], KeyQueries.live
    monkeypatch.setattr("turnlog.services.api_keys.time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(KeyQueries, "live", lambda keys, digest: looks.append(now[0]) or live(keys, digest))
    with client(serve(sqlite_db), make_key(sqlite_db)) as http:
        for _ in range(8):
            ok(post_messages(http, user()))
            ok(http.get(C))
            now[0] += 0.25
    assert looks == [0, 1]


def test_revoking_a_key_ends_its_feed(serve, sqlite_db, monkeypatch):
    monkeypatch.setattr("turnlog.services.api_keys.TRUST_SECONDS", 0.05)
    key = make_key(sqlite_db, role="reader")
    with client(serve(sqlite_db), key) as http, listening(http, "/v1/feed") as feed, keyring_of(sqlite_db) as keyring:
        keyring.revoke(key)
        assert [problem["code"] for problem in feed] == ["unauthorized"]


def test_only_an_admins_key_overrides_a_lease_and_its_name_goes_on_record(serve, sqlite_db):
    backend, operator = make_key(sqlite_db, role="writer", name="web"), make_key(sqlite_db, name="on-call")
    url = serve(sqlite_db)
    with client(url, backend) as writer, client(url, operator) as admin:
        turn = ok(writer.post(C + "/turns", json={}))["turn_id"]
        ok(post_messages(writer, calls("a", "b"), turn_id=turn))
        assert refused(writer.post(C + "/calls/a/abort", json={"reason": "hanging"})) == (409, "turn_in_progress")
        ok(admin.post(C + "/calls/a/abort", json={"reason": "hanging"}))
        ok(writer.post(C + "/repair", json={"scope": "own_turn", "turn_id": turn}))
        aborts = [e["data"] for e in ok(admin.get(C + "/events"))["events"] if e["type"] == "ToolCallAborted"]
    assert [(abort["actor"], abort["scope"]) for abort in aborts] == [("on-call", "admin"), ("web", "own_turn")]


@pytest.mark.parametrize(("path", "status"), [(C, 409), ("/v1/admin/conversations/c", 200)])
def test_without_keys_only_the_admin_route_overrides_a_lease(http, path, status):
    ok(post_messages(http, calls("a"), turn_id=ok(http.post(C + "/turns", json={}))["turn_id"]))
    assert http.post(path + "/calls/a/abort", json={"reason": "hanging"}).status_code == status
