import asyncio
import json
import threading
from contextlib import closing

import pytest

import turnlog
from tests.support.chat import CHAT, calls, event_types, ids, output, sendable, user
from tests.support.commands import turnlog as command
from tests.support.receiver import SECRET
from tests.support.servers import wait_until
from turnlog import NotRun, Ran
from turnlog.client.reconciling import reconcile_first
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import CorruptLog
from turnlog.services.repair.reaper import Reaper
from turnlog.services.repair.reconcilers import questions, registry

pytestmark = pytest.mark.quick_on_sqlite


def abandon(store, id="c", *call_ids, name="charge"):
    """Leave claimed calls behind, as a worker does that dies. They are stale after ten minutes."""
    chat = store.conversation(id)
    issued = chat.append([user(), calls(*call_ids or "a", name=name, arguments='{"cents": 5}')], CHAT).open_calls
    for call in issued:
        chat.start(call.key)
    return chat


def reaper_of(store):
    return Reaper(store._backend.engine)


async def found_later(call):
    await asyncio.sleep(0)
    return Ran("ch_1")


@pytest.fixture
def hang():
    """A reconciler that says nothing until its `over` is set."""

    def ask(call):
        ask.over.wait()

    ask.over = threading.Event()
    yield ask
    ask.over.set()


@pytest.mark.parametrize("ask", [lambda call: Ran("ch_1"), found_later], ids=["sync", "async"])
@pytest.mark.parametrize("by", ["turn", "message", "reaper", "admin"])
def test_what_ran_becomes_the_real_output(db, clock, ask, by):
    with db.connect(clock=clock, reconcilers={"charge": ask}) as store:
        chat = abandon(store)
        clock.advance(601)
        if by == "turn":
            with chat.turn() as turn:
                assert turn.aborted == []
        elif by == "message":
            chat.append([user("Well?")], CHAT)
        else:
            (reaper_of(store).sweep if by == "reaper" else store.repair)()
        assert sendable(chat)[2] == output("a", "ch_1")
        assert "ToolCallAborted" not in event_types(chat)


def test_each_call_gets_its_own_verdict_and_only_stale_ones_are_asked_about(db, clock):
    asked = []

    def ask(call):
        asked.append((call.call_id, call.state, call.parse_arguments(), call.idempotency_key))
        store.conversation("other").append([user()], CHAT)  # no lock is held meanwhile
        return {"a": Ran({"id": 1}), "b": NotRun(), "c": None}[call.call_id]

    with db.connect(clock=clock, reconcilers={"charge": ask}) as store:
        chat = abandon(store, "c", *"abc")
        store.repair()
        clock.advance(601)
        store.repair(dry_run=True)
        assert asked == []
        store.repair()
        assert sorted(asked) == [(id, "running", {"cents": 5}, chat.call(id).idempotency_key) for id in "abc"]
        assert [chat.call(id).outcome for id in "abc"] == [None, "not_run", "unknown"]
        assert json.loads(sendable(chat)[2]["content"]) == {"id": 1}
        assert ids(store.calls(unsettled=True).calls) == ["c"]


@pytest.mark.parametrize(
    ("ask", "logged"),
    [
        (lambda call: 1 / 0, "it raised ZeroDivisionError"),
        (lambda call: True, "it returned a bool, and not turnlog.Ran"),
        (lambda call: NotRun, "it returned the class NotRun"),
        (lambda call: Ran("x" * 3000), "its output cannot be stored"),
    ],
)
def test_a_bad_answer_counts_as_none(sqlite_db, clock, caplog, ask, logged):
    with sqlite_db.connect(clock=clock, reconcilers={"charge": ask}, limits=turnlog.Limits(max_bytes=2000)) as store:
        chat = abandon(store)
        for _ in range(2):
            clock.advance(601)
            reaper_of(store).sweep()
        assert (chat.call("a").outcome, chat.call("a").settled) == ("unknown", None)
    assert caplog.text.count("gave no verdict") == 2 and logged in caplog.text


def test_an_unsettled_call_is_asked_about_ever_less_often_until_it_is_settled(db, clock):
    times, verdict = [], None

    def ask(call):
        times.append(clock.now)
        return verdict

    with db.connect(clock=clock, reconcilers={"charge": ask}) as store:
        chat, reaper = abandon(store), reaper_of(store)
        clock.advance(601)
        for _ in range(18):
            reaper.sweep()
            clock.advance(10)
        assert [time - times[0] for time in times] == [0, 10, 20, 40, 80, 160]
        verdict = Ran("ch_1")
        for _ in range(2):
            clock.advance(3600)
            reaper.sweep()
        assert (len(times), chat.call("a").settled, chat.events()[-1].data["actor"]) == (7, "ran", "reconciler")
        assert "ch_1" in str(sendable(chat)[-1])


