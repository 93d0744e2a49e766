"""Usage and health, as a backend with its own loop reports them."""

import httpx
import pytest

import turnlog
from tests.support.chat import CHAT, answer, calls, sendable, user
from turnlog.domain.results import HealthRow, Usage
from turnlog.services.maintenance import integrity
from turnlog.services.operations.presenters import read_event, show_event


def test_usage_is_summed_by_model_conversation_and_turn_and_unknown_is_not_zero(store, clock):
    a, b = store.conversation("a"), store.conversation("b")
    with a.turn() as first:
        first.report_request("openai", "big", usage=Usage(100, 10, 60))
    clock.advance(100)
    with a.turn() as second:
        second.report_request("openai", "big", usage=Usage(200, 20))
        second.report_request("openai", "big", outcome="error")
    b.append([user()], CHAT)
    b.report_request("local", "small")

    assert [(r.provider, r.model, r.requests, r.unknown_requests, r.usage) for r in store.usage().rows] == [
        ("local", "small", 1, 1, Usage()),
        ("openai", "big", 3, 1, Usage(300, 30, 60)),
    ]
    assert [(r.conversation_id, r.requests) for r in store.usage(by="conversation").rows] == [("a", 3), ("b", 1)]
    turns = store.usage(by="turn", conversation_id="a").rows
    assert [(r.turn_id, r.usage.input_tokens) for r in turns] == [(first.id, 100), (second.id, 200)]
    assert store.usage(since_seconds=50).rows[1].usage == Usage(200, 20)
    for by in ("model", "conversation", "turn"):
        pages = [store.usage(by=by, limit=1)]
        while pages[-1].next_cursor:
            pages.append(store.usage(by=by, limit=1, cursor=pages[-1].next_cursor))
        assert [page.rows[0] for page in pages] == store.usage(by=by).rows


def test_health_counts_calls_errors_aborts_retries_and_percentiles(store, chat, clock):
    chat.append([user(), calls("a", "b", "c")], CHAT)
    chat.report_attempt("a", outcome="error", failure="timeout", seconds=3)
    chat.report_attempt("a", attempt=2, seconds=1, output="ok")
    chat.report_attempt("b", seconds=2, output="ok")
    chat.report_attempt("b", seconds=2, output="ok")  # sent again
    chat.abort("c", "cancelled")
    for n in range(1, 21):
        chat.report_request("openai", "big", seconds=n, outcome={1: "error", 2: "cancelled"}.get(n, "ok"))
    health = store.health()
    assert health.tools == [HealthRow("charge", 3, 1, 1, 1, 2, 3, 3)]
    assert health.providers == [HealthRow("openai", 20, 1, 1, 0, 10, 19, 20)]
    clock.advance(61)
    assert store.health(since_seconds=60).tools == []


def test_a_response_commits_with_its_usage_or_not_at_all(store, chat):
    chat.append([user()], CHAT)
    with pytest.raises(turnlog.InvalidRequest, match="cut_off lists 'z'"):
        chat.report_request("p", "m", messages=[calls("a")], format=CHAT, cut_off=["z"])
    assert (chat.info().version, store.usage().rows) == (1, [])
    for _ in range(2):
        stored = chat.report_request(
            "p", "m", messages=[calls("a", "b")], format=CHAT, cut_off=["b"], idempotency_key="k"
        )
        assert ([c.call_id for c in stored.open_calls], [c.outcome for c in stored.aborted]) == (["a"], ["not_run"])
    assert store.usage().rows[0].requests == 1


def test_only_the_claimant_can_put_off_a_call_or_read_its_claim(chat):
    with chat.turn() as turn:
        turn.append([user(), calls("a", "b")], CHAT)
        assert turn.start("a") == turn.claimed("a")
        for refused in (
            lambda: chat.report_attempt("a", outcome="error", retry_in_seconds=9),
            lambda: turn.claimed("b"),
        ):
            with pytest.raises(turnlog.Conflict):
                refused()


def test_a_fork_does_not_count_its_source_again_and_an_erasure_takes_the_counts_along(store, chat):
    chat.append([user(), calls("a")], CHAT)
    chat.report_request("p", "m", usage=Usage(100, 10))
    fork = chat.fork("copy")
    fork.report_request("p", "m", usage=Usage(1, 1), messages=[answer()], format=CHAT)
    assert (store.usage().rows[0].usage, store.health().tools) == (Usage(101, 11), [])
    chat.erase()
    assert store.usage().rows[0].usage == Usage(1, 1)
    assert sendable(fork)[-1] == answer()


def test_the_projection_is_verified_and_rebuilt_and_the_events_survive_an_export(db):
    with db.connect() as store:
        chat, engine = store.conversation("c"), store._backend.engine
        chat.append([user(), calls("a")], CHAT)
        chat.report_request("p", "m", usage=Usage(5, 1), seconds=0.25, raw_usage={"x": [1]}, partial_text="half \ud83d")
        chat.start("a")
        chat.report_attempt("a", outcome="error", failure="external", disposition="safe", retry_in_seconds=1.5)
        chat.report_attempt("a", attempt=2, output="ok", effect="paid", effect_data={"cents": 5})
        chat.report_recovery("tool_loop", "recover", attempts=1, reason="Again.", steps=["narrow_request"])
        chat.fork("d").report_request("p", "m")
        before = store.usage(by="conversation"), store.health()
        assert integrity.verify(engine, "default/c") == integrity.verify(engine, "default/d") == []

        db.sql("DELETE FROM turnlog_activity")
        assert "turnlog_activity" in integrity.verify(engine, "default/c")[0]
        integrity.rebuild(engine, "default/c")
        integrity.rebuild(engine, "default/d")
        assert (store.usage(by="conversation"), store.health()) == before
        assert [show_event(read_event(event)) for event in chat.events()] == chat.events()


def test_the_routes_speak_plain_json(serve, sqlite_db):
    with httpx.Client(base_url=serve(sqlite_db)) as http:
        report = {"provider": "p", "model": "m", "input_tokens": 5, "output_tokens": 1}
        assert http.post("/v1/conversations/c/requests", json=report).status_code == 404
        http.post("/v1/conversations/c/messages", json={"format": CHAT, "messages": [user()]})
        assert http.post("/v1/conversations/c/requests", json=report | {"input_tokens": -1}).status_code == 422
        assert http.post("/v1/conversations/c/requests", json=report).status_code == 200
        assert http.get("/v1/usage?by=conversation").json()["rows"][0]["usage"]["input_tokens"] == 5
        assert http.get("/v1/health").json()["providers"][0]["calls"] == 1


def test_a_turn_can_begin_with_its_message_claim_with_its_response_and_end_with_its_answer(store, chat):
    with pytest.raises(turnlog.InvalidMessage), chat.turn(messages=[{"role": "cat"}], format=CHAT):
        pass
    assert store.conversations().conversations == []
    with chat.turn(messages=[user()], format=CHAT) as turn:
        response = {"messages": [calls("a")], "format": CHAT, "start": ["a"], "idempotency_key": "k"}
        assert turn.report_request("p", "m", **response).started == [turn.claimed("a")]
        turn.record_output("a", "ok")
        with pytest.raises(turnlog.AlreadyAnswered):
            turn.report_request("p", "m", **response)
        turn.report_request("p", "m", messages=[answer()], format=CHAT, ends_turn=True)
        assert (chat.info().turn_id, len(sendable(chat))) == (None, 4)
