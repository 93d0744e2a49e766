"""No read asks the database once for each row."""

import base64
import random
import threading
from contextlib import closing

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from tests.console.scenes import Scene
from tests.support.chat import CHAT, answer, calls, output, user
from turnlog import console
from turnlog.services.operations.base import OPERATIONS, Address
from turnlog.services.operations.children import call_child
from turnlog.services.operations.feeds import follow_conversation, follow_tenant
from turnlog.services.operations.streams import publish
from turnlog.services.reads import message_tree
from turnlog.services.repair.reaper import Reaper
from turnlog.services.webhooks.intake import Intake
from turnlog.storage.database import Transaction
from turnlog.storage.postgres.database import Postgres
from turnlog.storage.queries import events
from turnlog.storage.queries.webhooks import WebhookQueries, WebhookRow
from turnlog.storage.sqlite.database import SQLite

LONG = Address("long")
PHOTO = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(15_000)).decode()
BY_AGENDA = [{"needs_answer": True}, {"needs_answer": True, "agent": "support"}, {"given_up": True}]
# Each read operation with the requests to try, and the most round trips that any of them may take.
READS = {
    "list_calls": (2, Address(), [{}, {"unsettled": True}, {"state": "open"}, {"conversation_id": "long"}]),
    "list_conversations": (1, Address(), [{}, {"state": "aborted"}, {"owner": "ada", "order": "recent"}, *BY_AGENDA]),
    "list_inbox": (2, Address("asked"), [{}]),
    "list_waiting_calls": (2, Address("waiting"), [{}]),  # and one for each sub-agent
    "read_decision": (5, Address("waiting", "w0"), [{}]),
    "read_messages": (3, LONG, [{}, {"after": "msg_1"}, {"before": "last"}, {"limit": 1000}]),
    "read_events": (1, LONG, [{"limit": 1000}]),
    "read_chunks": (2, Address("streaming"), [{}]),
    "read_draft": (3, Address("streaming"), [{}]),
    "read_log": (2, Address(), [{"limit": 1000}]),
    "read_usage": (2, Address(), [{"by": "conversation", "since_seconds": 60}, {"by": "owner"}, {}]),
    "read_health": (2, Address(), [{}]),
    "search": (10, Address(), [{"query": "needle", "limit": 100}]),
    "read_conversation": (1, LONG, [{}]),
    "read_call": (3, Address("long", "a0"), [{}]),
}
# The costs of steps and transcripts have tests of their own. An export reads whole conversations, one after another.
NO_LISTS = {"read_claim", "read_steps", "read_transcript", "export_owner"}
PAGES = {
    "/": [{}],
    "/console/calls": [{}, {"show": "aborted"}, {"format": "csv"}],
    "/console/unsettled": [{}, {"format": "csv"}],
    "/console/settled": [{}, {"format": "csv"}],
    "/console/conversations": [{}, {"owner": "ada"}, {"q": "pin"}, {"q": "doubt"}, {"q": "ada"}],
    "/console/answers": [{}, {"show": "given-up"}, {"show": "recent"}],
    "/console/conversation": [{"id": "long"}, {"id": "asked"}],
    "/console/event": [{"id": "long", "version": 1}],
    "/console/repair": [{"id": "open0"}],
    "/console/abort": [{"id": "open0", "call": "c1"}],
}
NO_LIST_PAGES = {
    "/console/export",
    "/console/correct",
    "/console/file",
    "/console",
    "/console/",
    "/console/repaired",
    "/console/sign-in",
    "/console/{page:path}",
}


