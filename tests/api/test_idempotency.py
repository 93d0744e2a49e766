from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest

from tests.support.chat import calls, user
from tests.support.http import C, client, make_key, ok, post_messages, refused
from tests.support.servers import server_process, serving
from turnlog.api.app import create_app
from turnlog.api.settings import Settings
from turnlog.services.repair.reaper import Reaper

KEY = {"idempotency-key": "k"}


def test_the_same_request_gets_the_first_answer_again(http):
    first = post_messages(http, calls("a"), headers=KEY)
    ok(http.put(C + "/calls/a/output", json={"output": "done"}))
    assert ok(post_messages(http, calls("a"), headers=KEY)) == ok(first)
    assert ok(http.get(C))["version"] == 3


def test_another_body_or_path_under_the_key_is_refused(http):
    ok(post_messages(http, user(), headers=KEY))
    assert refused(post_messages(http, user("Other."), headers=KEY)) == (422, "idempotency_key_reused")
    assert refused(http.post(C + "/turns", json={}, headers=KEY)) == (422, "idempotency_key_reused")


def test_a_key_belongs_to_one_conversation_of_one_tenant(serve, sqlite_db):
    ours, theirs, url = make_key(sqlite_db, "acme"), make_key(sqlite_db, "zeta"), serve(sqlite_db)
    with client(url, ours) as acme, client(url, theirs) as zeta:
        ok(post_messages(acme, user(), headers=KEY))
        assert ok(post_messages(acme, user(), user(), to=C + "2", headers=KEY))["version"] == 2
        assert ok(post_messages(zeta, user(), user(), user(), headers=KEY))["version"] == 3


def test_a_refusal_is_not_remembered(http):
    assert post_messages(http, user(), expected_version=1, headers=KEY).status_code == 409
    ok(post_messages(http, user()))
    assert ok(post_messages(http, user(), expected_version=1, headers=KEY))["version"] == 2


def test_a_replayed_claim_on_a_call_that_has_closed_is_refused(http):
    ok(post_messages(http, calls("a")))
    claim = ok(http.post(C + "/calls/a/start", json={}, headers=KEY))
    assert ok(http.post(C + "/calls/a/start", json={}, headers=KEY)) == claim
    ok(http.post(C + "/calls/a/abort", json={"reason": "cancelled"}))
    assert refused(http.post(C + "/calls/a/start", json={}, headers=KEY)) == (409, "already_aborted")


def test_a_replayed_erasure_gives_its_receipt_and_spares_the_new_conversation(http):
    ok(post_messages(http, user()))
    receipt = ok(http.delete(C, headers=KEY))
    ok(post_messages(http, user()))
    assert ok(http.delete(C, headers=KEY)) == receipt
    assert ok(http.get(C))["version"] == 1


def test_an_erasures_key_belongs_to_its_conversation(serve, db):
    with client(serve(db)) as http:
        for to in (C, C + "2"):
            ok(post_messages(http, user(), to=to, headers={"idempotency-key": "append"}))
            assert refused(http.delete(to, headers={"idempotency-key": "append"})) == (422, "idempotency_key_reused")
            receipt = ok(http.delete(to, headers=KEY))
        ok(post_messages(http, user(), to=to))
        ok(http.delete(to))
        assert ok(http.delete(to, headers=KEY)) == receipt


def test_an_admin_repairs_key_belongs_to_the_conversation_that_it_names(http, clock):
    for id in ("c", "c2"):
        ok(post_messages(http, calls("a"), to=f"/v1/conversations/{id}"))
        clock.advance(601)
        first, again = (ok(http.post("/v1/admin/repair", json={"conversation_id": id}, headers=KEY)) for _ in range(2))
        assert (first["aborted_total"], again) == (1, first)


def test_a_key_lasts_a_day_and_then_the_reaper_drops_it(serve, db, clock):
    with client(serve(db)) as http, closing(db.open_engine(clock=clock)) as engine:
        ok(post_messages(http, user(), headers=KEY))
        for seconds, version in [(86_400, 1), (1, 2)]:
            clock.advance(seconds)
            Reaper(engine).sweep()
            assert ok(post_messages(http, user(), headers=KEY))["version"] == version


@pytest.mark.slow
def test_two_processes_that_get_a_request_at_once_store_it_once(db, tmp_path):
    rounds, together = 15, Barrier(4)

    def send(url):
        answers = []
        with client(url) as http:
            for number in range(rounds):
                together.wait(60)
                answers.append(ok(post_messages(http, calls(f"a{number}"), headers={"idempotency-key": str(number)})))
        return answers

    with (
        server_process(tmp_path / "log", *db.arguments) as other,
        serving(create_app(Settings(no_reaper=True), db.open_engine())) as here,
        ThreadPoolExecutor(4) as pool,
    ):
        first, *others = pool.map(send, [other.url, here] * 2)
    assert others == [first] * 3
    assert db.sql("SELECT count(*) FROM turnlog_calls") == [(rounds,)]
