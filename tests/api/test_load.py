"""What one request, one sender or one conversation can take of a server."""

import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.chat import CHAT, user
from tests.support.http import C, client, ok, post_messages, post_raw, refused
from tests.support.servers import serving, wait_until
from turnlog.api import bodies, budget
from turnlog.api.app import create_app
from turnlog.api.problems import RequestTimeout
from turnlog.api.settings import Settings
from turnlog.client.write_queue import WriteQueue
from turnlog.domain import jsonio
from turnlog.domain.errors import Unavailable
from turnlog.services.commit.writer import Writer

LARGE = user("word " * 40_000)
TEXTS = st.text('\\",[{ a')
JSON = st.recursive(
    TEXTS | st.integers() | st.none(),
    lambda inner: st.lists(inner, min_size=1) | st.dictionaries(TEXTS, inner, min_size=1),
)


@contextmanager
def served(db, **settings):
    with serving(create_app(Settings(no_reaper=True, **settings), db.open_engine())) as url, client(url) as http:
        yield http


@contextmanager
def stalled(http, path=C + "/messages", size=200_000):
    """Send the first half of a body."""
    with socket.create_connection((http.base_url.host, http.base_url.port), timeout=60) as sender:
        head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: {size}"
        sender.sendall(f"{head}\r\n\r\n".encode() + b" " * (size // 2))
        yield sender


def values_in(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(values_in, children))


@given(JSON, st.integers(1, 9))
def test_values_are_counted_without_parsing(value, slice):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bodies, "_SLICE", slice)
        assert bodies.count_values(json.dumps(value).encode()) == values_in(value)


def test_too_many_values_are_refused_but_not_the_same_as_text(sqlite_db):
    rows = [{"id": 1}] * 100
    with served(sqlite_db, max_values=100) as http:
        assert refused(post_messages(http, user() | {"rows": rows})) == (422, "limit_exceeded")
        assert ok(post_messages(http, user(json.dumps(rows))))["version"] == 1


def test_a_large_body_is_parsed_off_the_event_loop(http, monkeypatch):
    threads, parse = [], jsonio.parse
    monkeypatch.setattr(jsonio, "parse", lambda text: threads.append(threading.current_thread().name) or parse(text))
    ok(post_messages(http, LARGE))
    ok(post_raw(http, iter([json.dumps({"format": CHAT, "messages": [LARGE]}).encode()])))  # of no stated length
    assert [name.partition("_")[0] for name in threads] == ["turnlog", "turnlog"]


def test_large_bodies_wait_for_room_and_then_get_503_while_small_ones_and_heartbeats_pass(sqlite_db, monkeypatch):
    leases = [{"conversation_id": "c", "holder": f"turn_{number}"} for number in range(2000)]
    with served(sqlite_db, max_bytes_in_flight=250_000) as http, ThreadPoolExecutor(1) as threads:
        with stalled(http):
            with monkeypatch.context() as patch:
                patch.setattr(budget, "WAIT_SECONDS", 0.05)
                wait_until(lambda: post_messages(http, LARGE, to=C + "2").status_code == 503)
            waiting = threads.submit(post_messages, http, LARGE)
            assert ok(post_messages(http, user()))["version"] == 1
            assert len(ok(http.post("/v1/heartbeats", json={"leases": leases}))["statuses"]) == 2000
            assert not waiting.done()
        assert ok(waiting.result())["version"] == 2


@pytest.mark.parametrize(("path", "size"), [(C + "/messages", 200_000), ("/console/sign-in", 10)])
def test_a_sender_who_stalls_is_hung_up_on(sqlite_db, path, size):
    with served(sqlite_db, body_timeout=0.3, max_bytes_in_flight=200_000) as http:
        with stalled(http, path, size) as sender, sender.makefile("rb") as answer:
            assert answer.readline().startswith(b"HTTP/1.1 408")
        ok(post_messages(http, LARGE))


@pytest.mark.anyio
async def test_a_body_that_trickles_times_out_though_it_never_pauses_for_long():
    async def drop():
        await asyncio.sleep(0.01)
        return {"type": "http.request", "body": b" ", "more_body": True}

    receive = bodies.without_stalls(drop, 0.1)
    with pytest.raises(RequestTimeout):
        for _ in range(20):
            await receive()


@pytest.mark.anyio
async def test_a_budget_is_whole_again_however_its_waiters_leave(monkeypatch):
    shared, order = budget.ByteBudget(10, "Full."), []

    async def use(amount):
        with await shared.take(amount):
            order.append(amount)

    with await shared.take(6):
        monkeypatch.setattr(budget, "WAIT_SECONDS", 0)
        with pytest.raises(Unavailable, match="Full"):
            await use(5)
        monkeypatch.undo()
        tasks = [asyncio.create_task(use(amount)) for amount in (7, 8, 99, 1)]
        await asyncio.sleep(0)
        tasks[0].cancel()
        await asyncio.wait(tasks[:1])
    tasks[1].cancel()  # just as it is let in
    await asyncio.wait(tasks)
    assert order == [99, 1] and shared.is_unused


def test_small_appends_to_sqlite_are_tried_together_and_a_large_one_stays_out_of_their_queue(http, monkeypatch):
    queued, batches, go = [], [], threading.Event()
    write, try_together = WriteQueue.write, Writer.try_together

    def held(writer, works):
        batches.append(len(works))
        go.wait(60)
        return try_together(writer, works)

    monkeypatch.setattr(Writer, "try_together", held)
    monkeypatch.setattr(WriteQueue, "write", lambda *given: queued.append(None) or write(*given))
    with ThreadPoolExecutor(4) as threads:
        answers = [threads.submit(post_messages, http, user())]
        wait_until(lambda: batches)
        answers += [threads.submit(post_messages, http, user(), to=C + id) for id in "12"]
        answers.append(threads.submit(http.put, C + "3/calls/x/output", json={"output": "done"}))
        wait_until(lambda: len(queued) == 4)
        ok(post_messages(http, LARGE, to=C + "4"))
        go.set()
    assert [answer.result().status_code for answer in answers] == [200, 200, 200, 404]
    assert batches == [1, 3]


def test_a_locked_conversation_leaves_threads_and_connections_to_the_others(postgres_db):
    async def crowd(url):
        async with httpx.AsyncClient(base_url=url, timeout=60, verify=False) as http:
            locked = [asyncio.create_task(post_messages(http, user())) for _ in range(70)]
            locked += [asyncio.create_task(http.post(C + "/redact", json={"texts": ["secret"]})) for _ in range(12)]
            for _ in range(5):
                ok(await post_messages(http, user(), to=C + "2"))
                ok(await http.get(C))
                ok(await http.get("/readyz"))
            assert not any(task.done() for task in locked)
            holder.__exit__(None, None, None)
            assert {response.status_code for response in await asyncio.gather(*locked)} == {200}

    engine = postgres_db.open_engine(db_timeout=120)
    with serving(create_app(Settings(no_reaper=True), engine)) as url, client(url) as http:
        ok(post_messages(http, user()))
        with closing(postgres_db.open_engine(db_timeout=120)) as other:
            (holder := other.database.transaction()).__enter__().query(
                "lock_head", {"tenant": "default", "conversation": "c"}
            )
            asyncio.run(crowd(url))
