"""Each integration on a remote store whose network fails."""

import pytest
from agents import Agent as SdkAgent
from agents import Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel as CallsEveryTool

import turnlog
from tests.client.proxy import Proxy
from tests.support.chat import CHAT
from turnlog.integrations import langchain, openai_agents
from turnlog.integrations.pydantic_ai import TurnlogCapability

pytestmark = pytest.mark.anyio
AWAY = (503, {}, b"")


async def agents_sdk(store, tool):
    model = ScriptedModel([[function_call("charge", {}, call_id="c1")], [assistant_message("Done.")]])
    agent = SdkAgent("shop", model=model, tools=[function_tool(tool)])
    async with openai_agents.turn(store, "c", lease_seconds=600) as t:
        await Runner.run(agent, "Buy it.", session=t.session, hooks=t.hooks)


async def langchain_agent(store, tool):
    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    model = Model(messages=iter([AIMessage("", tool_calls=[{"name": "charge", "args": {}, "id": "c1"}]), "Done."]))
    async with langchain.turn(store, "c", lease_seconds=600):
        await create_agent(model, [tool], middleware=[langchain.TurnlogMiddleware()]).ainvoke({"messages": ["Buy it."]})


async def pydantic_agent(store, tool):
    agent = Agent(CallsEveryTool(), tools=[tool], capabilities=[TurnlogCapability(store, lease_seconds=600)])
    await agent.run("Buy it.", conversation_id="c")


@pytest.fixture
def proxy(serve, sqlite_db):
    with Proxy(serve(sqlite_db)) as proxy:
        yield proxy


@pytest.fixture
def ran():
    return []


@pytest.fixture(params=[agents_sdk, langchain_agent, pydantic_agent])
def run(request, proxy, ran):
    async def run(then=lambda: None, **options):
        def charge() -> str:
            """Charge."""
            ran.append("charge")
            then()
            return "charged"

        async with turnlog.aconnect(proxy.url, **options) as store:
            await request.param(store, charge)

    return run


def roles(store):
    return [message["role"] for message in store.conversation("c").transcript(CHAT).messages]


async def test_a_run_whose_every_reply_is_lost_once_stores_each_message_once(run, proxy, ran, store):
    proxy.cut_each_write_once()

    await run()

    assert ran == ["charge"] and roles(store) == ["user", "assistant", "tool", "assistant"]


async def test_a_tool_that_cannot_be_claimed_does_not_run_and_the_error_says_so(run, proxy, ran):
    proxy.fault = lambda request: AWAY if request.path.endswith("/start") else None

    with pytest.raises(turnlog.Unavailable, match="its tool does not run"):
        await run(retry_for=0)

    assert ran == []


async def test_an_output_that_finds_the_store_away_is_stored_before_the_model_goes_on(run, proxy, store):
    await run(then=lambda: proxy.fail_with(AWAY), retry_for=0)

    assert store.conversation("c").transcript(CHAT).messages[2]["content"] == "charged"
    assert roles(store) == ["user", "assistant", "tool", "assistant"]


def test_something_that_is_no_store_is_named():
    with pytest.raises(turnlog.ConfigurationError, match="not a str"):
        TurnlogCapability("sqlite:///chat.db")