class Counter:
    """Counts what would each be a round trip to PostgreSQL, but not the store's own work in the background."""

    def __init__(self, monkeypatch):
        self.trips, self.rows, self._thread = 0, [], threading.local()
        for kind in (SQLite, Postgres, *Transaction.__subclasses__()):
            for name in {"query", "query_all", "execute"} & set(dir(kind)):
                monkeypatch.setattr(kind, name, self._counting(getattr(kind, name)))

    def _counting(self, method):
        def counted(*arguments):
            if getattr(self._thread, "is_inside", False) or threading.current_thread().name.startswith("turnlog"):
                return method(*arguments)
            self._thread.is_inside = True
            try:
                found = method(*arguments)
            finally:
                self._thread.is_inside = False
            self.trips += 1
            self.rows.append(found)
            return found

        return counted

    def of(self, read, *arguments, **fields):
        self.trips, self.rows = 0, []
        read(*arguments, **fields)
        return self.trips

    @property
    def most_bytes(self):
        """In any one answer."""

        def size(found):
            return (
                sum(map(size, found)) if isinstance(found, list | tuple) else len(found) if type(found) is bytes else 0
            )

        return max(map(size, self.rows))


@pytest.fixture
def scene(db, clock, counter):
    scene = Scene(db.open_engine(clock=clock))
    with closing(scene.store):
        yield scene


@pytest.fixture
def counter(monkeypatch):
    return Counter(monkeypatch)


def grow(scene, numbers, turn):
    """Add rows of every kind, to one long conversation and in many short ones. Returns the last message's id."""
    long = scene.store.conversation("long")
    for n in numbers:
        (question,) = long.append([user("Typo")], CHAT).message_ids
        long.rewind_before(question)
        *_, last = long.append(
            [user("needle"), calls(f"a{n}", f"b{n}"), output(f"a{n}", "needle"), output(f"b{n}"), answer()], CHAT
        ).message_ids
        for text in ("Second", "Third", "needle"):
            with long.turn() as again:
                again.rewind_before(last)
                (last,) = again.append([answer(text)], CHAT).message_ids
        long.annotate(last, {"liked": True})
        scene.hang(f"open{n}")
        doubt = scene.doubt(f"doubt{n}", arguments='"needle"')
        doubt.update(owner="ada")
        scene.doubt(f"settled{n}").settle("c1", ran=True)
        doubt.withhold({1: user("needle pin")})
        doubt.report_request(provider="p", model="m")
        publish(scene.backend, Address("streaming", turn), chunks=[n])
        scene.send("asked")
        scene.store.conversation("waiting").append([calls(f"w{n}")], CHAT, waiting=[f"w{n}"])
        scene.give_up(f"failed{n}")
        scene.send(f"failed{n}")
        scene.leave(f"failed{n}", scene.take_up(f"failed{n}"))
    return last


def test_every_read_and_every_page_is_tried():
    assert {operation.name for operation in OPERATIONS if operation.method == "GET"} == READS.keys() | NO_LISTS
    assert {path for method, path, _ in console.ROUTES if method == "GET"} == PAGES.keys() | NO_LIST_PAGES


def test_few_rows_and_many_take_the_same_round_trips(scene, counter, monkeypatch):
    monkeypatch.setattr("turnlog.services.api_keys.TRUST_SECONDS", 0)
    console.install(app := FastAPI(), scene.engine, scene.keyring)
    browser, turn = TestClient(app, "http://localhost"), scene.begin("streaming")
    WebhookQueries(scene.engine.database).insert(WebhookRow("hook", "default", "http://localhost", "", [], False, 0))

    def count(last):
        scene.store.search("needle", wait_seconds=10)  # which brings the log's positions and the index up to date
        trips = {"webhook": counter.of(Intake(scene.engine.database, "hook").queue_news)}
        for operation in OPERATIONS:
            most, address, requests = READS.get(operation.name, (0, None, []))
            for fields in requests:
                given = {name: last if value == "last" else value for name, value in fields.items()}
                trips[operation.name, str(fields)] = taken = counter.of(operation, scene.backend, address, **given)
                assert taken <= most, (operation.name, fields)
        for path, queries in PAGES.items():
            for query in queries:
                trips[path, str(query)] = counter.of(
                    lambda *at: browser.get(at[0], params=at[1]).raise_for_status(), path, query
                )
        assert counter.of(follow_conversation(scene.backend, LONG).next_page) == 1
        assert counter.of(follow_tenant(scene.backend, Address(), start="beginning").next_page) == 2
        return trips

    few = count(grow(scene, range(2), turn))
    assert count(grow(scene, range(2, 14), turn)) == few


