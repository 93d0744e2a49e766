"""What is special to the middleware when no `turn` stands around its run."""

import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import after_model, wrap_model_call
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

import turnlog
from tests.integrations.langchain_app import ID, THREAD, App, Model
from tests.support.chat import CHAT, user
from turnlog.integrations.langchain import TurnlogMiddleware, turn
from turnlog.services.operations import turns


@pytest.fixture(autouse=True)
def alone(monkeypatch):
    monkeypatch.setattr(App, "alone", True)


def test_what_is_missing_or_misplaced_is_named(store):
    with pytest.raises(turnlog.ConfigurationError, match=r"TurnlogMiddleware\(store\).*with turn"):
        create_agent(Model(), middleware=[TurnlogMiddleware()]).invoke({"messages": ["Hello."]}, THREAD)
    with pytest.raises(turnlog.ConfigurationError, match="thread_id"):
        App(store, checkpointer=None).send("Hello.", config={})
    with pytest.raises(turnlog.ConfigurationError, match="lease_seconds needs a store"):
        TurnlogMiddleware(lease_seconds=5)
    with pytest.raises(turnlog.ConfigurationError, match="not a str"):
        TurnlogMiddleware("sqlite:///chat.db")
    with pytest.raises(TypeError, match="no option 'lease'"):
        TurnlogMiddleware(store, lease=5)


def test_a_turn_around_the_run_names_the_conversation_and_holds_the_only_lease(store):
    with turn(store, "other"):
        App(store).send("call charge")

    assert [info.id for info in store.conversations().conversations] == ["other"]
    assert [event.type for event in store.conversation("other").events()].count("TurnBegan") == 1


def test_a_refused_message_that_is_sent_again_is_heard_once(store):
    app = App(store)
    with app.chat.turn(), pytest.raises(turnlog.TurnInProgress):
        app.send("call charge")

    app.send("call charge")

    assert app.log == ["call charge", "", "charged 1", "Done."] == [*app.model.texts, "Done."]


def test_a_run_that_is_overtaken_between_two_steps_stops_before_its_tool(store):
    other = App(store, checkpointer=None)
    app = App(store, after_model(lambda state, runtime: other.send("Never mind.") and None, name="overtake"))

    with pytest.raises(turnlog.TurnEnded, match="Another run has spoken"):
        app.send("call charge")

    assert app.ran == [] and "was not run" in app.log[2] and app.log[3:] == ["Never mind.", "Done."]


def test_an_erased_id_that_reaches_the_same_version_between_two_steps_gets_nothing(store):
    @after_model
    def begin_afresh(state, runtime):
        version = app.chat.info().version
        app.chat.erase()
        for _ in range(version):
            app.chat.append([user("Anyone there?")], CHAT)

    app = App(store, begin_afresh)

    with pytest.raises(turnlog.UnknownConversation, match="was erased"):
        app.send("Hello.")

    assert set(app.log) == {"Anyone there?"}


def test_an_answer_whose_turn_a_redaction_has_ended_does_not_reach_the_checkpoint(store):
    @wrap_model_call
    def redact(request, handler):
        app.chat.redact(["Done"])  # it finds nothing, so the turn's end is its only event
        return handler(request)

    app = App(store, redact, first=True)

    with pytest.raises(turnlog.TurnEnded, match="redacted"):
        app.send("Hello.")

    assert [message.text for message in app.agent.get_state(THREAD).values["messages"]] == ["Hello."] == app.log


def test_a_run_that_waited_does_not_take_the_answer_it_missed_for_an_edit(store, monkeypatch):
    app = App(store, turn_options={"on_busy": "wait"})
    app.send("One.")
    before_answer = next(state for state in app.agent.get_state_history(THREAD) if state.next == ("model",))

    with app.chat.turn() as busy:
        monkeypatch.setattr(turns, "time", SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: busy.end()))
        app.send("Two.", config=before_answer.config)

    assert app.log == ["One.", "Done.", "Two.", "Done."] == [*app.model.texts, "Done."]


def test_a_run_may_interrupt_another_whose_result_is_still_kept(store):
    started, release = threading.Event(), threading.Event()

    def hang():
        """Wait to be released."""
        started.set()
        return f"released: {release.wait(60)}"

    app = App(store, tools=[hang], turn_options={"on_busy": "interrupt"})
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(app.send, "call hang")
        assert started.wait(60)
        app.send("Stop.")
        release.set()
        assert isinstance(first.exception(), turnlog.TurnEnded)
    app.send("And?")

    assert sum("released: True" in text for text in app.model.texts) == 1 and app.model.texts == app.log[:-1]


def test_a_tool_may_start_after_its_sibling_has_paused(store):
    app = App(store)

    app.send("call ask charge", config=THREAD | {"max_concurrency": 1})
    app.send(Command(resume="yes"))

    assert sorted(app.log[2:4]) == ["They said yes.", "charged 1"] and app.ran == ["charge"]


def test_agents_that_are_nodes_of_one_graph_take_turns_in_its_conversation(store):
    a, b = (App(store, checkpointer=None).agent for _ in "ab")
    graph = StateGraph(MessagesState).add_sequence([("a", a), ("b", b), ("a again", a)]).add_edge(START, "a")

    result = graph.compile(InMemorySaver()).invoke({"messages": ["call charge"]}, THREAD)

    assert [m.text for m in result["messages"]] == ["call charge", "", "charged 1", *["Done."] * 3] == App(store).log


@pytest.mark.anyio
async def test_a_cancelled_run_gives_up_its_lease(store):
    started = asyncio.Event()

    async def hang():
        """Never end."""
        started.set()
        await asyncio.Event().wait()

    app = App(store, tools=[hang])
    run = asyncio.create_task(app.agent.ainvoke({"messages": ["call hang"]}, THREAD))
    await started.wait()
    run.cancel()
    await asyncio.wait([run])

    await app.agent.ainvoke({"messages": ["Well?"]}, THREAD)

    assert "may have run" in app.model.texts[2]


def test_a_stream_that_is_dropped_leaves_no_lease_and_no_state_behind(store):
    middleware = TurnlogMiddleware(store)
    agent = create_agent(Model(), App(store).tools, middleware=[middleware])

    next(update for update in agent.stream({"messages": ["call charge"]}, THREAD) if "tools" in update)
    gc.collect()

    assert not middleware._find_run.runs and store.conversation(ID).info().turn_id is None
    assert App(store).log == ["call charge", "", "charged 1"]


def test_a_cancel_between_two_steps_stops_the_run_and_not_the_next_one(store):
    @after_model
    def stop(state, runtime):
        if state["messages"][-1].tool_calls:
            app.chat.cancel()

    app = App(store, stop)

    with pytest.raises(turnlog.TurnEnded, match="cancelled"):
        app.send("call charge")
    assert app.ran == [] and "stopped on request" in app.log[2]

    app.send("Hello.")
    assert app.log[-2:] == ["Hello.", "Done."]