def test_a_reconciler_that_hangs_delays_no_other_repair(db, clock, hang, monkeypatch):
    monkeypatch.setattr(questions, "ANSWER_SECONDS", 600)
    with db.connect(clock=clock, reconcilers={"charge": hang, "refund": lambda call: Ran("re_1")}) as store:
        for number in range(12):
            abandon(store, f"a{number}")
        others = [abandon(store, "b", name="refund"), abandon(store, "c", name="email")]
        clock.advance(601)
        with store.reaper(every_seconds=0.05):
            try:
                wait_until(lambda: [chat.call("a").state for chat in others] == ["answered", "aborted"])
                later = abandon(store, "d", name="email")
                clock.advance(601)
                wait_until(lambda: later.call("a").state == "aborted")
                assert len(store.calls(state="running").calls) == 12
            finally:
                hang.over.set()
            wait_until(lambda: db.sql("SELECT aborted_total FROM turnlog_sweeps") == [(14,)])


def test_repairs_stop_waiting_for_a_reconciler_that_stays_silent(sqlite_db, clock, hang, monkeypatch, caplog):
    monkeypatch.setattr(questions, "ANSWER_SECONDS", 0.01)
    with sqlite_db.connect(clock=clock, reconcilers={"charge": hang}) as store:
        chats = [abandon(store, str(number)) for number in range(10)]
        clock.advance(601)
        assert [chat.repair().aborted[0].outcome for chat in chats] == ["unknown"] * 10
    assert caplog.text.count("no answer within") == 8 and caplog.text.count("questions unanswered") == 2


def test_an_async_reconciler_that_hangs_is_cancelled(sqlite_db, clock, monkeypatch):
    monkeypatch.setattr(questions, "ANSWER_SECONDS", 0.01)
    cancelled = threading.Event()

    async def ask(call):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    with sqlite_db.connect(clock=clock, reconcilers={"charge": ask}) as store:
        chat = abandon(store)
        clock.advance(601)
        assert [call.outcome for call in chat.repair().aborted] == ["unknown"]
    assert cancelled.wait(60)


def test_a_verdict_says_nothing_of_a_worker_that_came_after_the_question(db, clock):
    charged = []

    def ask(call):
        if charged:
            return Ran("ch_1")
        clock.advance(1)
        with pytest.raises(TimeoutError), chat.job("a"):
            charged.append(call.idempotency_key)
            raise TimeoutError
        return NotRun()

    with db.connect(clock=clock, reconcilers={"charge": ask}) as store:
        chat = store.conversation("c")
        chat.append([user(), calls("a")], CHAT)
        chat.start("a", lease_seconds=5, resumable_for=60)
        clock.advance(6)
        chat.repair()
        assert sendable(chat)[2] == output("a", "ch_1")


def test_a_reconciler_that_raises_keeps_its_arguments_out_of_the_log(sqlite_db, clock, caplog):
    with sqlite_db.connect(clock=clock, reconcilers={"charge": lambda call: {}[call.arguments]}) as store:
        chat = abandon(store)
        clock.advance(601)
        chat.repair()
    assert "KeyError" in caplog.text and "test_reconcilers.py" in caplog.text and "cents" not in caplog.text


def test_an_embedded_reaper_keeps_to_its_tenant(db, clock):
    with db.connect(clock=clock, tenant="acme") as acme, db.connect(clock=clock, tenant="zeta") as zeta:
        theirs, ours = abandon(acme), abandon(zeta)
        clock.advance(601)
        with zeta.reaper():
            wait_until(lambda: ours.call("a").state == "aborted")
        assert theirs.call("a").state == "running"


def test_what_cannot_work_is_refused(sqlite_db, serve):
    for reconcilers in [[print], {"charge": "https://bank.example"}]:
        with pytest.raises(turnlog.ConfigurationError, match="reconcilers must map"):
            sqlite_db.connect(reconcilers=reconcilers)
    with pytest.raises(turnlog.ConfigurationError, match="reconcilers applies only to a database"):
        turnlog.connect(url := serve(sqlite_db), reconcilers={})
    with turnlog.connect(url) as store, pytest.raises(turnlog.ConfigurationError, match="server"), store.reaper():
        pass
    with sqlite_db.connect() as store, pytest.raises(turnlog.ConfigurationError), store.reaper(every_seconds=0):
        pass


@pytest.mark.anyio
async def test_an_async_stores_reconciler_runs_on_its_loop(sqlite_db, clock):
    asked = asyncio.Queue()

    async def ask(call):
        await asked.put(asyncio.get_running_loop())
        return Ran("ch_1")

    async with turnlog.aconnect(sqlite_db.url, clock=clock, reconcilers={"charge": ask}) as store:
        chat = abandon(store._sync)
        clock.advance(601)
        async with store.reaper():
            assert await asyncio.wait_for(asked.get(), 30) is asyncio.get_running_loop()
        assert chat.call("a").state == "answered"