def test_waiting_calls_take_one_more_round_trip_for_each_sub_agent(scene, counter):
    chat, turn_id = scene.store.conversation("c"), scene.begin("c")
    scene.hang("c", *"abcd", turn_id=turn_id)
    trips = []
    for call in "abcd":
        call_child(scene.backend, Address("c", call), turn_id=turn_id, child=f"c/{call}")
        scene.hang(f"c/{call}", *"xyz", waiting=[*"xyz"])
        trips.append(counter.of(chat.waiting_calls))
    assert (trips, len(chat.waiting_calls())) == ([3, 4, 5, 6], 12)


def test_a_page_of_messages_takes_one_more_round_trip_for_an_inbox_of_any_size(scene, counter):
    chat = scene.store.conversation("c")
    chat.append([user(), answer()], CHAT)
    without = counter.of(chat.messages)
    for _ in range(5):
        scene.send("c")
        assert counter.of(chat.messages) == without + 1


def test_a_sweep_asks_nothing_about_conversations_that_are_in_order(scene, counter):
    def sweep(numbers):
        for n in numbers:
            scene.hang(f"busy{n}")
            scene.store.conversation(f"idle{n}").append([user()], CHAT)
        return counter.of(Reaper(scene.engine).sweep)

    sweep([])
    assert sweep(range(2)) == sweep(range(2, 20))


def test_a_page_takes_three_round_trips_after_a_switch_and_with_responses_of_several_items(scene, counter):
    chat, thought = scene.store.conversation("c"), {"type": "reasoning", "id": "rs", "summary": []}
    for n in range(12):
        chat.append([user()], "openai-responses")
        (first,) = chat.append([thought, answer("First")], "openai-responses").message_ids
        chat.rewind_before(first)
        (second,) = chat.append([thought, answer("Second")], "openai-responses").message_ids
        if n % 2:
            chat.switch(first)
    assert counter.of(chat.messages, limit=9) == 3
    assert chat.messages(limit=9).messages[-1].siblings == [second]


def test_rewinds_that_take_several_reads_give_the_same_pages(scene, monkeypatch):
    grow(scene, range(3), scene.begin("streaming"))
    chat = scene.store.conversation("long")

    def pages():
        return [chat.messages(), chat.messages(limit=2), chat.messages(limit=2, after="msg_1")]

    whole = pages()
    monkeypatch.setattr(message_tree, "JUMPS_AT_ONCE", 2)
    assert pages() == whole


def test_large_messages_are_read_a_page_at_a_time_and_each_call_gets_its_own_arguments(scene, counter, monkeypatch):
    monkeypatch.setattr(events, "PAGE_BYTES", 25_000)
    given = [f"{n} {PHOTO}" if n % 3 else f'"{n}{" x" * 5000}"' for n in range(9)]
    for n, arguments in enumerate(given):
        scene.hang(f"c{n}", arguments=arguments)
    counter.of(scene.store.calls)
    assert counter.most_bytes < 45_000
    assert [call.arguments for call in scene.store.calls().calls] == given


def test_the_attachments_of_all_conversations_take_one_more_round_trip(scene, counter):
    for n in range(5):
        scene.hang(f"c{n}", arguments=PHOTO)
    assert [call.arguments for call in scene.store.calls().calls] == [PHOTO] * 5
    assert sum(PHOTO in str(event.data) for event in scene.store.events().events) == 5
    assert (counter.of(scene.store.calls), counter.of(scene.store.events)) == (3, 3)


def test_no_page_fetches_more_than_it_can_hold(scene, counter):
    chat, turn = scene.store.conversation("c"), scene.begin("streaming")
    for n in range(8):
        chat.append([calls(f"a{n}"), output(f"a{n}", "x " * 500_000)], CHAT)
        publish(scene.backend, Address("streaming", turn), chunks=["x" * 1_000_000])
    reads = {operation.name: operation for operation in OPERATIONS}
    for name, id in [("read_messages", "c"), ("read_events", "c"), ("read_log", None), ("read_chunks", "streaming")]:
        counter.of(reads[name], scene.backend, Address(id))
        assert 5_000_000 <= counter.most_bytes < 6_000_000, name
