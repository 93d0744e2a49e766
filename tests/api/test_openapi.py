import dataclasses
import json
import os
import re
from functools import reduce
from operator import getitem
from urllib.parse import urlencode

import jsonschema
import pytest
import schemathesis
from hypothesis import Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.support.chat import CHAT, answer, calls, user
from tests.support.http import client, listening, ok, post_messages
from tests.support.paths import ROOT
from turnlog.api.examples import EXAMPLES
from turnlog.domain.errors import TurnlogError
from turnlog.domain.events import EVENT_TYPES, Unreadable

C = "/v1/conversations/{conversation_id}"
REFERENCE = ROOT / "docs/reference/http.md"
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
# The ids that a reader of the examples copies, and where in which answer each stands.
MINTED = {
    "begin_turn": ("TURN_ID", "turn_id"),
    "start_call": ("CLAIM_ID", "claim_id"),
    "send": ("INPUT_ID", "id"),
    "take_up": ("RESUMED_ID", "turn", "turn_id"),
}


def conforms(spec, schema, value):
    jsonschema.validate(value, schema | {"components": spec["components"]})


def test_every_reference_resolves_and_every_route_is_typed(http):
    page = http.get("/openapi.json")
    spec = page.json()
    schemathesis.openapi.from_dict(spec).validate()
    named = set(re.findall(r'"\$ref":"([^"]*)"', page.text))
    assert named <= {f"#/components/schemas/{name}" for name in spec["components"]["schemas"]}
    assert spec["components"]["schemas"]["Problem"]["required"] == ["type", "title", "status", "code", "detail"]
    for path, methods in spec["paths"].items():
        for route in methods.values():
            for status, response in route["responses"].items():
                ((media_type, content),) = response["content"].items()
                assert content["schema"], path
                assert (media_type == "application/problem+json") == (status != "200"), (path, status)


def test_the_docs_page_loads_nothing_from_another_host(http):
    page = http.get("/docs").text
    linked = re.findall(r'(?:href|src)="([^"]*)"', page)
    assert len(linked) == 3 and "//" not in page
    assert all(http.get(path).status_code == 200 for path in linked)


def test_the_examples_succeed_in_the_order_of_the_page(serve, db):
    with client(serve(db)) as http:
        spec, minted = ok(http.get("/openapi.json")), {}
        routes = [(method, path, route) for path, routes in spec["paths"].items() for method, route in routes.items()]
        headings = [tag["name"] for tag in spec["tags"]] + ["Other"]
        for method, path, route in sorted(routes, key=lambda found: headings.index(found[2]["tags"][0])):
            route = json.loads(re.sub("[A-Z]+_ID", lambda name: minted.get(name[0], ""), json.dumps(route)))
            given = {"path": {}, "query": {}}
            for parameter in route.get("parameters", ()):
                if "example" in parameter:
                    given[parameter["in"]][parameter["name"]] = parameter["example"]
            body = route["requestBody"]["content"]["application/json"]["example"] if "requestBody" in route else None
            with http.stream(method, path.format(**given["path"]), params=given["query"], json=body) as response:
                assert response.status_code == 200, (route["operationId"], response.read())
                if route["operationId"] in MINTED:
                    name, *place = MINTED[route["operationId"]]
                    minted[name] = reduce(getitem, place, json.loads(response.read()))
        assert {route["operationId"] for _, path, route in routes if path.startswith("/v1/")} == EXAMPLES.keys()


