"""Redactions and erasures reach the state that ADK and Strands keep beside a conversation."""

from contextlib import closing

import pytest
from google.adk import Agent, Runner, apps
from google.adk.agents import ParallelAgent
from google.adk.errors import StaleSessionError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.integrations.openai import OpenAILlm
from google.genai import types
from strands import tool
from strands.multiagent import GraphBuilder

import turnlog
from tests.integrations.adk_and_strands.kit import everything_stored
from tests.integrations.adk_and_strands.test_adk_sessions import ADA, change
from tests.integrations.adk_and_strands.test_conformance import client
from tests.integrations.adk_and_strands.test_strands import StrandsShop, answers
from tests.integrations.conformance import CARD
from tests.support.chat import CHAT, user
from turnlog.domain.commands import DAY
from turnlog.integrations import redact
from turnlog.integrations._shared.records import Records
from turnlog.integrations.adk import TurnlogPlugin, TurnlogSessionService, conversation_id
from turnlog.integrations.strands import TurnlogSessionManager
from turnlog.services.removal.retention import purge

pytestmark = pytest.mark.anyio
SESSION = conversation_id("shop", "ada", "s")


def ids(store):
    return sorted(each.id for each in store.conversations().conversations)


def adk_agent(model, name="shop", **options):
    return Agent(name=name, model=OpenAILlm(model="mock", client=client(model)), **options)


async def send(store, agent, text, **options):
    app = apps.App(name="shop", root_agent=agent, plugins=[TurnlogPlugin(store)])
    runner = Runner(app=app, session_service=TurnlogSessionService(store), auto_create_session=True)
    message = types.Content(role="user", parts=[types.Part(text=text)])
    async for _ in runner.run_async(user_id="ada", session_id="s", new_message=message, **options):
        pass


async def test_adks_records_have_a_parent_or_an_owner_before_they_hold_anything(store):
    await TurnlogSessionService(store).create_session(**ADA, session_id="s", state={"card": CARD, "user:card": CARD})

    assert {store.conversation(id).events()[0].type for id in ids(store)} == {"ConversationUpdated"}
    store.erase(owner="ada")
    assert ids(store) == []


async def test_user_state_that_an_erasure_overtakes_is_not_stored(store, monkeypatch):
    sessions, append = TurnlogSessionService(store), Records.append
    session = await sessions.create_session(**ADA, session_id="s")
    monkeypatch.setattr(Records, "append", lambda *given, **more: (append(*given, **more), store.erase(owner="ada"))[0])

    with pytest.raises(SessionNotFoundError):
        await sessions.append_event(session, change(**{"user:card": CARD}))

    assert ids(store) == []


@pytest.mark.parametrize("removal", ["redact", "erase"])
async def test_a_session_that_was_loaded_before_a_removal_is_stale(store, removal):
    sessions = TurnlogSessionService(store)
    held = await sessions.create_session(**ADA, session_id="s", state={"card": CARD})
    if removal == "redact":
        store.conversation(SESSION).redact([CARD])
    else:
        store.conversation(SESSION).erase()
        await sessions.create_session(**ADA, session_id="s")

    with pytest.raises(StaleSessionError):
        await sessions.append_event(held, change(copy=held.state["card"]))

    await sessions.append_event(await sessions.get_session(**ADA, session_id="s"), change(a=1))
    assert CARD not in everything_stored(store)


async def test_a_redaction_reaches_its_own_users_state(store):
    sessions = TurnlogSessionService(store)
    await sessions.create_session(**ADA, session_id="s", state={"user:card": CARD, "user:plan": "gold"})
    await sessions.create_session(app_name="shop", user_id="bob", state={"user:card": CARD})

    store.conversation(SESSION).redact([CARD])

    assert await sessions.get_user_state(**ADA) == {"card": "[redacted]", "plan": "gold"}
    assert await sessions.get_user_state(app_name="shop", user_id="bob") == {"card": CARD}
    store.erase(owner="bob")
    assert CARD not in everything_stored(store)


@pytest.mark.parametrize("key", ["card", "user:card"])
async def test_an_adk_tool_redacts_the_state_that_fills_the_instruction(sqlite_store, model, key):
    def scrub() -> str:
        """Forget the card."""
        redact(sqlite_store.conversation(SESSION), [CARD])
        return "scrubbed"

    agent = adk_agent(model, tools=[scrub], instruction=f"The card is {{{key}}}.")
    await send(sqlite_store, agent, "call scrub", state_delta={key: CARD})

    assert "The card is [redacted]." in repr(model.body) and CARD not in everything_stored(sqlite_store)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
