import asyncio
import inspect
import threading

import anyio
import pytest

import turnlog
from tests.support.chat import CHAT, calls, output, user
from tests.support.servers import wait_until

pytestmark = pytest.mark.anyio


class Gate:
    """A clock that can hold the store's thread in the middle of a request."""

    def __init__(self, clock):
        self.clock, self.reached, self.opened = clock, threading.Event(), threading.Event()
        self.opened.set()

    def __call__(self):
        if not self.opened.is_set():
            self.reached.set()
            assert self.opened.wait(60)
        return self.clock()

    async def cancel_inside(self, work):
        self.opened.clear()
        task = asyncio.ensure_future(work)
        assert await asyncio.to_thread(self.reached.wait, 60)
        for _ in range(3):
            task.cancel()
            await asyncio.sleep(0)
        self.opened.set()
        with pytest.raises(asyncio.CancelledError):
            await task


@pytest.fixture
def gate(clock):
    return Gate(clock)


@pytest.fixture
async def chat(db, gate):
    async with turnlog.aconnect(db.url, schema=db.schema, clock=gate) as store:
        yield store.conversation("ticket")


async def test_a_cancelled_turn_keeps_what_finished_and_aborts_the_rest(chat):
    working = asyncio.Event()

    async def handle():
        async with chat.turn() as turn:
            await turn.append([user(), calls("a", "b")], CHAT)
            await turn.record_output("a", "charged")
            working.set()
            await asyncio.Future()

    task = asyncio.create_task(handle())
    await working.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await chat.transcript(CHAT)).messages[2] == output("a", "charged")
    assert ((await chat.call("b")).reason, (await chat.info()).turn_id) == ("cancelled", None)


async def test_a_turn_ends_inside_a_scope_that_cancels_every_await(chat):
    with anyio.CancelScope() as scope:
        async with chat.turn() as turn:
            await turn.append([user(), calls("a", "b")], CHAT)
            scope.cancel()
            await turn.record_output("a", "charged")
    assert scope.cancelled_caught
    assert [(await chat.call(id)).state for id in "ab"] == ["answered", "aborted"]


async def test_an_output_is_stored_though_its_task_is_cancelled_meanwhile(chat, gate):
    await chat.append([user(), calls("a")], CHAT)
    await gate.cancel_inside(chat.record_output("a", "charged"))
    assert (await chat.call("a")).state == "answered"


async def test_a_turn_that_is_cancelled_as_it_begins_leaves_no_lease(chat, gate):
    await gate.cancel_inside(chat.turn().__aenter__())
    assert [event.type for event in await chat.events()] == ["TurnBegan", "TurnEnded"]


async def test_the_heartbeat_goes_on_while_a_tool_blocks_the_loop(chat, db, clock):
    with db.connect(clock=clock) as other:
        watched = other.conversation(chat.id)
        async with chat.turn(lease_seconds=1) as turn:
            await turn.append([user(), calls("a")], CHAT)
            clock.advance(3600)
            wait_until(lambda: watched.info().lease_expires_at.timestamp() > clock.now)  # blocks the loop
            assert watched.repair().aborted == []
            assert (await turn.record_output("a", "ok")).status == "recorded"


async def test_turns_that_wait_take_the_conversation_one_at_a_time(chat):
    async def take(number):
        async with chat.turn(on_busy="wait", wait_seconds=120) as turn:
            await turn.append([user(str(number))], CHAT)

    await asyncio.gather(*map(take, range(5)))
    assert [event.type for event in await chat.events()] == ["TurnBegan", "MessageAppended", "TurnEnded"] * 5


async def test_a_store_is_opened_by_awaiting_it_and_not_before(sqlite_db):
    store = turnlog.aconnect(sqlite_db.url)
    with pytest.raises(turnlog.ConfigurationError, match="not open"):
        store.conversation("c")
    assert (await (await store).conversations()).conversations == []
    await store.close()


@pytest.mark.parametrize("name", ["Store", "Conversation", "Turn"])
def test_the_async_twin_has_every_method_with_the_same_arguments(name):
    def methods(owner):
        found = inspect.getmembers(owner, inspect.isfunction)
        return {name: list(inspect.signature(method).parameters) for name, method in found if name[0] != "_"}

    twin = methods(getattr(turnlog, f"Async{name}"))
    twin.pop("worker", None)  # only the async store has one
    assert twin == methods(getattr(turnlog, name))
