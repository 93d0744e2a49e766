import asyncio

import pytest

import turnlog
from tests.runner.kit import Heard, Sleeps, logged, outputs, scripted
from tests.support.chat import CHAT, calls, user
from turnlog.client.embedded import Embedded
from turnlog.runner import Retry, ToolContext, ToolError, tool
from turnlog.runner.retries import Failure, after_failure

pytestmark = pytest.mark.anyio
STEADY = Retry("idempotent", max_attempts=5, base_seconds=1, cap_seconds=5, jitter=False)
BUSY = Failure("unavailable", "Busy.", "safe")


def flaky(failures, retry=STEADY, **how):
    @tool(retry=retry)
    async def charge(context: ToolContext):
        charge.seen.append(context)
        if len(charge.seen) <= failures:
            raise ToolError("The bank is busy.", kind="unavailable", **{"safe": True} | how)
        return "charged"

    charge.seen = []
    return charge


def charging(charge, **options):
    return scripted(("charge", {}), "Done.", tools=[charge], **options)


async def test_a_safe_failure_is_retried_under_one_key_with_each_attempt_on_record(any_chat):
    charge, sleeps = flaky(4), Sleeps()
    result = await charging(charge, sleep=sleeps).run(any_chat, "Go.")
    assert (result.tools[0].output, result.tools[0].attempts, sleeps) == ("charged", 5, [1, 2, 4, 5])
    assert [(c.attempt, c.max_attempts) for c in charge.seen] == [(n, 5) for n in range(1, 6)]
    assert len({c.idempotency_key for c in charge.seen}) == 1
    assert [e["outcome"] for e in await logged(any_chat, "ToolAttemptFinished")] == ["error"] * 4 + ["ok"]
    assert [e["attempt"] for e in await logged(any_chat, "RetryScheduled")] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("charge", "attempts", "disposition", "slept"),
    [
        (flaky(9), 5, "exhausted", [1, 2, 4, 5]),
        (flaky(9, Retry()), 1, "safe", []),
        (flaky(9, safe=False), 1, "never", []),
        (flaky(9, retry_after=3), 5, "exhausted", [3] * 4),
        (flaky(9, retry_after=6), 1, "exhausted", []),
    ],
)
async def test_a_retry_needs_a_policy_a_safe_failure_and_a_hint_within_the_cap(
    achat, charge, attempts, disposition, slept
):
    sleeps = Sleeps()
    (call,) = (await charging(charge, sleep=sleeps).run(achat, "Go.")).tools
    assert (len(charge.seen), call.failure.disposition, sleeps) == (attempts, disposition, slept)
    assert call.failure.attempts == (attempts if disposition == "exhausted" else None)
    assert "The bank is busy." in (await outputs(achat))[0]


def test_jitter_shortens_a_delay_by_half_at_most_and_never_a_hint():
    retry = Retry("safe", max_attempts=10**6, base_seconds=1, cap_seconds=8)
    assert [after_failure(retry, BUSY, 3, "key", chance) for chance in (0, 1)] == [4, 2]
    assert after_failure(retry, BUSY, 5000, "key", 0) == 8
    assert after_failure(retry, Failure("unavailable", "", "safe", 3), 1, "key", 1) == 3


def test_an_idempotent_tool_without_a_key_runs_once():
    assert after_failure(STEADY, BUSY, 1, None, 0).disposition == "exhausted"


async def test_cancelling_during_a_sleep_is_a_cancellation_that_keeps_the_failure(achat):
    async def sleep(seconds):
        task.cancel()
        await asyncio.Event().wait()

    heard = Heard()
    task = asyncio.create_task(charging(flaky(9), sleep=sleep).run(achat, "Go.", sink=heard))
    with pytest.raises(asyncio.CancelledError):
        await task
    (text,) = await outputs(achat)
    assert "cancelled" in text and "The bank is busy." in text
    assert (heard.result.finish_reason, heard.result.tools[0].status) == ("cancelled", "aborted")


def failing_reports(monkeypatch, fails):
    run = Embedded.run

    def failing(self, operation, address, command):
        if operation.name == "report_attempt" and fails(command):
            raise turnlog.Unavailable("The database is away.")
        return run(self, operation, address, command)

    monkeypatch.setattr(Embedded, "run", failing)


async def test_a_sleep_that_cannot_be_recorded_fails_the_call_as_internal(achat, monkeypatch):
    failing_reports(monkeypatch, lambda report: report.retry_in_seconds is not None)
    charge = flaky(1)
    (call,) = (await charging(charge).run(achat, "Go.")).tools
    assert (call.failure.kind, len(charge.seen)) == ("internal", 1)


async def test_a_short_outage_does_not_lose_a_finished_result(achat, monkeypatch):
    outage = [True, True]
    failing_reports(monkeypatch, lambda report: outage and outage.pop())
    await charging(flaky(0)).run(achat, "Go.")
    assert (await outputs(achat), outage) == (["charged"], [])


async def test_a_turn_that_was_interrupted_in_its_sleep_does_not_try_again(achat):
    async def sleep(seconds):
        async with achat.turn(on_busy="interrupt"):
            pass

    charge = flaky(1)
    with pytest.raises(turnlog.TurnEnded):
        await charging(charge, sleep=sleep).run(achat, "Go.")
    assert len(charge.seen) == 1


async def test_a_resumed_turn_sleeps_only_the_remainder_and_the_call_is_not_stale_before(any_chat, store, clock):
    dead = store.conversation(any_chat.id)._try_to_begin("reject", 0, claims=True)
    dead._lease.release()
    dead.append([user(), calls("a")], CHAT)
    key = dead.start("a").idempotency_key
    dead.report_attempt("a", outcome="error", attempt=2, error="Busy.", retry_in_seconds=100)
    clock.advance(60)
    assert store.repair(older_than_seconds=0).aborted == []

    charge, sleeps = flaky(0), Sleeps()
    result = await scripted("Done.", tools=[charge], sleep=sleeps).resume(any_chat)
    assert (result.text, sleeps) == ("Done.", [40])
    assert [(c.attempt, c.idempotency_key) for c in charge.seen] == [(3, key)]
