import pytest

from tests.console.scenes import Scene, Visitor, on_one_database
from tests.support.servers import wait_until
from turnlog.console import ROUTES

REPAIR, ABORT, SIGN_IN = "/console/repair", "/console/abort", "/console/sign-in"


@on_one_database
def test_once_a_key_exists_every_page_asks_for_one(scene, visitor):
    scene.hang("secret-id")
    assert "secret-id" in visitor.open().text
    scene.keyring.create("default", "admin", "ops")
    token = visitor.open().forms[SIGN_IN]["csrf"]

    for method, path, _ in ROUTES:
        fields = {"id": "secret-id", "call": "c1", "csrf": token, "span": "bad"}
        response = visitor.http.request(method, path, **{"params" if method == "GET" else "data": fields})
        assert response.url.path == SIGN_IN or (method, response.status_code) == ("POST", 401), path
        assert "charge" not in response.text, path


def test_a_session_works_on_every_replica_until_its_key_is_revoked(scene, visitor, db, serve):
    key = scene.keyring.create("default", "reader", "ana")
    assert "ana (reader)" in visitor.sign_in(key).text
    replica = serve(db)

    assert "ana (reader)" in visitor.open(replica).text
    scene.keyring.revoke("ana")

    assert SIGN_IN in visitor.open(replica).forms
    assert "turnlog_key" not in visitor.http.cookies
    refused = visitor.sign_in(key)
    assert refused.status == 401 and key not in refused.html


@on_one_database
def test_signing_in_leads_back_to_a_page_of_the_console_only(scene, visitor):
    scene.hang("a/b c")
    key = scene.keyring.create("default", "reader", "ana")

    page = visitor.sign_in(key, "/console/conversation?id=a%2Fb+c")
    assert "Timeline" in page.text
    form = visitor.submit(page, "/console/sign-out")
    assert SIGN_IN in visitor.open().forms

    for elsewhere in ("//example.invalid", "https://example.invalid/", "/\\example.invalid", "/?a\r\nb: c"):
        fields = form.forms[SIGN_IN] | {"key": key, "next": elsewhere}
        assert visitor.http.post(SIGN_IN, data=fields, follow_redirects=False).headers["location"] == "/"


@on_one_database
def test_behind_tls_the_cookie_is_secure_and_bound_to_the_host(scene, visitor):
    key, token = scene.keyring.create("default", "reader", "ana"), "0" * 32
    headers = {"x-forwarded-proto": "https", "cookie": f"__Host-turnlog_csrf={token}"}

    response = visitor.http.post(SIGN_IN, data={"key": key, "csrf": token}, headers=headers, follow_redirects=False)

    assert response.headers["set-cookie"] == (
        f"__Host-turnlog_key={key}; HttpOnly; Max-Age=43200; Path=/; SameSite=lax; Secure"
    )


def test_another_tenants_conversation_is_nowhere(scene, visitor, clock):
    theirs = Scene(scene.engine, "other").hang("theirs", "c1", "c2", name="their_tool")
    theirs.abort("c2", "hanging")
    scene.hang("ours")
    clock.advance(601)
    visitor.sign_in(scene.keyring.create("default", "admin", "ops"))

    for page in (
        "",
        "calls",
        "calls?show=aborted",
        "unsettled",
        "unsettled?format=csv",
        "conversations",
        "conversations?q=Hello",
        "repair",
    ):
        path = f"/console/{page}"
        assert "their" not in visitor.open(path).html, path
    assert "theirs" not in visitor.open("/console/conversations", q="t").html
    for path in ("/console/conversation", "/console/event", REPAIR, ABORT):
        assert visitor.open(path, id="theirs", call="c1").status == 404, path
    done = visitor.repair(visitor.open(REPAIR), named='{"theirs": 1}')
    key = theirs.call("c2").idempotency_key
    refused = visitor.http.post("/console/settle", data=done.forms["/console/sign-out"] | {f"ran@{key}": "no"})
    assert refused.status_code == 409 and "their" not in refused.text
    assert visitor.open("/console/correct", key=key).status == 404
    assert (theirs.call("c1").state, theirs.call("c2").settled) == ("issued", None)

    visitor.sign_in(scene.keyring.create("other", "admin", "them"))
    assert visitor.open(done.url).status == 404


