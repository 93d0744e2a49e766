"""Whether the integrations cost the same in a long conversation as in a short one.

    python -m benchmarks.integrations [steps|sessions] [--sizes 100 10000] [--items 30000] [--runs 5] [--dir PATH]

Steps. Each framework runs on a SQLite file, with a scripted model and a history that it holds itself. A run is a user's
message, three responses with one call each, and an answer: four steps. The figure is the CPU time that the median
run spends in turnlog's turn and history sync, divided by four. It leaves out what the framework does with the whole
list, and the Agents SDK's one read of its whole session, which is shown apart, beside `SQLiteSession`'s.

Sessions. The Agents SDK's session outside a run, beside `SQLiteSession`.
"""

import argparse
import asyncio
import functools
import itertools
import statistics
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import agents
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from pydantic_ai.models.function import FunctionModel

import turnlog
from benchmarks.tables import number, print_table
from turnlog.client.conversation import Turn
from turnlog.history_sync import HistorySync
from turnlog.integrations import openai_agents
from turnlog.integrations._shared.turns import LeasedRun
from turnlog.integrations.langchain import TurnlogMiddleware
from turnlog.integrations.langgraph import TurnlogNodes
from turnlog.integrations.pydantic_ai import TurnlogCapability
from turnlog.services.operations import turns

STEPS = 4
TEXT = "A sentence of about the length that people write. " * 3
THREAD = {"configurable": {"thread_id": "c"}}
numbers = itertools.count()


class Meter:
    """Sums the time in some functions, by name. One that another calls counts for the outer one."""

    def __init__(self):
        self.seconds = Counter()
        self._inside = threading.local()

    def watch(self, owner, name):
        function = getattr(owner, name)

        @functools.wraps(function, updated=())
        def timed(*args, **kwargs):
            if getattr(self._inside, "now", False):
                return function(*args, **kwargs)
            self._inside.now, began = True, time.thread_time()
            try:
                return function(*args, **kwargs)
            finally:
                self.seconds[name] += time.thread_time() - began
                self._inside.now = False

        setattr(owner, name, timed)


def add(a: int = 1) -> int:
    """Add one."""
    return a + 1


def script():
    """Yield a call's id for each response, or None for an answer."""
    for step in itertools.count(1):
        yield f"call_{next(numbers)}" if step % STEPS else None


def items(size):
    return [{"role": "assistant" if n % 2 else "user", "content": f"{n} {TEXT}"} for n in range(size)]


async def agents_sdk(store, size):
    await openai_agents.TurnlogSession(store, "c").add_items(items(size))
    tool, ids = agents.function_tool(add), script()

    async def run():
        responses = itertools.islice(ids, STEPS)
        steps = [[function_call("add", {}, call_id=id) if id else assistant_message("Done.")] for id in responses]
        agent = agents.Agent("adder", model=ScriptedModel(steps), tools=[tool])
        async with openai_agents.turn(store, "c") as t:
            await agents.Runner.run(agent, "Add.", session=t.session, hooks=t.hooks)

    return run


class ChatModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def chat_model():
    calls = ([{"name": "add", "args": {}, "id": id}] if id else [] for id in script())
    return ChatModel(messages=(AIMessage("" if listed else "Done.", tool_calls=listed) for listed in calls))


def graph_run(graph, size):
    given = [(AIMessage if n % 2 else HumanMessage)(item["content"]) for n, item in enumerate(items(size))]

    async def run():
        await graph.ainvoke({"messages": [*given, "Add."]}, THREAD, durability="exit")
        given.clear()

    return run


async def langchain(store, size):
    agent = create_agent(chat_model(), [add], middleware=[TurnlogMiddleware(store)], checkpointer=InMemorySaver())
    return graph_run(agent, size)