def test_the_answers_match_the_page(http):
    spec, ids = ok(http.get("/openapi.json")), {"conversation_id": "c", "call": "a"}

    def ask(method, path, expected=200, **fields):
        response = http.request(method, path.format(**ids), **{"params" if method == "GET" else "json": fields})
        assert response.status_code == expected, response.text
        described = spec["paths"][path][method.lower()]["responses"]["200" if expected == 200 else "4XX"]
        schema = described["content"][response.headers["content-type"]]["schema"]
        conforms(spec, schema, response.json())
        assert (
            response.json().keys() <= spec["components"]["schemas"][schema["$ref"].split("/")[-1]]["properties"].keys()
        )
        return response.json()

    turn = ids["turn"] = ask("POST", C + "/turns")["turn_id"]
    ask("POST", C + "/messages", format=CHAT, messages=[user(), calls("a", "b", "c")], turn_id=turn)
    ask("POST", C + "/messages", 409, format=CHAT, messages=[user()], expected_version=0)
    ask("GET", C + "/transcript", 409, format=CHAT)
    ask("POST", C + "/turns/{turn}/heartbeat")
    ask("POST", C + "/calls/{call}/start", turn_id=turn)
    ask("POST", "/v1/admin/repair")
    ask("POST", C + "/repair", scope="stale")
    ask("POST", C + "/calls/{call}/abort", reason="cancelled", turn_id=turn)
    ask("PUT", C + "/calls/{call}/output", output={"any": "JSON"})
    ask("POST", C + "/turns/{turn}/end")
    for path in [C, C + "/events", C + "/calls/{call}", "/v1/calls", "/v1/conversations", "/healthz", "/readyz"]:
        ask("GET", path)
    ask("GET", C + "/transcript", format=CHAT)
    ask("POST", C + "/messages", format=CHAT, messages=[answer(), user(), answer()])
    ask("POST", C + "/compact", summary="So far.")
    with listening(http, "/v1/conversations/c/feed") as feed:
        conforms(spec, spec["components"]["schemas"]["FeedEvent"], *feed.take(1))
    with listening(http, "/v1/feed?start=beginning") as feed:
        conforms(spec, spec["components"]["schemas"]["LogEvent"], *feed.take(1))
    ids["input"] = ask("POST", C + "/inbox", format=CHAT, messages=[user()], agent="support")["id"]
    ask("GET", C + "/inbox")
    ask("GET", C + "/draft")
    ask("GET", C + "/messages")
    ask("GET", "/v1/conversations", needs_answer=True)
    turn = ids["turn"] = ask("POST", C + "/take-up", agent="support")["turn"]["turn_id"]
    assert ask("POST", C + "/take-up", agent="support") == {"turn": None}
    ask("DELETE", C + "/inbox/{input}", 409)
    ask("POST", C + "/messages", format=CHAT, messages=[calls("d")], waiting=["d"], turn_id=turn)
    ids["call"] = ask("GET", C + "/waiting-calls")["calls"][0]["key"]
    ask("POST", C + "/calls/{call}/approve")
    ask("POST", C + "/calls/{call}/deny", 409)
    ask("POST", C + "/turns/{turn}/give-up", error="It is down.")
    ask("DELETE", C)


def test_the_reference_lists_every_route_and_error_code(http):
    reference = REFERENCE.read_text()
    for path, methods in ok(http.get("/openapi.json"))["paths"].items():
        for method in methods:
            short = re.sub(f"^{re.escape(C)}", "C", path).replace("{conversation_id}", "{id}")
            assert f"`{method.upper()} {short}`" in reference
    for code, error in TurnlogError.by_code.items():
        assert f"`{code}`" in reference or error.__module__.startswith("turnlog.runner")


def test_the_reference_lists_every_event_with_fields_that_it_has():
    rows = dict(
        re.findall(r"^\| `([A-Z]\w+)` \|.*\|(.*)\|$", REFERENCE.with_name("events.md").read_text(), re.MULTILINE)
    )
    types = EVENT_TYPES | {"Unreadable": Unreadable}  # which is never stored
    assert rows.keys() == types.keys()
    for name, listed in rows.items():
        assert set(re.findall(r"`(\w+)`", listed)) <= {field.name for field in dataclasses.fields(types[name])}


@pytest.mark.slow
def test_schemathesis_finds_no_fault(serve, db, clock):
    # Valid requests reach the database, where PostgreSQL is the stricter. Invalid ones mostly stop before it.
    mode = GenerationMode.POSITIVE if db.is_postgres else GenerationMode.NEGATIVE
    url, sent = serve(db), []

    def fuzz(operation):
        @settings(max_examples=int(os.environ.get("TURNLOG_TEST_EXAMPLES", 4)), phases=[Phase.generate])
        @given(operation.as_strategy(generation_mode=mode))
        def check(case):
            if len(urlencode(case.query or {}, doseq=True)) > 60_000:
                return  # the HTTP parser refuses an address of over 64 KB, before turnlog sees it
            clock.advance(86_401)  # ends any lease, for which a request could wait
            sent.append(case.call_and_validate(base_url=url, checks=CHECKS))
            if case.path_parameters:  # again on what exists, since an invented id ends at a 404
                http.delete("/v1/conversations/c/hold")
                http.delete("/v1/conversations/c")
                ok(post_messages(http, user(), calls("a", "b"), expected_version=0))
                case.path_parameters |= {"conversation_id": "c", "call": "a"}
                sent.append(case.call_and_validate(base_url=url, checks=CHECKS))

        check()

    with client(url) as http:
        schema = schemathesis.openapi.from_dict(ok(http.get("/openapi.json")))
        for found in (
            schema.include(path_regex="^/v1/").exclude(path_regex=r"/feed$|_id\}/stream$").get_all_operations()
        ):
            fuzz(found.ok())
    assert (200 if db.is_postgres else 422) in {response.status_code for response in sent}
