"""One small support agent in each framework. Each request is a process of its own, so that it can be killed.

`text` is a user's message, or None to approve the refund from the state that was saved when the run paused.
"""

import asyncio
import json
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import agents
import deepagents
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from openai import AsyncOpenAI
from openai.resources import chat, responses  # noqa: F401  (loaded once, before the fork)
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import turnlog
from turnlog.integrations import langchain as langchain_integration
from turnlog.integrations import openai_agents as agents_integration
from turnlog.integrations.pydantic_ai import TurnlogCapability


@dataclass
class Setup:
    framework: str
    folder: Path
    model_url: str
    store_url: str | None  # None runs without turnlog
    options: dict  # of the turn

    def did(self, effect):
        with (self.folder / "effects").open("a") as effects:
            print(effect, file=effects)

    def tools(self):
        def charge() -> str:
            """Charge the card."""
            self.did("charge")
            return "charged 42"

        def hang() -> str:
            """Take a long time."""
            self.did("hang")
            while self.folder.exists() and not (self.folder / "release").exists():
                time.sleep(0.02)
            return "hang finished"

        def refund() -> str:
            """Refund the order, which needs an approval."""
            self.did("refund")
            return "refunded"

        return charge, hang, refund

    def client(self):
        return AsyncOpenAI(base_url=self.model_url, api_key="none", max_retries=0)


async def agents_sdk(setup, store, text):
    charge, hang, refund = setup.tools()
    tools = [*map(agents.function_tool, (charge, hang)), agents.function_tool(refund, needs_approval=True)]
    agent = agents.Agent("support", model=agents.OpenAIResponsesModel("mock", setup.client()), tools=tools)
    paused, given = setup.folder / "paused.json", text
    if text is None:
        given = await agents.RunState.from_string(agent, paused.read_text())
        given.approve(given.get_interruptions()[0])
    if store is None:
        session = agents.SQLiteSession("thread", setup.folder / "framework.db")
        result = await agents.Runner.run(agent, given, session=session)
    else:
        async with agents_integration.turn(store, setup.folder.name, **setup.options) as t:
            result = await agents.Runner.run(agent, given, session=t.session, hooks=t.hooks)
    if result.interruptions:
        paused.write_text(result.to_state().to_string())


async def langchain(setup, store, text):
    model = ChatOpenAI(model="mock", base_url=setup.model_url, api_key="none", max_retries=0, use_responses_api=False)
    middleware = [langchain_integration.TurnlogMiddleware(store, **setup.options)] if store else []
    in_turn = store and setup.framework != "LangChain, no `turn`"
    paused, config = setup.folder / "paused.json", {"configurable": {"thread_id": setup.folder.name}}
    with SqliteSaver.from_conn_string(str(setup.folder / "framework.db")) as saver:
        if setup.framework == "deepagents":
            agent = deepagents.create_deep_agent(
                model, setup.tools(), middleware=middleware, interrupt_on={"refund": True}, checkpointer=saver
            )
        else:
            middleware.insert(0, HumanInTheLoopMiddleware({"refund": True}))
            agent = create_agent(model, setup.tools(), middleware=middleware, checkpointer=saver)
        given = {"messages": [text]}
        if text is None:
            given, config = Command(resume={"decisions": [{"type": "approve"}]}), json.loads(paused.read_text())
        with langchain_integration.turn(store, setup.folder.name, **setup.options) if in_turn else nullcontext():
            result = agent.invoke(given, config, durability=None if store else "sync")
        if "__interrupt__" in result and text is not None:
            paused.write_text(json.dumps(agent.get_state(config).config))


async def pydantic(setup, store, text):
    charge, hang, refund = setup.tools()
    agent = pydantic_ai.Agent(
        OpenAIChatModel("mock", provider=OpenAIProvider(openai_client=setup.client())),
        tools=[charge, hang, pydantic_ai.Tool(refund, requires_approval=True)],
        output_type=[str, pydantic_ai.DeferredToolRequests],
        capabilities=[TurnlogCapability(store, **setup.options)] if store else [],
    )
    saved, paused = setup.folder / "history.json", setup.folder / "paused.json"
    source = paused if text is None else saved
    history = pydantic_ai.ModelMessagesTypeAdapter.validate_json(source.read_bytes()) if source.exists() else []
    approval = None
    if text is None:
        response = [message for message in history if message.kind == "response"][-1]
        approval = pydantic_ai.DeferredToolResults(approvals={response.tool_calls[0].tool_call_id: True})
    async with agent.iter(
        text, message_history=history, deferred_tool_results=approval, conversation_id=setup.folder.name
    ) as run:
        try:
            async for _ in run:  # the most careful of apps, which saves after each step
                saved.write_bytes(run.all_messages_json())
        finally:
            saved.write_bytes(run.all_messages_json())
    if isinstance(run.result.output, pydantic_ai.DeferredToolRequests):
        paused.write_bytes(run.result.all_messages_json())


APPS = {"Agents SDK": agents_sdk, "LangChain": langchain, "deepagents": langchain, "pydantic-ai": pydantic}
APPS["LangChain, no `turn`"] = langchain


def handle(fields, text, report):
    """Run one request, and report the name and the text of its error, if it has one."""
    setup = Setup(**fields)
    try:
        with turnlog.connect(setup.store_url) if setup.store_url else nullcontext() as store:
            asyncio.run(APPS[setup.framework](setup, store, text))
    except Exception as error:
        report.send(("rejected" if getattr(error, "status_code", None) == 400 else type(error).__name__, str(error)))
    else:
        report.send((None, ""))