@on_one_database
def test_each_role_mends_only_what_it_may_through_the_api(scene, visitor, url, clock):
    stale = scene.hang("stale")
    clock.advance(601)
    leased = scene.hang("leased", turn_id=scene.begin("leased"))
    admin = Visitor(url)
    admin.sign_in(scene.keyring.create("default", "admin", "root"))
    one, every = admin.open(REPAIR, id="stale"), admin.open(REPAIR)
    sooner, abort = admin.open(REPAIR, id="stale", older_than="1s"), admin.open(ABORT, id="leased", call="c1")
    admin.http.close()

    def statuses(role):
        token = visitor.sign_in(scene.keyring.create("default", role, role)).forms["/console/sign-out"]["csrf"]
        sent = [visitor.submit(abort, ABORT, csrf=token, reason="cancelled", override="true")]
        return [page.status for page in sent + [visitor.submit(p, REPAIR, csrf=token) for p in (every, sooner, one)]]

    assert statuses("reader") == [403, 403, 403, 403]
    assert not {"Preview repair", "Abort…"} & visitor.open("/console/conversation", id="stale").links.keys()
    assert statuses("writer") == [403, 403, 403, 200]
    wait_until(lambda: stale.call("c1").state == "aborted")
    assert stale.events()[-1].data["actor"] == "writer"
    assert leased.call("c1").state == "issued"


@on_one_database
@pytest.mark.parametrize("with_keys", [False, True])
def test_a_form_needs_its_token_and_its_own_origin(scene, visitor, url, clock, with_keys):
    chat = scene.hang("a")
    clock.advance(601)
    if with_keys:
        visitor.sign_in(scene.keyring.create("default", "admin", "ops"))
    page = visitor.open(REPAIR)

    for token in ("", "f" * 32, "é"):
        assert visitor.submit(page, REPAIR, csrf=token).status == 403
    for name, value in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
    ]:
        assert visitor.submit(page, REPAIR, {name: value}).status == 403
    for path in [path for method, path, _ in ROUTES if method == "POST"]:
        assert visitor.http.post(path).status_code == 403
    assert chat.call("c1").state == "issued"

    visitor.submit(page, REPAIR, {"origin": url})
    assert wait_until(lambda: chat.call("c1").state == "aborted")


@on_one_database
def test_every_answer_forbids_scripts_and_frames_and_none_is_in_the_spec(scene, visitor):
    scene.hang("a")
    for method, path, _ in ROUTES:
        headers = visitor.http.request(method, path, params={"id": "a"}, follow_redirects=False).headers
        policy = headers["content-security-policy"]
        assert policy.startswith("default-src 'none'") and "frame-ancestors 'none'" in policy, path
        assert "script" not in policy and "unsafe" not in policy
        assert (headers["cache-control"], headers["x-content-type-options"]) == ("no-store", "nosniff")

    paths = visitor.http.get("/openapi.json").json()["paths"]
    assert not [path for path in paths if path == "/" or path.startswith("/console")]
    assert visitor.http.get("/console/static/..%2Fvisit.py").status_code == 404


@on_one_database
@pytest.mark.parametrize(
    ("tenant", "name", "told"),
    [("other", "ana", "for the tenant default"), ("default", "bob", "under another sign-in")],
)
def test_no_form_can_be_sent_under_another_sign_in(scene, visitor, clock, tenant, name, told):
    chats = [one.hang("a", "c1", "c2") for one in (scene, Scene(scene.engine, "other"))]
    for chat in chats:
        chat.abort("c2", "hanging")
    clock.advance(601)
    visitor.sign_in(own_key := scene.keyring.create("default", "admin", "ana"))
    forms = {
        REPAIR: (visitor.open(REPAIR), {}),
        ABORT: (visitor.open(ABORT, id="a", call="c1"), {"reason": "cancelled", "note": "Typed."}),
        "/console/settle": (visitor.open("/console/unsettled"), {"ran": "yes", "note": "Typed."}),
        "/console/export": (visitor.open("/console/export"), {"pasted": "Typed."}),
    }
    assert {path for method, path, _ in ROUTES if method == "POST"} == {*forms, SIGN_IN, "/console/sign-out"}
    versions = [chat.info().version for chat in chats]
    visitor.sign_in(scene.keyring.create(tenant, "admin", name))

    for action, (page, typed) in forms.items():
        refused = visitor.submit(page, action, **typed)
        assert refused.status == 409 and f"Nothing was saved This form was shown {told}" in refused.text
        assert ("Typed." in refused.text) == bool(typed)
    assert [chat.info().version for chat in chats] == versions

    visitor.sign_in(own_key)
    assert "is settled" in visitor.submit(forms["/console/settle"][0], "/console/settle", ran="yes").text
