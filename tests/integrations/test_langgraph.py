"""A plain `StateGraph` with a `ToolNode`."""

import operator
from contextlib import nullcontext
from typing import Annotated, Literal, TypedDict

import pytest
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt
from pydantic import BaseModel

import turnlog
from tests.integrations.langchain_app import ID, THREAD, App
from turnlog.integrations.langgraph import TurnlogNodes, turn
from turnlog.integrations.langgraph.rescue import Rescuer, open_checkpointer


@pytest.fixture(autouse=True, params=[False, True], ids=["in a turn", "alone"])
def alone(request, monkeypatch):
    monkeypatch.setattr(App, "alone", request.param)


class Graph(App):
    def __init__(self, store, schema=MessagesState, node=None, *, nested=False, tools=(), guard=None, **options):
        super().__init__(store, tools=tools)
        self.nodes = nodes = TurnlogNodes(store) if self.alone else TurnlogNodes()
        graph = StateGraph(schema)
        graph.add_node("model", nodes.model(node(self.model) if node else self.ask))
        graph.add_node("tools", nodes.tools(self.tools))
        if guard:
            graph.add_node("guard", nodes.guard(guard)).add_edge("model", "guard")
        graph.add_edge(START, "model").add_edge("tools", "model")
        graph.add_conditional_edges("guard" if guard else "model", tools_condition)
        if nested:
            graph = StateGraph(schema).add_node("agent", graph.compile()).add_edge(START, "agent")
        self.agent = graph.compile(**{"checkpointer": InMemorySaver(), **options})

    def ask(self, state):
        return {"messages": [self.model.invoke(state["messages"])]}


class Added(TypedDict):
    messages: Annotated[list, operator.add]


class Modelled(BaseModel):
    messages: Annotated[list[AnyMessage], add_messages]


def returning_all(model):
    return lambda state: {"messages": [*state["messages"], model.invoke(state["messages"])]}


def commanding(model):
    def node(state: MessagesState, config: RunnableConfig, runtime: Runtime) -> Command[Literal["tools"]]:
        assert config["configurable"]["thread_id"] == ID and isinstance(runtime, Runtime)
        return Command(update={"messages": model.invoke(state["messages"])})

    return node


SHAPES = {
    "plain": {},
    "subgraph": {"nested": True},
    "no checkpointer": {"checkpointer": None},
    "operator.add": {"schema": Added},
    "pydantic state": {"schema": Modelled, "node": lambda m: lambda state: {"messages": m.invoke(state.messages)}},
    "whole list": {"node": returning_all},
    "command": {"node": commanding},
    "runnable": {"node": lambda m: RunnableLambda(lambda state: state["messages"]) | m | (lambda r: {"messages": [r]})},
}


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # LangGraph's own, for a state that is a model
@pytest.mark.parametrize("shape", SHAPES)
def test_a_failed_run_is_mended_for_good_in_a_graph_of_any_shape(store, shape):
    app = Graph(store, **SHAPES[shape])
    app.send("Hello.")
    with pytest.raises(RuntimeError, match="boom"):
        app.send("call charge explode", config=THREAD | {"max_concurrency": 1})

    for text in ("Well?", "call command", "yes", "yes"):
        app.send(text)

    assert app.ran == ["charge", "explode"] and app.log[4] == "charged 1" and "may have run" in app.log[5]
    assert app.log[6:] == ["Well?", "Done.", "call command", "", "commanded", "Done.", *["yes", "Done."] * 2]
    assert sorted(app.model.texts) == sorted(app.log[:-1]) and app.chat.info().epoch == 0
    if shape not in ("subgraph", "whole list"):
        assert app.model.texts == app.log[:-1]


