import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from tests.console.scenes import Scene
from tests.services.webhooks.helpers import abort, listed, subscribe, taken
from tests.support.chat import CHAT, calls, user
from tests.support.commands import turnlog as command
from tests.support.receiver import SECRET
from tests.support.servers import server_process, wait_until
from turnlog.domain.events import EVENT_TYPES
from turnlog.services.repair.reaper import Reaper
from turnlog.services.webhooks import courier, intake
from turnlog.storage.queries.webhooks import WebhookQueries

pytestmark = pytest.mark.quick_on_sqlite


@pytest.fixture
def store(db, clock):
    with db.connect(clock=clock) as opened:
        yield opened


def test_an_abort_has_its_tool_and_key_and_no_text_unless_asked(db, store, engine, new_receiver):
    plain, whole = new_receiver(), new_receiver()
    abort(store, "earlier", "a")
    types = ["ToolCallAborted", "CallSettled", "MessageAppended", "ConversationUpdated", "RecoveryDecided"]
    subscribe(db, plain, events=types)
    subscribe(db, whole, "--with-content")
    (call,) = abort(store, "c", "a")
    chat = store.conversation("c")
    chat.settle("a", ran=True, output="private", note="private")
    chat.update(title="private", owner="private", metadata={"private": 1})
    chat.report_recovery("timeout", "escalate", attempts=1, reason="private")
    with db.connect(tenant="other") as other:
        abort(other, "theirs", "a")
    Reaper(engine).sweep()

    assert [payload["type"] for payload in plain.taken] == ["MessageAppended"] * 2 + types[:2] + types[3:]
    expected = {"name": "charge", "idempotency_key": call.idempotency_key, "key": call.key, "conversation_id": "c"}
    assert plain.taken[2]["data"].items() >= (expected | {"reason": "cancelled", "outcome": "unknown"}).items()
    assert plain.taken[3]["data"].items() >= (expected | {"ran": True}).items()
    assert "private" not in json.dumps(plain.taken)
    (payload,) = whole.taken
    assert payload["data"]["arguments"] == '"private"' and "private" in payload["data"]["text"]


def test_the_events_of_agents_have_their_ids_and_names_and_no_content_unless_asked(db, engine, new_receiver):
    plain, whole, scene = new_receiver(), new_receiver(), Scene(engine)
    subscribe(db, plain, events=EVENT_TYPES)
    subscribe(db, whole, "--with-content", events=["AnswerGivenUp"])
    scene.give_up("c", "private")
    sent = scene.send("c", "private", context=4111)
    scene.store.conversation("c").withdraw(sent.id)
    scene.leave("d", scene.begin("d", agent="support", context={"private": 1}), "private")
    scene.store.conversation("d").cancel()
    scene.store.conversation("e").approve(scene.delegate("e", "sub"))
    Reaper(engine).sweep()

    last = {(payload["data"]["conversation_id"], payload["type"]): payload["data"] for payload in plain.taken}
    expected = {
        ("c", "AnswerGivenUp"): {"agent": "support", "tries": 1},
        ("c", "InputSent"): {"agent": "support", "input_id": sent.id},
        ("c", "MessageQueued"): {"role": "user"},
        ("c", "InputWithdrawn"): {"input_id": sent.id},
        ("d", "TurnLeft"): {"actor": "backend"},
        ("d", "AnswerWaived"): {"reason": "stopped"},
        ("e", "ChildCalled"): {"child": "sub", "name": "ask_billing"},
        ("sub", "WorksForCall"): {"call_key": last["e", "ChildCalled"]["key"]},
        ("sub", "CallApproved"): {"name": "charge", "actor": "backend"},
    }
    assert {key: {name: last[key][name] for name in fields} for key, fields in expected.items()} == expected
    assert "private" not in json.dumps(plain.taken) and not any("context" in data for data in last.values())
    assert [payload["data"]["error"] for payload in whole.taken] == ["private"]


