"""Calls whose fate lies elsewhere: with a reconciler, or with a queue's worker."""

import pytest

import turnlog
from tests.runner.kit import Heard, add, history, outputs, scripted
from tests.support.chat import CHAT
from turnlog.runner import Budget, Hooks, Retry, jobs, model_requests, tool

pytestmark = pytest.mark.anyio

CHARGE = {"id": "c1", "type": "function", "function": {"name": "charge", "arguments": '{"cents": 5}'}}
VERDICTS = [(turnlog.Ran("paid"), "paid"), (turnlog.NotRun(), "was not run"), (None, "outcome is unknown")]


def charge(cents: int):
    raise AssertionError("A reconciled call must not run again.")


def export(rows: int):
    return f"{rows} rows"


async def die_in_charge(chat):
    turn = chat._sync._try_to_begin(
        "reject", 0, claims=True, resumable_for=120, messages=[{"role": "user", "content": "Pay."}], format=CHAT
    )
    turn._lease.release()
    turn.append([{"role": "assistant", "content": None, "tool_calls": [CHARGE]}], CHAT)
    return turn.start("c1")


@pytest.mark.parametrize("resumes", [False, True])
@pytest.mark.parametrize(("verdict", "read"), VERDICTS)
async def test_a_dead_turns_call_is_reconciled_before_the_model_reads_of_it(any_chat, clock, resumes, verdict, read):
    started, asked = await die_in_charge(any_chat), []

    async def ask(call):
        asked.append((call.idempotency_key, call.parse_arguments()))
        return verdict

    clock.advance(31)
    runner = scripted("Done.", tools=[tool(charge, reconcile=ask)])
    await (runner.resume(any_chat) if resumes else runner.run(any_chat, "Well?"))
    assert read in (await outputs(any_chat))[0]
    assert asked == [(started.idempotency_key, {"cents": 5})]


async def test_a_turn_that_waits_out_a_dead_lease_asks_once_it_has(any_chat, clock, monkeypatch):
    await die_in_charge(any_chat)
    asked = []

    def pauses(*given):
        while True:
            yield 0
            clock.advance(11)

    monkeypatch.setattr("turnlog.client.async_conversation.pauses", pauses)
    paying = tool(charge, reconcile=lambda call: asked.append(call) or turnlog.Ran("paid"))
    await scripted("Done.", tools=[paying], on_busy="wait").run(any_chat, "Well?")
    assert await outputs(any_chat) == ["paid"] and len(asked) == 1


async def test_a_store_that_is_given_the_runners_reconcilers_asks_them_in_a_sweep(sqlite_db, achat, clock):
    await die_in_charge(achat)
    clock.advance(200)
    runner = scripted(tools=[add, tool(charge, reconcile=lambda call: turnlog.Ran("paid"))])
    async with turnlog.aconnect(sqlite_db.url, clock=clock, reconcilers=runner.reconcilers) as store:
        await store.repair()
    assert await outputs(achat) == ["paid"]


async def test_a_worker_takes_a_call_from_the_queue_and_a_later_turn_reads_its_output(any_chat):
    queue, heard = [], Heard()
    exporting = tool(export, enqueue=lambda call: queue.append(any_chat._sync.call(call.key)))
    runner = scripted([("export", {"rows": 9}), ("add", {"a": 1})], "Started.", "It is ready.", tools=[exporting, add])
    result = await runner.run(any_chat, "Export.", sink=heard)
    assert (result.text, [call.status for call in result.tools]) == ("Started.", ["detached", "ok"])
    assert [call.state for call in queue] == ["detached"]  # it was on record first

    async with any_chat.job(queue[0].key) as job:
        await job.finish(exporting(**job.call.parse_arguments()))
    assert (await runner.run(any_chat)).text == "It is ready."
    assert "9 rows" in (await history(any_chat))[-2]["content"] and len(queue) == 1


@pytest.mark.parametrize("by", ["resume", "run", "requeue"])
async def test_a_call_whose_turn_died_before_the_queue_had_it_is_enqueued_later(astore, achat, clock, monkeypatch, by):
    queue = []
    runner = scripted(("export", {"rows": 9}), "Started.", tools=[tool(export, enqueue=queue.append)])
    monkeypatch.setattr(model_requests, "hand_over", lambda *given: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await runner.run(achat, "Export.")
    assert await runner.requeue(astore) == 0  # it is too young
    clock.advance(61)
    await (runner.requeue(astore) if by == "requeue" else getattr(runner, by)(achat))
    assert [call.parse_arguments() for call in queue] == [{"rows": 9}]
    async with achat.job(queue[0].key):
        assert await runner.requeue(astore, older_than_seconds=0) == 0


@pytest.mark.parametrize(
    ("rows", "options", "read"),
    [
        ("many", {}, "not valid"),
        (9, {"hooks": Hooks(before_tool=lambda call, arguments, context: arguments["rows"] < 5)}, "denied"),
        (9, {"budget": Budget(tool_calls=0)}, "budget"),
    ],
)
async def test_a_call_that_fails_a_check_never_reaches_the_queue(astore, achat, rows, options, read):
    queue = []
    runner = scripted(("export", {"rows": rows}), "No.", tools=[tool(export, enqueue=queue.append)], **options)
    await runner.run(achat, "Export.")
    assert read in (await outputs(achat))[0]
    assert await runner.requeue(astore, older_than_seconds=0) == 0 and queue == []


@pytest.mark.parametrize("taken", [False, True])
async def test_a_queue_that_fails_aborts_the_call_unless_a_worker_has_it(achat, taken):
    async def enqueue(call):
        if taken:
            await achat.start(call.key, lease_seconds=30)
        raise ConnectionError

    result = await scripted(("export", {"rows": 9}), "Hm.", tools=[tool(export, enqueue=enqueue)]).run(achat, "Go.")
    assert result.tools[0].status == (await achat.call(result.tools[0].key)).state == ("aborted", "detached")[taken]
    assert (f"was not run. {jobs.NOT_ENQUEUED.message}" in str(await history(achat))) != taken


@pytest.mark.parametrize(
    "options",
    [{"reconcile": "ask"}, {"enqueue": print, "needs_approval": True}, {"enqueue": print, "retry": Retry("safe")}],
)
def test_options_that_cannot_work_are_refused(options):
    with pytest.raises(turnlog.ConfigurationError, match="export"):
        tool(export, **options)


async def test_a_fork_does_not_run_its_sources_job_again(achat):
    queue = []
    runner = scripted(("export", {"rows": 9}), "Started.", "Again.", tools=[tool(export, enqueue=queue.append)])
    await runner.run(achat, "Export.")
    fork = await achat.fork("f")
    await runner.run(fork, "Hello.")
    assert len(queue) == 1 and (await fork.call(queue[0].key)).state == "aborted"