def test_a_result_comes_back_though_the_rescue_command_has_given_it_up(store, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
        app = Graph(store, checkpointer=saver)
        with pytest.raises(RuntimeError, match="boom"):
            app.send("call charge explode", config=THREAD | {"max_concurrency": 1})
        with open_checkpointer(f"sqlite:///{tmp_path}/threads.db") as checkpointer:
            assert Rescuer(checkpointer, older_than_seconds=0).rescue(ID).unknown == ("charge", "explode")

        for text in ("Well?", "Thanks."):
            app.send(text)

    assert app.model.texts == app.log[:-1] and app.log[2] == "charged 1" and app.chat.info().epoch == 0


@pytest.mark.parametrize("nested", [False, True])
def test_a_tool_that_interrupts_itself_waits_and_its_sibling_runs_once(store, nested):
    app = Graph(store, nested=nested)
    app.send("call charge ask")
    assert [(call.name, call.state) for call in store.calls(state="open").calls] == [("ask", "waiting")]

    app.send(Command(resume="yes"))

    assert app.log == ["call charge ask", "", "charged 1", "They said yes.", "Done."] and app.ran == ["charge"]


@pytest.mark.parametrize("then", ["resume", "Never mind."])
def test_a_call_waits_at_an_interrupt_before_the_tools(store, clock, then):
    app = Graph(store, interrupt_before=["tools"])
    app.send("call charge")
    clock.advance(86_400)
    store.repair()
    assert app.chat.call("call_0").state == "waiting"

    app.send() if then == "resume" else app.send(then)

    assert app.ran == ["charge"] * (then == "resume") and app.model.texts == app.log[:-1]
    assert app.chat.call("call_0").outcome == (None if then == "resume" else "not_run")


def test_a_review_node_may_answer_in_the_tools_place(store):
    app = Graph(store)

    def review(state):
        (call,) = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(interrupt("Run it?"), tool_call_id=call["id"])]}

    graph = StateGraph(MessagesState).add_node("model", app.nodes.model(app.ask)).add_node(review)
    graph.add_edge(START, "model").add_edge("review", "model")
    app.agent = graph.add_conditional_edges("model", tools_condition, {"tools": "review", END: END}).compile(
        InMemorySaver()
    )
    app.send("call charge")

    app.send(Command(resume="Declined."))

    assert app.log == ["call charge", "", "Declined.", "Done."]


def test_a_thread_that_was_stuck_before_turnlog_is_taken_in(store):
    app = Graph(store)
    hanging = AIMessage("", tool_calls=[{"name": "charge", "args": {}, "id": "a"}])
    app.agent.update_state(THREAD, {"messages": [HumanMessage("One."), hanging, HumanMessage("Two.")]}, "tools")

    app.send("Three.")

    assert "may have run" in app.log[2] and app.model.texts == app.log[:-1]


@pytest.mark.anyio
async def test_an_async_graph_with_a_key_and_a_wrapper_of_its_own_runs_on_every_backend(any_url):
    class State(TypedDict):
        talk: Annotated[list, add_messages]

    async def shout(request, execute):
        result = await execute(request)
        return result.model_copy(update={"content": result.text.upper()})

    async with turnlog.aconnect(**any_url) as store:
        app, nodes = App(store), TurnlogNodes(store, messages_key="talk")

        async def ask(state: State):
            return {"talk": await app.model.ainvoke(state["talk"])}

        graph = StateGraph(State).add_node(nodes.model(ask)).add_node(nodes.tools(app.tools, awrap_tool_call=shout))
        graph.add_edge(START, "ask").add_edge("tools", "ask")
        graph.add_conditional_edges("ask", lambda state: tools_condition(state, "talk"))
        async with nullcontext() if App.alone else turn(store, ID):
            await graph.compile().ainvoke({"talk": ["call charge"]}, THREAD)

        messages = (await app.chat.transcript("openai-chat")).messages
    assert [message["content"] for message in messages] == ["call charge", None, "CHARGED 1", "Done."]


def test_a_turn_that_saw_no_hook_says_so(store):
    app = Graph(store)
    graph = StateGraph(MessagesState).add_node(app.ask).add_node(ToolNode(app.tools)).add_edge(START, "ask")

    with pytest.warns(RuntimeWarning, match="recorded nothing.*TurnlogNodes") as heard, turn(store, ID):
        graph.compile().invoke({"messages": ["Hello."]})

    assert heard[0].filename == __file__
