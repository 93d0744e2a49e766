"""What a guardrail blocks, or a filter removes or redacts, reaches no model, though it was written ahead."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import pytest
from agents import (
    GuardrailFunctionOutput,
    OutputGuardrailTripwireTriggered,
    RunConfig,
    SQLiteSession,
    StopAtTools,
    function_tool,
    handoff,
    output_guardrail,
)
from agents.extensions.handoff_filters import remove_all_tools
from langchain.agents.middleware import after_model, wrap_model_call, wrap_tool_call
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from openai.types.responses import ResponseReasoningItem
from pydantic_ai.capabilities import Hooks

from tests.integrations import test_pydantic_ai
from tests.integrations.agents_app import ID, call, decided, finish, items, outputs, run, say
from tests.integrations.langchain_app import App
from tests.integrations.test_langgraph import Graph
from turnlog.history_sync.amendments import WITHHELD
from turnlog.integrations import langchain, openai_agents

pytestmark = pytest.mark.anyio
CARD = "4242424242424242"
BLOCKS = [output_guardrail(lambda *_: GuardrailFunctionOutput(None, True))]
PASSES = [output_guardrail(lambda *_: GuardrailFunctionOutput(None, False))]
lookup = function_tool(lambda: f"Card {CARD}.", name_override="lookup")


def logged(store):
    return repr(store.conversation(ID).events())


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def compare(request, store, make):
    """Run an agent, approve what it asks, and go on: on `SQLiteSession`, and then in turns. Gives the items."""

    async def converse(agent, send, **options):
        tripped = True
        with suppress(OutputGuardrailTripwireTriggered):
            result = await send(agent, "Go.", **options)
            if result.interruptions:
                await send(agent, await decided(agent, result), **options)
            tripped = False
        await send(next_agent := make(say()), "Well?")
        return tripped, next_agent.model.last_call.input

    async def compare(build, **options):
        reference = SQLiteSession("reference")

        async def plainly(agent, given, **options):
            return await finish(agent, given, request.param, session=reference, **options)

        async def in_a_turn(agent, given, **options):
            async with openai_agents.turn(store, ID) as t:
                return await finish(agent, given, request.param, session=t.session, hooks=t.hooks, **options)

        assert await converse(build(), plainly, **options) == await converse(build(), in_a_turn, **options)
        assert await items(store) == await reference.get_items()
        return str(store.conversation(ID).transcript("anthropic").messages)

    return compare


async def test_what_a_handoffs_filter_removes_leaves_the_transcript_and_keeps_its_record(store, make, compare):
    def build():
        bill = handoff(make(say("Billed."), name="billing"), input_filter=remove_all_tools)
        asked = [*say("One moment."), call("lookup"), call("transfer_to_billing", "c2")]
        return make(asked, tools=[lookup], handoffs=[bill])

    assert CARD not in await compare(build)
    assert [call.state for call in store.calls().calls] == ["answered", "answered"]


async def test_arguments_that_a_filter_redacts_after_an_approval_leave_the_log(store, make, compare):
    def redact(data):
        def clean(item):
            if item.type != "tool_call_item":
                return item
            return replace(item, raw_item=item.raw_item.model_copy(update={"arguments": '{"card": "****"}'}))

        return data.clone(pre_handoff_items=tuple(map(clean, data.pre_handoff_items)))

    @function_tool(needs_approval=True)
    def pay(card: str) -> str:
        return "Paid."

    def build():
        bill = handoff(make(say("Billed."), name="billing"), input_filter=redact)
        asked = [call("pay", "c1", f'{{"card": "{CARD}"}}'), call("transfer_to_billing", "c2")]
        stops = StopAtTools(stop_at_tool_names=["finish"])
        return make(asked, tools=[pay], handoffs=[bill], output_guardrails=PASSES, tool_use_behavior=stops)

    assert (await compare(build)).count("****") == 1
    assert CARD not in logged(store) and store.conversation(ID).call("c1").state == "answered"


async def test_text_that_a_filter_removes_after_a_refused_approval_leaves_the_log(store, make):
    def drop_text(data):
        return data.clone(pre_handoff_items=tuple(i for i in data.pre_handoff_items if i.type != "message_output_item"))

    bill = handoff(make(say("Billed."), name="billing"), input_filter=drop_text)
    asked = [*say(f"It is {CARD}."), call("refund"), call("transfer_to_billing", "c2")]
    agent = make(asked, handoffs=[bill], output_guardrails=PASSES, tool_use_behavior={"stop_at_tool_names": ["end"]})
    paused = await run(store, agent, "Go.")

    await run(store, agent, await decided(agent, paused, approve=False))

    assert CARD not in logged(store) and list(outputs(await items(store))) == ["c1", "c2"]


@pytest.mark.parametrize("reasons", [False, True])
@pytest.mark.parametrize("owner", ["agent", "run"])
async def test_what_a_guardrail_blocks_beside_a_terminal_tool_leaves_the_log(store, make, compare, reasons, owner):
    thought = ResponseReasoningItem(id="rs_1", type="reasoning", summary=[], encrypted_content="sealed")

    def build():
        asked = [*[thought] * reasons, *say(f"It is {CARD}."), call("lookup")]
        guardrails = BLOCKS if owner == "agent" else []
        return make(asked, tools=[lookup], output_guardrails=guardrails, tool_use_behavior="stop_on_first_tool")

    await compare(build, run_config=RunConfig(output_guardrails=BLOCKS if owner == "run" else None))

    assert CARD not in logged(store) and store.conversation(ID).call("c1").started_at is not None


async def test_under_a_hold_it_is_withheld_at_once_and_leaves_the_log_later(store, make):
    await run(store, make(say("Hello.")), "Hi.")
    store.conversation(ID).hold("Case 1")
    asked = [*say(f"It is {CARD}."), call("lookup")]
    agent = make(asked, tools=[lookup], output_guardrails=BLOCKS, tool_use_behavior="stop_on_first_tool")
    with pytest.raises(OutputGuardrailTripwireTriggered):
        await run(store, agent, "Go.")
    await run(store, make(say("Done.")), "Again.")
    assert CARD in logged(store) and CARD not in repr(before := await items(store))

    store.conversation(ID).lift_hold()
    assert CARD not in logged(store) and await items(store) == before


async def test_a_guardrail_withholds_an_approved_tools_result_and_its_siblings(store, make, compare, ran):
    def build():
        stops = StopAtTools(stop_at_tool_names=["refund"])
        asked = [call("lookup"), call("refund", "c2")]
        return make(asked, tools=[lookup], output_guardrails=BLOCKS, tool_use_behavior=stops)

    await compare(build)

    assert ran == ["refund"] * 2 and CARD not in logged(store)
    assert [call.state for call in store.calls().calls] == ["answered", "answered"]


@pytest.mark.parametrize("framework", ["agents", "langchain", "pydantic-ai"])
async def test_outputs_stay_in_the_order_of_their_calls(store, make, framework):
    async def slow() -> str:
        """End after the other tool."""
        while not store.calls(state="answered").calls:
            await asyncio.sleep(0.01)
        return "slow"

    if framework == "agents":
        await run(store, make([call("slow"), call("charge", "c2")], say(), tools=[function_tool(slow)]), "Go.")
        await run(store, agent := make(say()), "Well?")
        seen = list(outputs(agent.model.last_call.input).values())
    elif framework == "langchain":
        app = App(store, tools=[slow], checkpointer=None)
        for text in ("call slow charge", "Well?"):
            async with langchain.turn(store, ID):
                await app.agent.ainvoke({"messages": [text]})
        seen = app.model.texts[2:4]
    else:
        app = test_pydantic_ai.App(store)
        app.agent.tool_plain(slow)
        for text in ("call slow charge", "Well?"):
            await app.send(text)
        seen = app.saw("tool-return")

    assert seen[0] == "slow" and "charged" in str(seen[1])


def test_a_result_that_outer_middleware_redacts_leaves_the_log(store):
    @wrap_tool_call
    def redact(request, handler):
        return handler(request).model_copy(update={"content": "[redacted]"})

    app = App(store, redact, checkpointer=None)

    app.send("call charge")
    app.send("Well?")

    assert app.model.texts[2] == "[redacted]" and "charged" not in logged(store)


@pytest.mark.parametrize("changed", ["text", "arguments"])
def test_a_response_is_stored_as_middleware_leaves_it_and_only_redacted_text_is_erased(store, changed):
    @wrap_model_call
    def answer(request, handler):
        if len(request.messages) > 1:
            return handler(request)
        return AIMessage(f"It is {CARD}.", tool_calls=[{"name": "charge", "args": {"amount": 7}, "id": "c1"}], id="m1")

    @after_model
    def change(state, runtime):
        for asked in (last := state["messages"][-1]).tool_calls:
            update = {"content": "It is secret."} if changed == "text" else {"tool_calls": [asked | {"args": {}}]}
            return {"messages": [last.model_copy(update=update)]}

    app = App(store, answer, change, first=True, checkpointer=None)

    app.send("Go.")
    app.send("Well?")

    assert (CARD in app.model.texts[1]) == (CARD in logged(store)) == (changed == "arguments")
    assert bool(app.model.seen[1].tool_calls[0]["args"]) == (changed == "text") and '"amount": 7' in logged(store)


async def test_a_result_that_a_later_hook_redacts_leaves_the_log(store):
    app = test_pydantic_ai.App(store, Hooks(after_tool_execute=lambda ctx, **_: "[redacted]"))

    await app.send("call charge")
    await app.send("Well?")

    assert app.saw("tool-return") == ["[redacted]"] and "charged" not in logged(store)


@pytest.mark.parametrize("replaces", [True, False])
def test_an_answer_that_a_guard_node_withholds_leaves_the_log(store, replaces):
    def guard(state):
        id = state["messages"][-1].id
        return {"messages": [AIMessage("[blocked]", id=id) if replaces else RemoveMessage(id=id)]}

    app = Graph(store, guard=guard, checkpointer=None)

    app.send("One.")
    app.send("Two.")

    assert app.model.texts == ["One.", *["[blocked]"] * replaces, "Two."] and "Done." not in logged(store)


def guarding_results(store, guard, **options):
    """A graph whose guard stands between the tools and the model."""
    app = Graph(store)
    graph = StateGraph(MessagesState)
    graph.add_node("model", app.nodes.model(app.ask)).add_node("tools", app.nodes.tools(app.tools))
    graph.add_node("guard", app.nodes.guard(guard)).add_edge("tools", "guard").add_edge("guard", "model")
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition)
    app.agent = graph.compile(**{"checkpointer": InMemorySaver(), **options})
    return app


@pytest.mark.parametrize("options", [{}, {"checkpointer": None}])
def test_a_result_that_a_guard_node_removes_is_not_restored(store, options):
    app = guarding_results(store, lambda state: {"messages": [RemoveMessage(id=state["messages"][-1].id)]}, **options)

    app.send("call charge")
    assert app.model.texts == ["call charge", "", WITHHELD]
    app.send("Well?")

    assert app.model.texts == ["call charge", "", WITHHELD, "Done.", "Well?"] and "charged" not in logged(store)
    assert app.ran == ["charge"]


@pytest.mark.parametrize("returns", ["the state", "the message"])
def test_a_guard_node_that_redacts_an_older_result_leaves_a_newer_one_with_the_same_id(store, returns):
    def guard(state):
        first, *later = (message for message in state["messages"] if message.type == "tool")
        if later:
            first.content = "[blocked]"
        return state if returns == "the state" else {"messages": [first]}

    app = guarding_results(store, guard)

    app.send("call charge")
    app.send("call charge")

    assert app.log == ["call charge", "", "[blocked]", "Done.", "call charge", "", "charged 2", "Done."]
    assert "charged 1" not in logged(store)
