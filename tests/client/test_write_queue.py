"""The async writes of many tasks to SQLite share a transaction, and each ends as it would have alone."""

import asyncio
import sqlite3
import sys
import threading
from contextlib import asynccontextmanager, closing
from subprocess import PIPE, Popen

import pytest

import turnlog
from tests.support.chat import CHAT, answer, calls, sendable, user
from tests.support.commands import turnlog as command
from turnlog.storage.sqlite.database import _Writer

pytestmark = pytest.mark.anyio


@pytest.fixture
async def store(sqlite_db):
    """It has written to the conversations a to d, so their heads are cached."""
    async with turnlog.aconnect(sqlite_db.url) as store:
        for id in "abcd":
            await store.conversation(id).append([user(), calls("x")], CHAT, idempotency_key="first")
        yield store


@asynccontextmanager
async def together(store, *writes):
    """Hold the queue's thread until these writes have queued and the block has ended. Yields their tasks."""
    entered, go = threading.Event(), threading.Event()

    def stalling():
        entered.set()
        go.wait(60)
        yield from ()

    holder = asyncio.create_task(store.conversation("held").append(stalling(), CHAT))
    assert await asyncio.to_thread(entered.wait, 60)
    tasks = [asyncio.create_task(write) for write in writes]
    await asyncio.sleep(0)
    try:
        yield tasks
    finally:
        go.set()
    await asyncio.gather(holder, *tasks, return_exceptions=True)


def outcomes(tasks):
    return [task.exception().code if task.exception() else task.result().version for task in tasks]


async def test_they_share_one_transaction_and_nobody_hears_of_it_before_it_is_durable(store, sqlite_db, monkeypatch):
    begun, stored, begin = [], [], _Writer.run_when_free
    monkeypatch.setattr(_Writer, "run_when_free", lambda *given: (begun.append(given), begin(*given)))
    count = "SELECT count(*) FROM turnlog_events"
    store._sync._backend.engine.observers.append(lambda _: stored.append(sqlite_db.sql(count)[0][0]))
    writes = [store.conversation(id).record_output("x", "ok") for id in "abcd"]
    async with together(store, *writes, store.conversation("a").append([answer()], CHAT)) as tasks:
        pass
    assert (outcomes(tasks), len(begun), stored) == ([4, 4, 4, 4, 5], 1, [17] * 5)
    assert command("verify", *sqlite_db.arguments).status == 0


async def test_one_that_is_refused_out_of_date_or_new_disturbs_no_other(store, sqlite_db):
    with sqlite_db.connect() as elsewhere:
        elsewhere.conversation("b").append([user("From another process.")], CHAT)
    a, b, c, d, new = map(store.conversation, [*"abcd", "new"])
    async with together(
        store,
        a.record_output("x", "ok"),
        b.record_output("x", "ok"),
        c.record_output("nobody", "ok"),
        d.append([{"role": "pirate"}], CHAT),
        d.append([user()], CHAT),
        new.append([user()], CHAT),
    ) as tasks:
        pass
    assert outcomes(tasks) == [4, 5, "unknown_call", "invalid_message", 4, 1]
    assert command("verify", *sqlite_db.arguments).status == 0


async def test_a_damaged_conversation_fails_alone(store, sqlite_db):
    with sqlite_db.connect() as elsewhere:
        elsewhere.conversation("damaged").append([user()], CHAT)
    sqlite_db.sql("UPDATE turnlog_conversations SET snapshot = x'00' WHERE conversation = 'damaged'")
    async with together(store, *(store.conversation(id).append([user()], CHAT) for id in ("damaged", "a"))) as tasks:
        pass
    assert outcomes(tasks) == ["corrupt_log", 4]


async def test_a_repeated_request_gets_its_first_answer_and_the_others_are_stored_once(store, sqlite_db):
    again = store.conversation("b").append([user(), calls("x")], CHAT, idempotency_key="first")
    before, after = (store.conversation(id).record_output("x", "ok") for id in "ac")
    async with together(store, before, again, after) as tasks:
        pass
    assert outcomes(tasks) == [4, 3, 4] and sqlite_db.sql("SELECT count(*) FROM turnlog_events") == [(14,)]
    assert [tasks[0].result().status, tasks[2].result().status] == ["recorded", "recorded"]


async def test_a_write_whose_task_is_cancelled_is_stored_before_the_task_ends(store, sqlite_db):
    with sqlite_db.connect() as elsewhere:
        elsewhere.conversation("b").append([user("So that the first try fails.")], CHAT)
    async with together(store, *(store.conversation(id).record_output("x", "ok") for id in "ab")) as tasks:
        for _ in range(3):
            assert all(task.cancel() for task in tasks)
            await asyncio.sleep(0)
    assert all(task.cancelled() for task in tasks)
    with sqlite_db.connect() as reader:
        assert [len(sendable(reader.conversation(id))) for id in "ab"] == [3, 4]


async def test_when_the_file_stays_locked_the_whole_queue_fails_after_one_wait(store, sqlite_db, monkeypatch):
    begun, begin = [], _Writer.run_when_free
    monkeypatch.setattr(_Writer, "run_when_free", lambda *given: (begun.append(given), begin(*given)))
    monkeypatch.setattr(store._sync._backend.engine.database, "patience", 0.01)
    chat = store.conversation("a")
    with closing(sqlite3.connect(sqlite_db.url.removeprefix("sqlite:///"), isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        async with together(store, *(chat.append([user()], CHAT) for _ in range(200))) as tasks:
            pass
    assert (set(outcomes(tasks)), len(begun)) == ({"unavailable"}, 1)
    assert (await chat.record_output("x", "ok")).version == 4


async def test_a_store_serves_several_event_loops(store):
    async def fill(id):
        return [(await store.conversation(id).append([user()], CHAT)).version for _ in range(20)]

    versions = await asyncio.gather(*(asyncio.to_thread(asyncio.run, fill(id)) for id in "abcd"))
    assert versions == [list(range(4, 24))] * 4


WRITER = """
import asyncio, os, sys, turnlog

async def fill(chat):
    while True:
        version = (await chat.append([{"role": "user", "content": "Hello."}], "openai-chat")).version
        os.write(1, f"{chat.id} {version}\\n".encode())

async def main():
    async with turnlog.aconnect(sys.argv[1]) as store:
        await asyncio.gather(*(fill(store.conversation(f"c{n % 8}")) for n in range(32)))

asyncio.run(main())
"""


@pytest.mark.slow
def test_processes_that_race_and_are_killed_keep_all_that_they_acknowledged(sqlite_db):
    acknowledged = []
    for lines in (50, 200, 350):
        run = [sys.executable, "-c", WRITER, sqlite_db.url]
        with Popen(run, stdout=PIPE, text=True) as one, Popen(run, stdout=PIPE, text=True) as other:
            try:
                heard = [process.stdout.readline() for process in (one, other) for _ in range(lines)]
            finally:
                one.kill(), other.kill()
            assert "" not in heard
            acknowledged += [*heard, *one.stdout, *other.stdout]
    stored = {f"{id} {version}\n" for id, version in sqlite_db.sql("SELECT conversation, version FROM turnlog_events")}
    assert len(set(acknowledged)) == len(acknowledged) and set(acknowledged) <= stored
    assert command("verify", *sqlite_db.arguments).status == 0
