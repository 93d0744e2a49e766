import json
from contextlib import nullcontext

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from turnlog.integrations import langgraph as integration


def review(state):
    if any(call["name"] == "refund" for call in state["messages"][-1].tool_calls):
        interrupt("Refund?")


def build(setup, store):
    tools = setup.tools()
    chat = ChatOpenAI(model="mock", base_url=setup.model_url, api_key="none", max_retries=0, use_responses_api=False)

    def model(state):
        return {"messages": [chat.bind_tools(tools).invoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node(review)
    if store:
        nodes = integration.TurnlogNodes(store)
        graph.add_node("model", nodes.model(model)).add_node("tools", nodes.tools(tools))
    else:
        graph.add_node("model", model).add_node("tools", ToolNode(tools))
    graph.add_conditional_edges("model", lambda state: "review" if state["messages"][-1].tool_calls else END)
    return graph.add_edge(START, "model").add_edge("review", "tools").add_edge("tools", "model")


async def run(setup, store, text):
    paused, config = setup.folder / "paused.json", {"configurable": {"thread_id": setup.folder.name}}
    with SqliteSaver.from_conn_string(str(setup.folder / "framework.db")) as saver:
        agent, given = build(setup, store).compile(checkpointer=saver), {"messages": [text]}
        if text is None:
            given, config = Command(resume="yes"), json.loads(paused.read_text())
        with integration.turn(store, setup.folder.name, **setup.options) if store else nullcontext():
            result = agent.invoke(given, config, durability=None if store else "sync")
        if "__interrupt__" in result and text is not None:
            paused.write_text(json.dumps(agent.get_state(config).config))
