import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import turnlog
from tests.support.chat import CHAT, calls, sendable, user
from turnlog.client.heartbeats import Heartbeat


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
    faults = [turnlog.TurnlogError("A server failed."), RuntimeError("secret"), turnlog.TurnEnded("Over.")]
    beats = queue.Queue()

    def beat():
        beats.put(len(faults))
        raise faults.pop(0)

    Heartbeat(beat, lease_seconds=0.004)
    assert [beats.get(timeout=60) for _ in range(3)] == [3, 2, 1]
    with pytest.raises(queue.Empty):
        beats.get(timeout=0.05)
    assert "A server failed." in caplog.text
    assert "secret" not in caplog.text


def test_a_closed_store_says_so(db):
    with db.connect() as store:
        chat = store.conversation("c")
        chat.append([user()], CHAT)
    for use in (lambda: chat.append([user()], CHAT), chat.info):
        with pytest.raises(turnlog.ConfigurationError, match="closed"):
            use()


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
