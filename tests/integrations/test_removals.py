"""Redactions and erasures, where a framework has a way of its own to hold on to text."""

from contextlib import suppress

import agents
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import after_model, before_model, wrap_model_call
from langgraph.checkpoint.memory import InMemorySaver

import turnlog
from tests.integrations.agents_app import ID, call, decided, finish, run, say
from tests.integrations.conformance import CARD, model  # noqa: F401
from tests.integrations.real_clients import chat_model
from tests.support.chat import CHAT, user
from turnlog.integrations import openai_agents, redact
from turnlog.integrations.langchain import TurnlogMiddleware

pytestmark = pytest.mark.anyio
THREAD = {"configurable": {"thread_id": ID}}


@pytest.fixture
def chat(store):
    return store.conversation(ID)


def tool_that(act):
    def scrub() -> str:
        act()
        return "scrubbed"

    return agents.function_tool(scrub)


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_saved_run_is_resumed_without_what_was_redacted_meanwhile(store, chat, make, ran, streamed):
    agent = make([call("refund", arguments=f'{{"card": "{CARD}"}}')], say())
    paused = await run(store, agent, f"Refund {CARD}.")
    chat.redact([CARD])

    await run(store, agent, await decided(agent, paused), streamed)

    sent = agent.model.last_call.input
    assert ran == ["refund"] and len(sent) == 3 and CARD not in repr(sent) + repr(chat.events())


@pytest.mark.parametrize("approves", [False, True])
async def test_a_saved_run_is_not_resumed_after_an_erasure(store, chat, make, ran, approves):
    agent = make([call("refund")], say())
    paused = await run(store, agent, f"Refund {CARD}.")
    chat.erase()
    chat.append([user("Anyone there?")], CHAT)

    with pytest.raises(turnlog.UnknownConversation, match="was erased"):
        await run(store, agent, await decided(agent, paused, approves))

    assert not ran and chat.transcript(CHAT).messages == [user("Anyone there?")]


async def test_a_handoffs_summary_does_not_carry_redacted_text_on(store, chat, make):
    clerk = make([call("scrub", "c2")], say(), name="clerk", tools=[tool_that(lambda: redact(chat, [CARD]))])
    agent = make([call("transfer_to_clerk")], handoffs=[agents.handoff(clerk, nest_handoff_history=True)])

    await run(store, agent, f"My card is {CARD}.")

    sent = repr(clerk.model.last_call.input)
    assert CARD not in sent + repr(chat.events()) and "My card is [redacted]." in sent and "scrubbed" in sent


async def test_an_async_tool_awaits_its_redaction(sqlite_db, make):
    async with await turnlog.aconnect(sqlite_db.url) as store:

        async def scrub() -> int:
            return (await redact(store.conversation(ID), [CARD], "***")).events

        agent = make([call("scrub")], say(), tools=[agents.function_tool(scrub)])
        await run(store, agent, f"My card is {CARD}.")

    assert agent.model.last_call.input[0]["content"] == "My card is ***."


@pytest.mark.parametrize("removal", ["redact", "erase"])
async def test_a_removal_stops_a_run_that_has_only_the_session(store, chat, make, removal):
    def remove():
        chat.redact([CARD]) if removal == "redact" else (chat.erase(), chat.append([user("Anyone there?")], CHAT))

    agent = make([call("scrub")], say(CARD), tools=[tool_that(remove)])

    with pytest.raises(turnlog.TurnEnded if removal == "redact" else turnlog.UnknownConversation):
        await agents.Runner.run(agent, f"My card is {CARD}.", session=openai_agents.TurnlogSession(store, ID))

    assert CARD not in repr(chat.events())


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("reader", ["guardrail", "agent's hooks", "run's hooks", "run's guardrail"])
async def test_an_answer_that_a_redaction_overtakes_is_not_handed_on(store, chat, make, reader, streamed):
    read = []

    @agents.output_guardrail
    def guardrail(context, agent, output):
        read.append(output)
        return agents.GuardrailFunctionOutput(None, False)

    class OfTheAgent(agents.AgentHooks):
        async def on_end(self, context, agent, output):
            read.append(output)

    class OfTheRun(agents.RunHooks):
        async def on_agent_end(self, context, agent, output):
            read.append(output)

    def answers(request):
        chat.redact([CARD])
        return say(CARD)

    options = {"guardrail": {"output_guardrails": [guardrail]}, "agent's hooks": {"hooks": OfTheAgent()}}
    agent = make({"responder": answers}, **options.get(reader, {}))
    config = agents.RunConfig(output_guardrails=[guardrail] if reader == "run's guardrail" else None)

    with pytest.raises(turnlog.TurnEnded, match="redacted"):
        async with openai_agents.turn(store, ID, hooks=OfTheRun() if reader == "run's hooks" else None) as t:
            await finish(agent, f"My card is {CARD}.", streamed, session=t.session, hooks=t.hooks, run_config=config)

    assert not read


def stepwise(store, model, *middleware):  # noqa: F811
    def charge() -> str:
        """Charge the card."""
        return "charged"

    middleware = [*middleware, TurnlogMiddleware(store)]
    return create_agent(chat_model(model), [charge], middleware=middleware, checkpointer=InMemorySaver())


@pytest.mark.parametrize("fails", [False, True])
def test_a_redaction_between_two_steps_reaches_a_request_that_is_tried_again(store, chat, model, fails):  # noqa: F811
    @before_model
    def redacts(state, runtime):
        if state["messages"][-1].type == "tool":
            chat.redact([CARD])
            model.down = fails

    @wrap_model_call
    def retries(request, handler):
        if request.messages[-1].type == "tool":
            with suppress(Exception):
                handler(request)
            model.down = False
        return handler(request)

    agent = stepwise(store, model, redacts, retries)
    for text in (f"My card is {CARD}.", "call charge"):
        agent.invoke({"messages": [text]}, THREAD)

    assert model.outputs("charge") and CARD not in repr(model.body) + repr(agent.get_state(THREAD).values)


@pytest.mark.parametrize("is_own", [False, True])
def test_a_redaction_between_an_answer_and_the_runs_end(store, chat, model, is_own):  # noqa: F811
    @after_model
    def redacts(state, runtime):
        if len(state["messages"]) == 2 and "Say" in state["messages"][0].text:
            redact(chat, [CARD]) if is_own else chat.redact([CARD, "Say", "Done"])

    agent, first = stepwise(store, model, redacts), {"messages": [f"Say Done, {CARD}."]}
    if is_own:
        agent.invoke(first, THREAD)
        assert CARD not in repr(agent.get_state(THREAD).values) and len(chat.transcript(CHAT).messages) == 2
        return
    with pytest.raises(turnlog.TurnEnded, match="redacted"):
        agent.invoke(first, THREAD)
    agent.invoke({"messages": ["Thanks."]}, THREAD)

    assert (
        "Done" not in repr(model.body) and [m["role"] for m in chat.transcript(CHAT).messages].count("assistant") == 1
    )


def test_an_erasure_between_two_steps_stops_the_run(store, chat, model):  # noqa: F811
    @after_model
    def erases(state, runtime):
        chat.erase()

    with pytest.raises(turnlog.UnknownConversation, match="was erased"):
        stepwise(store, model, erases).invoke({"messages": [f"call charge {CARD}"]}, THREAD)

    assert len(model.answered) == 1 and not chat.transcript(CHAT).messages
