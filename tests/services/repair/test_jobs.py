import asyncio
import threading

import pytest

import turnlog
from tests.support.chat import CHAT, calls, ids, sendable, user
from tests.support.servers import wait_until

pytestmark = pytest.mark.quick_on_sqlite


@pytest.fixture(params=[[], ["a"]], ids=["blocking", "background"])
def chat(chat, request):
    chat.append([user(), calls("a")], CHAT, detached=request.param)
    return chat


def test_a_job_has_its_call_alone_and_blocks_no_turn(chat):
    with chat.job("a") as job:
        with pytest.raises(turnlog.AlreadyStarted), chat.job("a"):
            pass
        with chat.turn() as turn:
            assert turn.aborted == []
        assert job.finish("ch_1").status == "recorded"
    assert "ch_1" in str(sendable(chat)[-1])
    with pytest.raises(turnlog.AlreadyAnswered), chat.job("a"):
        pass


def test_a_retry_after_an_exception_gets_the_same_key_at_once(store, chat):
    with pytest.raises(TimeoutError), chat.job("a") as first:
        raise TimeoutError
    with chat.job("a") as second:
        second.finish("ch_1")
    assert first.idempotency_key == second.idempotency_key == chat.call("a").idempotency_key
    assert chat.call("a").state == "answered"


def test_a_failed_job_that_nobody_retries_ends_in_doubt(store, chat, clock):
    with pytest.raises(TimeoutError), chat.job("a", resumable_for=60):
        raise TimeoutError
    clock.advance(60)
    with pytest.raises(turnlog.Conflict), chat.job("a"):
        pass
    store.repair()
    assert ids(store.calls(unsettled=True).calls) == ["a"]
    assert "unknown" in str(sendable(chat)[-1])


def test_a_block_that_ends_with_no_output_leaves_nothing_hanging(store, chat):
    with chat.job("a"):
        pass
    assert ids(store.calls(unsettled=True).calls) == ["a"]


def test_an_output_or_a_release_by_other_means_stands(chat):
    with chat.job("a") as job:
        chat.release("a", claim_id=job.call.claim_id)
    with chat.job("a"):
        chat.record_output("a", "ch_1")
    assert chat.call("a").state == "answered"


def test_a_dead_workers_call_is_redelivered_and_that_worker_is_fenced(chat, clock):
    dead = chat.start("a", lease_seconds=30, resumable_for=60)
    clock.advance(31)
    with chat.job("a") as job:
        assert job.idempotency_key == dead.idempotency_key
        with pytest.raises(turnlog.Conflict):
            chat.abort("a", "cancelled", claim_id=dead.claim_id)
        job.finish("ch_1")


def test_heartbeats_keep_a_long_job_alive(db, clock):
    with db.connect(clock=clock, stale_after=1) as store:
        chat = store.conversation("c")
        chat.append([user(), calls("a")], CHAT)
        with chat.job("a", lease_seconds=1, resumable_for=0) as job:
            for _ in range(3):
                clock.advance(0.75)
                wait_until(lambda: db.sql("SELECT renewed_at FROM turnlog_calls") == [(int(clock.now * 1e6),)])
                assert store.repair().aborted == []
            assert job.finish("ch_1").status == "recorded"


def test_a_job_hears_that_it_is_lost_and_its_output_still_counts(store):
    chat, lost = store.conversation("c"), threading.Event()
    chat.append([user(), calls("a")], CHAT)
    with chat.job("a", lease_seconds=1) as job:
        job.on_lost(lost.set)
        chat.abort("a", "cancelled", claim_id=job.call.claim_id)
        assert lost.wait(30) and job.lost
        assert job.finish("ch_1").status == "late"
    assert chat.call("a").settled == "ran"


@pytest.mark.anyio
async def test_a_cancelled_async_job_can_be_claimed_again(sqlite_db):
    async with turnlog.aconnect(sqlite_db.url) as store:
        chat, running = store.conversation("c"), asyncio.Event()
        await chat.append([user(), calls("a")], CHAT)

        async def work():
            async with chat.job("a"):
                running.set()
                await asyncio.Event().wait()

        task = asyncio.create_task(work())
        await running.wait()
        task.cancel()
        await asyncio.wait([task])
        async with chat.job("a", lease_seconds=1) as job:
            job.on_lost((lost := asyncio.Event()).set)
            await chat.abort("a", "cancelled", claim_id=job.call.claim_id)
            await asyncio.wait_for(lost.wait(), 30)
        assert (await chat.settle("a", ran=False)).settled == "not_run"


def test_a_second_worker_cannot_say_that_the_first_did_not_run(store):
    chat = store.conversation("again")
    chat.append([user(), calls("a")], CHAT)
    with pytest.raises(KeyError), chat.job("a"):
        raise KeyError
    with chat.job("a") as job:
        assert chat.abort("a", "cancelled", never_ran=True, claim_id=job.call.claim_id).outcome == "unknown"
