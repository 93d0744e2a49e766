import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import turnlog
from tests.support.chat import CHAT, calls, sendable, user
from turnlog.client.heartbeats import HeldLease
from turnlog.services.operations.leases import HeartbeatsResult


def test_threads_that_share_a_conversation_lose_and_reorder_nothing(store):
    def speak(speaker):
        for number in range(10):
            chat.append([user(f"{speaker} {number}")], CHAT)
            said = [m["content"] for m in sendable(chat) if m["content"].startswith(speaker)]
            assert said == [f"{speaker} {n}" for n in range(number + 1)]

    chat = store.conversation("shared")
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(speak, "abcdef"))
    assert chat.info().version == 60


def test_parallel_tools_share_a_turn_and_only_the_last_output_resumes_it(chat):
    with chat.turn(claims=True) as turn, ThreadPoolExecutor(12) as threads:
        opened = turn.append([user(), calls(*"abcdefghijkl")], CHAT).open_calls
        results = list(threads.map(lambda call: turn.record_output(turn.start(call.key).key, call.call_id), opened))
    assert [result.resumable for result in sorted(results, key=lambda r: r.version)] == [False] * 11 + [True]
    assert all(message["content"] == message["tool_call_id"] for message in sendable(chat)[2:])


def test_a_turn_that_waits_begins_once_the_other_has_ended(chat):
    def second():
        with chat.turn(on_busy="wait", wait_seconds=120) as turn:
            return sendable(turn)

    with ThreadPoolExecutor(1) as threads:
        with chat.turn() as first:
            waiting = threads.submit(second)
            first.append([user(), calls("a")], CHAT)
            first.record_output("a", "ok")
        assert waiting.result()[-1]["content"] == "ok"


def test_a_heartbeat_outlasts_any_fault_but_the_end_of_its_turn(caplog):
    answers = [turnlog.TurnlogError("A server failed."), RuntimeError("secret"), "live", "ended"]
    lost = threading.Event()

    class Backend:
        tenant, root = None, property(lambda self: self)

        def run(self, operation, address, command):
            if isinstance(answer := answers.pop(0), Exception):
                raise answer
            return HeartbeatsResult([answer])

    HeldLease(Backend(), "c", "turn_1", seconds=0.004).when_lost(lost.set)
    assert lost.wait(60) and answers == []
    assert "A server failed." in caplog.text
    assert "secret" not in caplog.text


def test_any_number_of_turns_share_one_heartbeat_thread(sqlite_db):
    with sqlite_db.connect() as store, ExitStack() as turns:
        before = threading.active_count()
        for number in range(50):
            turns.enter_context(store.conversation(f"c{number}").turn())
        assert threading.active_count() <= before + 1


def test_a_closed_store_says_so(db):
    with db.connect() as store:
        chat = store.conversation("c")
        chat.append([user()], CHAT)
    for use in (lambda: chat.append([user()], CHAT), chat.info):
        with pytest.raises(turnlog.ConfigurationError, match="closed"):
            use()


def test_an_async_store_refuses_reads_after_a_fork_and_can_be_opened_again_there(db):
    script = """
import asyncio, os, signal, sys, turnlog
store = turnlog.aconnect(sys.argv[1], schema=sys.argv[2] or None)

async def parent():
    await (await store).conversation("c").append([{"role": "user", "content": "Hi"}], "openai-chat")

async def child():
    chat = store.conversation("c")
    for read in (chat.info, chat.messages, store.conversations, chat.stream().__anext__):
        try:
            await read()
        except turnlog.ConfigurationError:
            print("refused", flush=True)
    await store.close()
    async with store:
        print((await store.conversation("c").info()).version, flush=True)

asyncio.run(parent())
if os.fork() == 0:
    signal.alarm(30)
    asyncio.run(child())
    os._exit(0)
os.wait()
"""
    done = subprocess.run([sys.executable, "-c", script, db.url, db.schema or ""], capture_output=True, text=True)
    assert done.stdout.split() == ["refused"] * 4 + ["1"], done.stderr


def test_a_forked_child_of_a_remote_store_has_connections_of_its_own(serve, sqlite_db):
    script = """
import os, sys, turnlog
with turnlog.connect(sys.argv[1]) as store:
    for id in ("parent", "child"):
        store.conversation(id).update(title=id)
    id = "parent" if os.fork() else "child"
    os.write(1, b"%a " % all(store.conversation(id).info().title == id for _ in range(50)))
    os.wait() if id == "parent" else os._exit(0)
"""
    done = subprocess.run([sys.executable, "-c", script, serve(sqlite_db)], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "True"], done.stderr


def test_a_store_refuses_to_be_used_after_a_fork_and_stays_sound_in_the_parent(db):
    script = """
import os, sys, turnlog
with turnlog.connect(sys.argv[1], schema=sys.argv[2] or None) as store:
    say = lambda text: store.conversation("c").append([{"role": "user", "content": text}], "openai-chat")
    say("before")
    if os.fork() == 0:
        try:
            say("child")
        except turnlog.ConfigurationError as error:
            print(error, flush=True)
        store.close()
        os._exit(0)
    os.wait()
    print(say("after").version)
"""
    done = subprocess.run([sys.executable, "-c", script, db.url, db.schema or ""], capture_output=True, text=True)
    assert done.stdout == "This store was opened before the process forked. Connect after the fork.\n2\n", done.stderr