async def langgraph(store, size):
    model, nodes, graph = chat_model(), TurnlogNodes(store), StateGraph(MessagesState)
    graph.add_node("model", nodes.model(lambda state: {"messages": [model.invoke(state["messages"][-1:])]}))
    graph.add_node("tools", nodes.tools([add]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph_run(graph.compile(InMemorySaver()), size)


async def pydantic(store, size):
    ids = script()

    async def reply(messages, info):
        id = next(ids)
        parts = [pydantic_ai.ToolCallPart("add", {}, id) if id else pydantic_ai.TextPart("Done.")]
        return pydantic_ai.ModelResponse(parts, usage=pydantic_ai.RequestUsage(input_tokens=1))

    agent = pydantic_ai.Agent(FunctionModel(reply), tools=[add], capabilities=[TurnlogCapability(store)])
    history = [
        pydantic_ai.ModelResponse([pydantic_ai.TextPart(item["content"])], provider_response_id=str(n))
        if n % 2
        else pydantic_ai.ModelRequest.user_text_prompt(item["content"])
        for n, item in enumerate(items(size))
    ]

    async def run():
        history[:] = (await agent.run("Add.", message_history=history, conversation_id="c")).all_messages()

    return run


FRAMEWORKS = {"Agents SDK": agents_sdk, "LangChain": langchain, "LangGraph": langgraph, "pydantic-ai": pydantic}


def connect(folder, name):
    return turnlog.connect(f"sqlite:///{folder}/{name}.db")


async def steps(folder, sizes, runs):
    meter = Meter()
    for name in ("open", "before_model", "after_run", "messages", "add", "write_ahead", "claim", "claim_key", "record"):
        meter.watch(HistorySync, name)
    for owner, name in ((HistorySync, "withhold"), (LeasedRun, "begin"), (LeasedRun, "end"), (Turn, "_leave")):
        meter.watch(owner, name)
    meter.watch(turns, "begin_turn")

    rows = []
    for name, prepare in FRAMEWORKS.items():
        medians = []
        for size in sizes:
            with connect(folder, f"{prepare.__name__}-{size}") as store:
                began = time.process_time()
                run = await prepare(store, size)
                await run()  # takes the history in
                set_up, own, whole = time.process_time() - began, [], []
                for _ in range(runs):
                    meter.seconds.clear()
                    began = time.process_time()
                    await run()
                    whole.append(1000 * (time.process_time() - began) / STEPS)
                    own.append(1000 * (meter.seconds.total() - meter.seconds["messages"]) / STEPS)
            medians.append(statistics.median(own))
            figures = medians[-1], medians[-1] / medians[0], statistics.median(whole), set_up
            rows.append([name, f"{size:,}", *map(number, figures)])
    print_table(["CPU ms a step", "Messages", "In turnlog", "Ratio", "Whole step", "Set-up, s"], rows)


async def median_ms(runs, work):
    spent = []
    for _ in range(runs):
        began = time.perf_counter()
        await work()
        spent.append(time.perf_counter() - began)
    return 1000 * statistics.median(spent)


async def sessions(folder, small, large, runs):
    def new_items():
        return [{"role": "user", "content": f"{next(numbers)} {TEXT}"}, {"role": "assistant", "content": TEXT}]

    rows = {}
    for size in (small, large):
        path = Path(folder, f"reference-{size}.db")
        with connect(folder, f"session-{size}") as store:
            both = openai_agents.TurnlogSession(store, "c"), agents.SQLiteSession("c", path)
            for session in both:
                await session.add_items(items(size))
                for what, work in (
                    ("add_items", lambda session=session: session.add_items(new_items())),
                    ("get_items()", session.get_items),
                ):
                    rows.setdefault(f"{what} at {size:,}", []).append(await median_ms(5 * runs, work))
            both[1].close()

    cells = [[name, *map(number, (ours, theirs, ours / theirs))] for name, (ours, theirs) in rows.items()]
    print_table(["ms", "`TurnlogSession`", "`SQLiteSession`", "Ratio"], cells)


async def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("only", nargs="?", choices=["steps", "sessions"])
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 10_000], help="messages before the first run")
    parser.add_argument("--items", type=int, default=30_000, help="in the long session")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--dir", help="where the databases go")
    options = parser.parse_args()
    agents.set_tracing_disabled(True)
    with tempfile.TemporaryDirectory(dir=options.dir) as folder:
        if options.only != "steps":
            await sessions(folder, options.sizes[0], options.items, options.runs)
        if options.only != "sessions":
            await steps(folder, options.sizes, options.runs)


if __name__ == "__main__":
    asyncio.run(main())
