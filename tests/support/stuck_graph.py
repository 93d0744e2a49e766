"""A LangGraph graph that leaves its thread stuck."""

from langchain_core.messages import AIMessage, convert_to_openai_messages
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Send

from tests.support.mock_model import find_fault, read


class Rejected(Exception):
    pass


def model(state):
    """Answers as the loopback model does, by the same rule, without the HTTP."""
    if fault := find_fault(list(read(convert_to_openai_messages(state["messages"]))), in_order=True):
        raise Rejected(fault)
    words = state["messages"][-1].text.split()
    calls = [{"id": f"call_{name}", "name": name, "args": {}} for name in words[1:] if words[0] == "call"]
    return {"messages": [AIMessage("" if calls else "Done.", tool_calls=calls)]}


def charge():
    """Charge the card."""
    return "charged 42"


def crash():
    """Stop the run."""
    raise ConnectionError("The worker went down.")


def build(state=MessagesState, tools=(charge, crash), **options):
    """A graph that runs each call as a task of its own, as `create_agent` does."""
    graph = StateGraph(state).add_node(model).add_node("tools", ToolNode(tools, handle_tool_errors=False))
    graph.add_conditional_edges("model", lambda now: [Send("tools", [call]) for call in now["messages"][-1].tool_calls])
    return graph.add_edge(START, "model").add_edge("tools", "model").compile(**options)


def config(thread):
    return {"configurable": {"thread_id": str(thread)}, "max_concurrency": 1}