def test_a_receiver_that_is_down_then_slow_then_back_gets_every_abort_in_order(db, store, clock, receiver, monkeypatch):
    def sweep_in_a_new_process():
        with closing(db.open_engine(clock=clock)) as engine:
            Reaper(engine).sweep()
        clock.advance(600)

    subscribe(db, receiver)
    receiver.down()
    for id in "vwxyz":
        abort(store, id, *"abc")
    sweep_in_a_new_process()
    assert listed(db)[0]["waiting"] == 15 and "ConnectError" in listed(db)[0]["error"]

    receiver.up()
    receiver.awake.clear()
    with monkeypatch.context() as patch:
        patch.setattr(courier, "ANSWER_SECONDS", 0.3)
        sweep_in_a_new_process()
    assert listed(db)[0]["error"] == "no answer within 0.3 s"

    receiver.awake.set()
    for id in "vwxyz":
        abort(store, id, "d")
    sweep_in_a_new_process()
    assert taken(receiver) == {id: list("abcd") for id in "vwxyz"}
    assert len({id for id, _ in receiver.requests}) == 20  # a repeat has its first attempt's id
    assert listed(db)[0]["waiting"] == 0


def test_a_refused_event_backs_off_and_holds_up_only_its_own_conversation(db, store, engine, clock, receiver):
    times = []

    def answer(payload):
        if payload["data"]["call_id"] != "refused":
            return 204, b"", {}
        times.append(clock.now)
        return 302, b"", {"location": "/elsewhere"}

    receiver.answer = answer
    subscribe(db, receiver)
    abort(store, "stuck", "refused", "behind")
    abort(store, "fine", *"ab")
    reaper = Reaper(engine)
    for _ in range(8):
        reaper.sweep()
        clock.advance(2)
    assert taken(receiver) == {"fine": ["a", "b"]}
    assert [time - times[0] for time in times] == [0, 2, 6, 14]
    assert "redirect" in listed(db)[0]["error"]


def test_a_dead_receiver_holds_up_no_other_and_no_repair(db, store, clock, new_receiver, monkeypatch):
    monkeypatch.setattr(courier, "ANSWER_SECONDS", 600)
    dead, alive = new_receiver(), new_receiver()
    dead.awake.clear()
    subscribe(db, dead)
    subscribe(db, alive)
    with store.reaper(every_seconds=0.05):
        try:
            abort(store, "first", "a")
            wait_until(lambda: dead.requests)
            store.conversation("second").append([user(), calls("b")], CHAT)
            clock.advance(601)
            wait_until(lambda: taken(alive) == {"first": ["a"], "second": ["b"]})
        finally:
            dead.awake.set()


def test_replicas_share_the_work_and_the_queue_keeps_its_bound(db, store, clock, receiver, monkeypatch):
    monkeypatch.setattr(intake, "PAGE_EVENTS", 7)
    monkeypatch.setattr(intake, "MOST_UNTRIED", 2)
    queued = []
    untried = "SELECT count(*) FROM turnlog_deliveries WHERE attempts = 0 AND due_at = queued_at"
    receiver.answer = lambda _: queued.extend(db.sql(untried)[0]) or (204, b"", {})
    subscribe(db, receiver)
    for number in range(10):
        abort(store, str(number), *"abcd")

    def replica(_):
        with closing(db.open_engine(clock=clock)) as engine:
            wait_until(lambda: Reaper(engine).sweep() and len(receiver.taken) >= 40)

    with ThreadPoolExecutor() as pool:
        list(pool.map(replica, range(3)))
    assert taken(receiver) == {str(number): list("abcd") for number in range(10)}
    assert max(queued) < 10


def test_what_a_dead_process_had_claimed_falls_due_again(db, store, engine, clock, receiver):
    subscribe(db, receiver)
    abort(store, "c", *"ab")
    receiver.answer = lambda _: (500, b"", {})
    Reaper(engine).sweep()
    clock.advance(2)
    with WebhookQueries(engine.database).locked(listed(db)[0]["id"]) as queue:
        assert len(queue.claim_retries(8)) == 1
    receiver.answer = lambda _: (204, b"", {})
    Reaper(engine).sweep()
    assert taken(receiver) == {}
    clock.advance(60)
    Reaper(engine).sweep()
    assert taken(receiver) == {"c": ["a", "b"]}


