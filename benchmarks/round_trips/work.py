"""The pieces of work whose round trips are counted, for the benchmark and for the test that holds the counts.

Each is a generator. Given a `Setting`, it yields a function that does the work once, again and again on one
conversation. What it does between two yields is set-up, and is neither counted nor timed.
"""

import asyncio
import threading
from collections.abc import Callable
from functools import wraps
from itertools import count, islice
from typing import NamedTuple

import agents
from agents.extensions.memory import SQLAlchemySession
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres import PostgresSaver
from openai import AsyncOpenAI

import turnlog
from benchmarks.peers.workload import FORMAT, TURN, history, messages
from tests.support.chat import answer, calls, user
from turnlog.integrations import openai_agents
from turnlog.integrations.langchain import TurnlogMiddleware
from turnlog.runner import OpenAIChat, Runner

ID = "ticket-42"
ASK = "call stock price"  # the mock model answers with one call to each
SYSTEM = {"role": "system", "content": "You help with orders."}


class Setting(NamedTuple):
    url: str  # of an empty database
    model_url: str
    options: dict  # for `turnlog.connect`

    def connect(self):
        return turnlog.connect(self.url, **self.options)

    def aconnect(self):
        return turnlog.aconnect(self.url, **self.options)

    def model_client(self):
        return AsyncOpenAI(base_url=self.model_url, api_key="none", max_retries=0)


class Tools:
    """They wait for each other, as tools that take any time do overlap."""

    def __init__(self):
        self._ran, both = [], threading.Barrier(2, timeout=30)

        def stock() -> str:
            """Look up the stock."""
            self._ran.append("stock")
            both.wait()
            return "12 are left."

        def price() -> str:
            """Look up the price."""
            self._ran.append("price")
            both.wait()
            return "It costs 9.50."

        self.functions = [stock, price]

    def check_run(self, text):
        assert (text, sorted(self._ran)) == ("Done.", ["price", "stock"])
        self._ran.clear()


def bare_turn(setting):
    source, expected = messages(0), []

    def run():
        question, response, *outputs, last = added = list(islice(source, TURN))
        expected.extend(added)
        with chat.turn() as turn:
            turn.append([question], FORMAT)
            assert turn.transcript(FORMAT).messages == expected[:-4]
            turn.append([response], FORMAT)
            for output in outputs:
                turn.record_output(output["tool_call_id"], output["content"])
            assert turn.transcript(FORMAT).messages == expected[:-1]
            turn.append([last], FORMAT)

    with setting.connect() as store:
        chat = store.conversation(ID)
        while True:
            yield run


def _in_one_loop(runs):
    """Make a piece of work of an async generator that yields async functions."""

    @wraps(runs)
    def work(setting):
        with asyncio.Runner() as loop:
            source = runs(setting)
            wait = loop.get_loop().run_until_complete
            try:
                while True:
                    yield lambda run=wait(anext(source)): wait(run())  # noqa: B008
            finally:
                wait(source.aclose())

    return work


def _agent(client, tools):
    model = agents.OpenAIResponsesModel("mock", client)
    return agents.Agent("shop", model=model, tools=[agents.function_tool(tool) for tool in tools.functions])


@_in_one_loop
async def agents_sdk(setting):
    async def run():
        async with openai_agents.turn(store, ID) as turn:
            result = await agents.Runner.run(agent, ASK, session=turn.session, hooks=turn.hooks)
        tools.check_run(result.final_output)

    async with setting.aconnect() as store, setting.model_client() as client:
        agent = _agent(client, tools := Tools())
        while True:
            yield run


@_in_one_loop
async def agents_sdk_own_session(setting):
    async def run():
        tools.check_run((await agents.Runner.run(agent, ASK, session=session)).final_output)

    url = setting.url.replace("postgresql://", "postgresql+asyncpg://")
    session = SQLAlchemySession.from_url(ID, url=url, create_tables=True)
    try:
        async with setting.model_client() as client:
            agent = _agent(client, tools := Tools())
            while True:
                yield run
    finally:
        await session.engine.dispose()


def _langchain_runs(setting, **memory):
    def run():
        tools.check_run(agent.invoke({"messages": [ASK]}, {"configurable": {"thread_id": ID}})["messages"][-1].text)

    tools, model = Tools(), ChatOpenAI(model="mock", base_url=setting.model_url, api_key="none", max_retries=0)
    agent = create_agent(model, tools.functions, **memory)
    while True:
        yield run


def langchain(setting):
    with setting.connect() as store:
        yield from _langchain_runs(setting, middleware=[TurnlogMiddleware(store)])


def langchain_own_checkpointer(setting):
    with PostgresSaver.from_conn_string(setting.url) as saver:
        saver.setup()
        yield from _langchain_runs(setting, checkpointer=saver)


@_in_one_loop
async def runner(setting):
    async def run():
        tools.check_run((await shop.run(store.conversation(ID), ASK)).text)

    async with setting.aconnect() as store, setting.model_client() as client:
        tools = Tools()
        shop = Runner(OpenAIChat("mock", client=client), tools.functions)
        while True:
            yield run


def sync(setting):
    listed = [SYSTEM, *history(4 * TURN), user("And then?")]

    def run():
        assert chat.sync(listed, FORMAT).messages == listed

    with setting.connect() as store:
        chat = store.conversation(ID)
        for number in count():
            listed += [answer(f"Step {number}."), user("Go on.")]
            yield run


def _fill(store):
    chat = store.conversation(ID)
    chat.append([SYSTEM], FORMAT)
    chat.append(stored := history(200 * TURN), FORMAT)
    return stored


def cold_window(setting):
    def run():
        assert store.conversation(ID).transcript(FORMAT, last_turns=10).messages == [SYSTEM, *stored[-10 * TURN :]]

    with setting.connect() as store:
        stored = _fill(store)
    while True:
        with setting.connect() as store:
            yield run


def page_of_messages(setting):
    def run():
        assert len(store.conversation(ID).messages(limit=50).messages) == 50

    with setting.connect() as store:
        _fill(store)
        while True:
            yield run


def list_of_calls(setting):
    def run():
        assert [call.arguments for call in store.calls().calls] == ['{"order": 7}'] * 80

    with setting.connect() as store:
        for number in range(80):
            store.conversation(f"ticket-{number}").append([user(), calls("call_1", arguments='{"order": 7}')], FORMAT)
        while True:
            yield run


class Work(NamedTuple):
    text: str
    runs: Callable
    most_trips: int
    peer: str = ""
    peer_runs: Callable | None = None


WORK = [
    Work("A bare turn", bare_turn, 10),
    Work("An Agents SDK run", agents_sdk, 16, "`SQLAlchemySession`", agents_sdk_own_session),
    Work("A LangChain run", langchain, 20, "`PostgresSaver`", langchain_own_checkpointer),
    Work("A run of turnlog's runner", runner, 9),
    Work("`sync` with two new messages", sync, 4),
    Work("A cold window of ten turns", cold_window, 4),
    Work("A page of `messages()`", page_of_messages, 3),
    Work("A list of 80 calls", list_of_calls, 2),
]
