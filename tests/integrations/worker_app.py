"""A worker's handler in each framework, with its real OpenAI client. As a program, it is a worker to kill."""

import asyncio
import sys
from weakref import WeakKeyDictionary

from openai import AsyncOpenAI

import turnlog

PROMPT = "Be brief."
GUARDED = ("refund", "wire")  # these tools need an approval


def client(url):
    return AsyncOpenAI(base_url=url, api_key="none", max_retries=0)


def sdk_agent(url, tools, name="shop", **options):
    import agents

    agents.set_tracing_disabled(True)
    tools = [agents.function_tool(tool, needs_approval=tool.__name__ in GUARDED) for tool in tools]
    return agents.Agent(
        name, instructions=PROMPT, model=agents.OpenAIResponsesModel("mock", client(url)), tools=tools, **options
    )


async def at_once(name):
    """A handler awaits its `before_tool` before each call is claimed."""


def agents_sdk(store, url, tools, before_tool=at_once, agent=None):
    from agents import RunHooks

    from turnlog.integrations import openai_agents

    agent = agent or sdk_agent(url, tools)

    class Hooks(RunHooks):
        async def on_tool_start(self, context, agent, tool):
            await before_tool(tool.name)

    async def handler(turn):
        async with openai_agents.turn(store, turn.conversation_id, hooks=Hooks()) as t:
            await t.run(agent)

    return handler


def pydantic(store, url, tools, before_tool=at_once, **options):
    from pydantic_ai import Agent, DeferredToolRequests, Tool
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from turnlog.integrations.pydantic_ai import TurnlogCapability

    class Capability(TurnlogCapability):
        async def wrap_tool_execute(self, ctx, *, call, **more):
            await before_tool(call.tool_name)
            return await super().wrap_tool_execute(ctx, call=call, **more)

    agent = Agent(
        OpenAIChatModel("mock", provider=OpenAIProvider(openai_client=client(url))),
        system_prompt=PROMPT,
        tools=[Tool(tool, requires_approval=tool.__name__ in GUARDED) for tool in tools],
        capabilities=[Capability(store)],
        **{"output_type": [str, DeferredToolRequests]} | options,
    )
    return lambda turn: agent.run(conversation_id=turn.conversation_id)


def chat_model(url):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="mock", base_url=url, api_key="none", max_retries=0, use_responses_api=False)


def langgraph(store, url, tools, before_tool=at_once, checkpointer=None, **tool_options):
    from langchain_core.messages import SystemMessage
    from langgraph.graph import END, START, MessagesState, StateGraph
    from langgraph.types import interrupt

    from turnlog.integrations.langgraph import TurnlogNodes, answer

    model, nodes = chat_model(url), TurnlogNodes(store)

    async def ask(state):
        return {"messages": [await model.ainvoke([SystemMessage(PROMPT), *state["messages"]])]}

    def review(state):
        for call in state["messages"][-1].tool_calls:
            if call["name"] in GUARDED:
                interrupt(call["name"])

    async def wrap(request, execute):
        await before_tool(request.tool_call["name"])
        return await claiming(request, execute)

    tool_node = nodes.tools(tools, **tool_options)
    claiming, tool_node._awrap_tool_call = tool_node._awrap_tool_call, wrap
    graph = StateGraph(MessagesState).add_node(nodes.model(ask)).add_node(review).add_node(tool_node)
    graph.add_conditional_edges("ask", lambda state: "review" if state["messages"][-1].tool_calls else END)
    graph.add_edge(START, "ask").add_edge("review", "tools").add_edge("tools", "ask")
    app = graph.compile(checkpointer=checkpointer)
    return lambda turn: answer(app, turn)


def langchain(store, url, tools, before_tool=at_once):
    """Each handler has a checkpointer of its own, which lacks what other workers do."""
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
    from langgraph.checkpoint.memory import InMemorySaver

    from turnlog.integrations.langchain import TurnlogMiddleware, answer

    @wrap_tool_call
    async def wrap(request, execute):
        await before_tool(request.tool_call["name"])
        return await execute(request)

    middleware = [HumanInTheLoopMiddleware(dict.fromkeys(GUARDED, True)), wrap, TurnlogMiddleware(store)]
    agent = create_agent(
        chat_model(url), tools, system_prompt=PROMPT, middleware=middleware, checkpointer=InMemorySaver()
    )
    return lambda turn: answer(agent, turn)


_savers = WeakKeyDictionary()


def saved_graph(store, url, tools):
    """All handlers on one store share a checkpointer."""
    from langgraph.checkpoint.memory import InMemorySaver

    return langgraph(store, url, tools, checkpointer=_savers.setdefault(store, InMemorySaver()))


HANDLERS = [agents_sdk, langgraph, pydantic, langchain, saved_graph]


async def main(framework, store_url, model_url):
    """A worker whose turns never end. It does not get to claim `ship`, as if its tools ran two at a time."""

    async def charge() -> str:
        """Finish."""
        print("charge", flush=True)
        return "Charged."

    async def hang() -> str:
        """Never end."""
        print("hang", flush=True)
        await asyncio.Event().wait()

    async def ship() -> str:
        """Finish."""
        print("ship", flush=True)
        return "Shipped."

    async def hold_back(name):
        if name == "ship":
            await asyncio.Event().wait()

    async with turnlog.aconnect(store_url) as store:
        handler = globals()[framework](store, model_url, [charge, hang, ship], hold_back)

        async def never_returning(turn):
            await handler(turn)
            await asyncio.Event().wait()

        async with store.worker(never_returning, agent="support"):
            await asyncio.sleep(120)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
