"""Each store behind one small interface, used as its own docs say, with one durable commit for each message.

`append` returns each message's time. `fill` gets a conversation to a length by the quickest way.
"""

import asyncio
import os
from itertools import pairwise
from time import perf_counter
from typing import Annotated, TypedDict

os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false")

import orjson
from agents import SQLiteSession
from agents.extensions.memory import SQLAlchemySession
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command
from psycopg.rows import dict_row

import turnlog
from benchmarks.peers.workload import FORMAT


def timed_each(messages, store_one):
    times = []
    for message in messages:
        began = perf_counter()
        store_one(message)
        times.append(perf_counter() - began)
    return times


class Turnlog:
    name = "turnlog"

    def __init__(self, place, conversation):
        self.store = turnlog.connect(place.url)
        self.chat = self.store.conversation(conversation)

    def append(self, messages):
        return timed_each(messages, lambda message: self.chat.append([message], FORMAT))

    def fill(self, messages):
        for start in range(0, len(messages), 1000):
            self.chat.append(messages[start : start + 1000], FORMAT)

    def load(self):
        return self.chat.transcript(FORMAT).messages

    def close(self):
        self.store.close()


class Floor:
    """One bare INSERT into an indexed table, and a SELECT with orjson. It checks nothing."""

    name = "floor"

    def __init__(self, place, conversation):
        self.conversation, self.connection = conversation, place.connect()
        self.mark, self.options = ("?", {}) if place.is_sqlite else ("%s", {"binary": True})
        key, blob = ("INTEGER PRIMARY KEY", "BLOB") if place.is_sqlite else ("BIGSERIAL", "BYTEA")
        self.connection.execute(f"CREATE TABLE IF NOT EXISTS messages (id {key}, conversation TEXT, body {blob})")
        self.connection.execute("CREATE INDEX IF NOT EXISTS by_conversation ON messages (conversation, id)")

    def append(self, messages):
        insert = f"INSERT INTO messages (conversation, body) VALUES ({self.mark}, {self.mark})"
        return timed_each(messages, lambda m: self.connection.execute(insert, (self.conversation, orjson.dumps(m))))

    def fill(self, messages):
        self.connection.execute("BEGIN")
        self.append(messages)
        self.connection.execute("COMMIT")

    def load(self):
        select = f"SELECT body FROM messages WHERE conversation = {self.mark} ORDER BY id"
        rows = self.connection.execute(select, (self.conversation,), **self.options).fetchall()
        return [orjson.loads(body) for (body,) in rows]

    def close(self):
        self.connection.close()


class AgentsSDK:
    """`SQLiteSession`, which leaves SQLite at synchronous=FULL, or `SQLAlchemySession` on asyncpg."""

    name = "Agents SDK"

    def __init__(self, place, conversation):
        self.loop = asyncio.Runner()
        if place.is_sqlite:
            self.session = SQLiteSession(conversation, place.path)
        else:
            url = place.url.replace("postgresql://", "postgresql+asyncpg://")
            self.session = SQLAlchemySession.from_url(conversation, url=url, create_tables=True)
        self.loop.run(self.session.get_items(limit=1))  # connecting is no part of any figure

    def append(self, messages):
        async def each():
            times = []
            for message in messages:
                began = perf_counter()
                await self.session.add_items([message])
                times.append(perf_counter() - began)
            return times

        return self.loop.run(each())

    def fill(self, messages):
        self.loop.run(self.session.add_items(messages))

    def load(self):
        # Not through Runner.run, which would spend its time on the repr of the result.
        return self.loop.get_loop().run_until_complete(self.session.get_items())

    def close(self):
        if isinstance(self.session, SQLiteSession):
            self.session.close()
        else:
            self.loop.run(self.session.engine.dispose())
        self.loop.close()


def _extend(state, writes):
    return state + [message for write in writes for message in write]


class _GraphState(TypedDict):
    # The default of 100 slows appends and fills the disk. At 5,000, a load has too many writes to replay.
    messages: Annotated[list, DeltaChannel(_extend, snapshot_frequency=1000)]


class LangGraph:
    """A saver at its fastest: a `DeltaChannel` of plain dicts, written by the steps of one running graph.

    Each message is wrapped in a dict, which spares LangGraph turning it into a LangChain object.
    """

    name = "LangGraph"

    def __init__(self, place, conversation):
        if place.is_sqlite:
            self.connection = place.connect()
            self.connection.isolation_level = ""
            saver = SqliteSaver(self.connection)
        else:
            self.connection = place.connect(prepare_threshold=0, row_factory=dict_row)
            saver = PostgresSaver(self.connection)
        saver.setup()
        self.config = {"configurable": {"thread_id": conversation}, "recursion_limit": 10**6}
        self.pending, self.marks = [], []
        builder = StateGraph(_GraphState).add_node("step", self._step, destinations=("step", END))
        self.graph = builder.add_edge(START, "step").compile(checkpointer=saver)

    def _step(self, state):
        self.marks.append(perf_counter())
        return Command(update={"messages": [{"m": self.pending.pop()}]}, goto="step") if self.pending else None

    def append(self, messages):
        self.pending, self.marks = messages[::-1], []
        self.graph.invoke({"messages": []}, self.config, durability="sync")
        return [after - before for before, after in pairwise(self.marks)]

    def fill(self, messages):
        self.graph.invoke({"messages": [{"m": message} for message in messages]}, self.config, durability="sync")

    def load(self):
        return [wrapped["m"] for wrapped in self.graph.get_state(self.config).values["messages"]]

    def close(self):
        self.connection.close()


CONTENDERS = (Turnlog, Floor, AgentsSDK, LangGraph)