async def test_a_session_with_branches_can_be_erased_and_used_afresh(sqlite_store, model):
    agent = ParallelAgent(name="both", sub_agents=[adk_agent(model, name) for name in ("one", "two")])
    await send(sqlite_store, agent, f"My card is {CARD}.")
    sqlite_store.conversation(SESSION).erase()
    assert ids(sqlite_store) == []

    for text in ("Hello.", "Thanks."):
        await send(sqlite_store, agent, text)

    assert model.heard("Hello.") == 1 and CARD not in everything_stored(sqlite_store)


async def test_an_adk_session_gives_another_writers_message_back(sqlite_store, model):
    await send(sqlite_store, adk_agent(model), "Hello.")
    sqlite_store.conversation(SESSION).append([user("From elsewhere.")], CHAT)

    for text in ("More.", "Thanks."):
        await send(sqlite_store, adk_agent(model), text)

    assert model.heard("From elsewhere.") == 1 and model.only_grew()


@pytest.mark.parametrize("removal", ["erase", "redact", "redact in a tool", "redact in its own run"])
async def test_a_held_strands_agent_loses_the_text_in_its_state(sqlite_store, model, removal):
    shop = StrandsShop(sqlite_store, model)

    @tool
    def scrub() -> str:
        """Forget the card."""
        agent.state.set("copy", CARD)
        shop.chat.redact([CARD]) if removal == "redact in a tool" else redact(shop.chat, [CARD])
        return "scrubbed"

    agent = shop.agent(scrub)
    agent.state.set("card", CARD)
    await agent.invoke_async("Hello.")
    if removal == "redact in a tool":
        with pytest.raises(turnlog.TurnEnded, match="redacted"):
            await agent.invoke_async("call scrub")
    elif removal == "redact in its own run":
        await agent.invoke_async("call scrub")
    else:
        shop.chat.erase() if removal == "erase" else shop.chat.redact([CARD])

    await agent.invoke_async("More.")
    agent.state.set("visits", 2)
    await agent.invoke_async("Thanks.")

    assert agent.state.get("card") == (None if removal == "erase" else "[redacted]")
    assert CARD not in everything_stored(sqlite_store) and model.heard("Hello.") == (removal != "erase")


@pytest.mark.parametrize("removal", ["erase", "redact"])
async def test_a_held_graph_does_not_save_its_task_again(sqlite_store, model, removal):
    shop = StrandsShop(sqlite_store, model)

    def graph():
        builder = GraphBuilder()
        builder.add_node(shop.agent(session_manager=None), "support")
        builder.set_max_node_executions(5)
        return builder.set_session_manager(TurnlogSessionManager(shop.store, "s")).build()

    held = graph()
    paused = await held.invoke_async(f"call refund {CARD}")
    if removal == "redact":
        shop.chat.redact([CARD])
        await held.invoke_async(answers(paused))
        assert CARD not in repr(model.body)
    else:
        shop.chat.erase()
        with pytest.raises(turnlog.UnknownConversation, match="was erased"):
            await held.invoke_async(answers(paused))
        assert ids(sqlite_store) == []
        await graph().invoke_async("Hello.")

    assert len(ids(sqlite_store)) == 2 and CARD not in everything_stored(sqlite_store)


async def test_a_purge_leaves_the_state_that_a_live_session_shares(db, clock):
    with db.connect(clock=clock) as store, closing(db.open_engine(clock=clock)) as engine:
        sessions, state = TurnlogSessionService(store), {"a": 1, "app:open": True, "user:plan": "gold"}
        live = await sessions.create_session(**ADA, session_id="s", state=state)
        await sessions.create_session(app_name="shop", user_id="bob", state={"user:plan": "free"})
        clock.advance(10 * DAY)
        store.conversation(SESSION).append([user("Still here.")], CHAT)

        assert purge(engine, DAY) == 3
        assert (await sessions.get_session(**ADA, session_id="s")).state == live.state == state
        clock.advance(10 * DAY)
        assert purge(engine, DAY) == 4 and ids(store) == []