def test_a_forks_copies_are_no_news(db, store, engine, receiver):
    subscribe(db, receiver, events=["ToolCallAborted", "Forked"])
    abort(store, "source", "a")
    store.conversation("source").fork("copy").fork("copy of copy")
    abort(store, "copy", "b")
    Reaper(engine).sweep()
    told = sorted((p["data"]["conversation_id"], p["data"].get("call_id") or p["type"]) for p in receiver.taken)
    assert told == [("copy", "Forked"), ("copy", "b"), ("copy of copy", "Forked"), ("source", "a")]


def test_nothing_erased_or_redacted_is_delivered_later(db, store, engine, clock, receiver):
    subscribe(db, receiver, "--with-content", events=["ToolCallAborted", "ConversationErased"])
    abort(store, "erased", "a")
    abort(store, "redacted", "a")
    receiver.answer = lambda _: (500, b"", {})
    Reaper(engine).sweep()
    store.conversation("erased").erase()
    store.conversation("erased").append([user("private")] * 9, CHAT)
    store.conversation("redacted").redact(["private"])
    receiver.answer = lambda _: (204, b"", {})
    clock.advance(2)
    Reaper(engine).sweep()
    told = sorted((payload["data"]["conversation_id"], payload["type"]) for payload in receiver.taken)
    assert told == [("erased", "ConversationErased"), ("redacted", "ToolCallAborted")]
    assert "private" not in json.dumps(receiver.taken)


def test_a_webhook_is_checked_and_can_be_removed(db, store, engine, receiver):
    wrong = command("webhooks", "add", receiver.url, "--event", "Aborted", *db.arguments)
    assert wrong.status == 2 and "ToolCallAborted" in wrong.errors and listed(db) == []
    subscribe(db, receiver)
    receiver.answer = lambda _: (500, b"", {})
    abort(store, "c", "a")
    Reaper(engine).sweep()
    table = command("webhooks", "list", *db.arguments).text
    assert "status 500" in table and SECRET not in table
    remove = ["webhooks", "remove", listed(db)[0]["id"], *db.arguments]
    assert [command(*remove).status, command(*remove).status] == [0, 2]
    assert listed(db) == db.sql("SELECT * FROM turnlog_deliveries") == []


@pytest.mark.slow
def test_a_server_delivers_what_its_reaper_aborts(sqlite_db, tmp_path, receiver):
    options = ["--reap-every", "50ms", "--stale-after", "0", *sqlite_db.arguments]
    with server_process(tmp_path / "log", *options), sqlite_db.connect() as store:
        subscribe(sqlite_db, receiver)
        store.conversation("c").append([user(), calls("a")], CHAT)
        wait_until(lambda: taken(receiver) == {"c": ["a"]})


def test_content_that_is_a_bare_number_is_left_out_too(db, store, engine, receiver):
    subscribe(db, receiver, events=["EffectPublished"])
    chat = store.conversation("c")
    chat.append([user(), calls("a")], CHAT)
    chat.report_attempt("a", outcome="ok", output="Saved.", effect="card.saved", effect_data=4111111111111111)
    Reaper(engine).sweep()
    (payload,) = receiver.taken
    assert "4111111111111111" not in json.dumps(payload)


def test_credentials_in_an_address_stay_out_of_the_hosts_log(db, store, engine, receiver, caplog):
    caplog.set_level("INFO")
    own = receiver.url
    receiver.url = own.replace("//", "//me:hunter2@") + "?token=hunter2"
    subscribe(db, receiver)
    abort(store, "c", "a")
    Reaper(engine).sweep()
    assert taken(receiver) == {"c": ["a"]} and "hunter2" not in caplog.text

    httpx.get(own)
    assert own in caplog.text  # the host's own requests are logged as before