@pytest.mark.anyio
async def test_a_loop_brings_its_reconcilers_to_any_store(store, clock):
    verdicts = {"old": Ran("ch_0"), "a": Ran({"id": 1}), "b": NotRun(), "c": None, "d": "nonsense"}
    reconcilers = {"charge": lambda call: verdicts[call.call_id]}
    chat = abandon(store, "c", "old", *"abcd")
    chat.abort("old", "cancelled")
    opened = await turnlog.AsyncStore(lambda: store)
    assert await reconcile_first(opened.conversation("new"), reconcilers) == []
    assert await reconcile_first(opened.conversation("c"), {"refund": print}) == []
    clock.advance(601)

    aborted = await reconcile_first(opened.conversation("c"), reconcilers)

    assert {call.call_id: call.outcome for call in aborted} == {"b": "not_run", "c": "unknown", "d": "unknown"}
    assert (chat.call("old").settled, chat.call("a").state) == ("ran", "answered")
    assert "ch_0" in str(sendable(chat)[-1])


def test_a_server_asks_an_address_with_a_signed_request(db, serve, clock, receiver):
    receiver.answer = lambda asked: (200, {"ran": True, "output": "ch_1"}, {})
    with turnlog.connect(serve(db)) as store:
        assert command("reconcilers", "add", "charge", receiver.url, "--secret", SECRET, *db.arguments).status == 0
        chat = abandon(store)
        clock.advance(601)
        with chat.turn() as turn:
            assert sendable(turn)[2] == output("a", "ch_1")
        ((_, asked),) = receiver.requests
        assert asked["data"]["idempotency_key"] == chat.call("a").idempotency_key
        assert (asked["data"]["tenant"], asked["data"]["arguments"]) == ("default", '{"cents": 5}')


@pytest.mark.parametrize(
    ("answer", "outcome", "logged"),
    [
        ((200, {"ran": False}, {}), "not_run", ""),
        ((200, {"ran": None}, {}), "unknown", ""),
        ((404, {"ran": False}, {}), "unknown", "status 404"),
        ((307, b"", {"location": "/elsewhere"}), "unknown", "a redirect, which is not followed"),
        ((200, {"ran": "no"}, {}), "unknown", "ran: Input should be a valid boolean"),
        ((200, {"ran": True, "ouput": "ch_1"}, {}), "unknown", "ouput"),
        ((200, {}, {}), "unknown", "ran: Field required"),
        ((200, b"<html>", {}), "unknown", "its answer is not"),
        ((200, {"ran": True, "output": "x" * 3000}, {}), "unknown", "more than 2,000 bytes"),
    ],
)
def test_only_a_well_formed_answer_counts(sqlite_db, clock, receiver, caplog, answer, outcome, logged):
    receiver.answer = lambda asked: answer
    with sqlite_db.connect(clock=clock, limits=turnlog.Limits(max_bytes=2000)) as store:
        command("reconcilers", "add", "charge", receiver.url, "--secret", SECRET, *sqlite_db.arguments)
        chat = abandon(store)
        clock.advance(601)
        assert [call.outcome for call in chat.repair().aborted] == [outcome]
    assert len(receiver.requests) == 1
    assert logged in caplog.text and ("no verdict" in caplog.text) == bool(logged)


def test_addresses_are_listed_without_secrets_and_checked(db):
    with closing(db.open_engine()):
        pass

    def reconcilers(*arguments):
        return command("reconcilers", *arguments, *db.arguments)

    secret = reconcilers("add", "charge", "http://ana:hunter2@127.0.0.1:1/ask?token=t0k", "--tenant", "acme").text
    assert secret.startswith("whsec_")
    for wrong in [
        ["ftp://127.0.0.1"],
        ["127.0.0.1/ask"],
        ["http://127.0.0.1:99999"],
        ["http://127.0.0.1", "--secret", "x"],
    ]:
        assert reconcilers("add", "charge", *wrong).status == 2
    listed = json.loads(reconcilers("list", "--json").text)
    assert listed == [{"tenant": "acme", "tool": "charge", "url": "http://127.0.0.1:1/ask"}]
    assert "has no reconciler" in reconcilers("remove", "charge").errors
    assert reconcilers("remove", "charge", "--tenant", "acme").status == 0
    assert reconcilers("list").text == "There are no reconcilers.\n"


@pytest.mark.parametrize("step", ["show_calls", "settle"])
def test_a_damaged_conversation_keeps_no_other_call_unsettled(sqlite_db, clock, monkeypatch, caplog, step):
    owner = registry if step == "show_calls" else ConversationAggregate
    real, asked = getattr(owner, step), []

    def damaged(first, second, *rest, **options):
        if "default/a" in (second, getattr(first, "id", None)):
            raise CorruptLog("Event 2 cannot be read.")
        return real(first, second, *rest, **options)

    def ask(call):
        asked.append(call.conversation_id)
        return Ran("ch_1")

    with sqlite_db.connect(clock=clock, reconcilers={"charge": ask}) as store:
        for id in "ab":
            abandon(store, id).abort("a", "cancelled")
        monkeypatch.setattr(owner, step, damaged)
        clock.advance(11)
        reaper = reaper_of(store)
        reaper.sweep()
        assert store.conversation("b").call("a").settled == "ran" and "Event 2 cannot be read" in caplog.text
        asked.clear()
        reaper.sweep()
        assert asked == []  # the damaged one keeps to its backoff
