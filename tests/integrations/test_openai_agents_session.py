import pytest
from agents import (
    Runner,
    Session,
    SessionSettings,
    SQLiteSession,
)

import turnlog
from tests.integrations.agents_app import ID, call, items, kinds, outputs, run, say
from tests.support.chat import CHAT, calls, output, user
from tests.support.servers import run_turnlog
from turnlog.integrations.openai_agents import TurnlogSession

pytestmark = pytest.mark.anyio


async def test_an_imported_sqlite_session_goes_on_where_it_was(store, sqlite_db, make, tmp_path):
    old = SQLiteSession(ID, tmp_path / "old.db")
    await Runner.run(make([call("charge")], say()), "Go.", session=old)
    before = await old.get_items()
    old.close()
    imported = run_turnlog("import", tmp_path / "old.db", *sqlite_db.arguments)
    assert imported.returncode == 0, imported.stderr

    session = TurnlogSession(store, ID)
    await Runner.run(make(say()), "More.", session=session)
    session.close()

    assert (await items(store))[:-2] == before


async def test_a_limit_is_the_exact_last_items(store, make):
    await run(store, make([call("charge")], say()), "Go.")
    session = TurnlogSession(store, ID, session_settings=SessionSettings(limit=2))

    assert isinstance(session, Session)
    assert kinds(await session.get_items()) == ["call_output", "assistant"]
    assert [len(await session.get_items(limit)) for limit in (0, 1, 99)] == [0, 1, 4]


async def test_items_are_popped_one_by_one_and_cleared(store, make):
    await run(store, make([call("charge"), call("charge", "c2")], say()), "Go.")
    session = TurnlogSession(store, ID)
    left = await session.get_items()

    while left:
        assert await session.pop_item() == left.pop()
        assert await session.get_items() == left
    assert await session.pop_item() is None
    await session.add_items([user("Again.")])
    await session.clear_session()
    assert await session.get_items() == []


async def test_a_session_that_was_never_written_is_empty(store):
    session = TurnlogSession(store, "new")

    await session.clear_session()

    assert await session.get_items() == [] and await session.pop_item() is None
    assert store.conversations().conversations == []


async def test_a_batch_that_is_added_again_is_stored_once(store):
    session = TurnlogSession(store, ID)
    pair = [
        call("charge").model_dump(exclude_none=True),
        {"type": "function_call_output", "call_id": "c1", "output": "1"},
    ]
    reused = [pair[0], pair[1] | {"output": "2"}]

    for batch in ([user()], [user()], pair, pair, reused, reused):
        await session.add_items(batch)

    assert await session.get_items() == [user(), *pair, *reused]


async def test_a_long_history_with_a_hanging_call_is_taken_in_one_batch(store):
    session = TurnlogSession(store, ID)
    hanging = call("charge").model_dump(exclude_none=True)

    await session.add_items([user(), hanging, *[user(str(n)) for n in range(1100)]])

    stored = await session.get_items()
    assert len(stored) == 1103 and "may have run" in stored[2]["output"]


async def test_a_session_follows_compaction_erasure_and_other_formats(store, make):
    chat, session = store.conversation(ID), TurnlogSession(store, ID)
    chat.append([user("One."), calls("x"), output("x"), user("Two.")], CHAT)
    assert kinds(await session.get_items()) == ["user", "call", "call_output", "user"]

    chat.compact("They spoke.")
    assert ["They spoke." in item["content"] for item in await session.get_items()] == [True, False]

    chat.erase()
    chat.append([user(str(n)) for n in range(9)], CHAT)
    assert await session.get_items() == [user(str(n)) for n in range(9)]


async def test_a_session_alone_refuses_a_run_while_another_holds_a_live_call(store, make, clock):
    store.conversation(ID).append([user(), calls("x")], CHAT)
    agent = make(say())

    with pytest.raises(turnlog.CallsOpen):
        await Runner.run(agent, "Hello?", session=TurnlogSession(store, ID))
    clock.advance(601)
    await Runner.run(agent, "Hello?", session=TurnlogSession(store, ID))

    assert "may have run" in outputs(agent.model.last_call.input)["x"]
