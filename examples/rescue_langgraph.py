"""A LangGraph thread gets stuck, and `turnlog rescue langgraph` mends it. It needs turnlog[langgraph], and no key."""

import subprocess
import sys
import tempfile

from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Send


def charge() -> str:
    """Charge the card."""
    return "Charged $42."


def ship() -> str:
    """Ship the order."""
    raise ConnectionError("The warehouse is unreachable.")


def model(state):
    """Stands in for a provider, which rejects a history in which a call has no output."""
    outputs = [message.text for message in state["messages"] if message.type == "tool"]
    if len(state["messages"]) == 1:
        calls = [{"id": name, "name": name, "args": {}} for name in ("charge", "ship")]
        return {"messages": [AIMessage("", tool_calls=calls)]}
    if len(outputs) < 2:
        raise ValueError("400: a tool call has no output")
    return {"messages": [AIMessage(f"The model saw: {' '.join(outputs)}")]}


graph = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode([charge, ship]))
graph.add_conditional_edges("model", lambda state: [Send("tools", [call]) for call in state["messages"][-1].tool_calls])
graph.add_edge(START, "model").add_edge("tools", "model")

with tempfile.TemporaryDirectory() as folder, SqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as saver:
    agent = graph.compile(checkpointer=saver)

    def send(text):
        config = {"configurable": {"thread_id": "ticket-42"}, "max_concurrency": 1}
        try:
            print(agent.invoke({"messages": [text]}, config)["messages"][-1].text)
        except (ConnectionError, ValueError) as error:
            print(f"The run failed: {error}", flush=True)

    send("Buy it.")
    send("Was I charged?")
    command = ["turnlog", "rescue", "langgraph", f"sqlite:///{folder}/checkpoints.db", "--older-than", "0s"]
    subprocess.run([sys.executable, "-m", *command], check=True)
    send("Was I charged?")
