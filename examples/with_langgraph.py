"""A LangGraph `StateGraph` on turnlog. A run fails after it has charged a card, and the next run knows of the charge.

The model is scripted, so this needs no API key. Run it as `python examples/with_langgraph.py [URL]`.
"""

import sys
import time
import uuid

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

import turnlog
from turnlog.integrations.langgraph import TurnlogNodes


def charge() -> str:
    """Charge the card."""
    return "Charged $42."


def ship() -> str:
    """Book the courier."""
    time.sleep(0.5)
    raise ConnectionError("The courier is away.")


def build(store):
    calls = AIMessage("", tool_calls=[{"name": name, "args": {}, "id": f"call_{name}"} for name in ("charge", "ship")])
    model = GenericFakeChatModel(messages=iter([calls, "You were charged. I will check the shipment."]))

    def call_model(state: MessagesState):
        return {"messages": [model.invoke(state["messages"])]}

    nodes = TurnlogNodes(store)
    graph = StateGraph(MessagesState)
    graph.add_node("model", nodes.model(call_model))
    graph.add_node("tools", nodes.tools([charge, ship]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph.compile(checkpointer=InMemorySaver())


def main(url="sqlite:///turnlog.db"):
    config = {"configurable": {"thread_id": f"ticket-{uuid.uuid4()}"}}
    with turnlog.connect(url) as store:
        app = build(store)
        for text in ("Buy it.", "Was I charged?"):
            try:
                result = app.invoke({"messages": [text]}, config)
            except ConnectionError as error:
                print("The run failed:", error)

    for message in result["messages"]:
        if message.type == "tool":
            print("The next run's model saw:", message.text)


if __name__ == "__main__":
    main(*sys.argv[1:])
