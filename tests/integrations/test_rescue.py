"""`turnlog rescue langgraph`, on threads that real graphs left stuck in real checkpointers."""

import operator
import runpy
import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, TypedDict

import psycopg
import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.types import Command, interrupt
from psycopg.rows import dict_row

from tests.support.commands import turnlog
from tests.support.paths import ROOT
from tests.support.postgres import free_port
from tests.support.stuck_graph import Rejected, build, charge, config, crash
from turnlog.integrations.langgraph import _checkpointers
from turnlog.integrations.langgraph._threads import SavedThread

UNKNOWN = "The outcome is unknown"


@pytest.fixture
def saver(db):
    if db.is_postgres:
        db.sql(f"CREATE SCHEMA {db.schema}")
        options = f"-c search_path={db.schema}"
        with psycopg.connect(db.url, autocommit=True, row_factory=dict_row, options=options) as connection:
            PostgresSaver(connection).setup()
            yield PostgresSaver(connection)
    else:
        with SqliteSaver.from_conn_string(db.url.removeprefix("sqlite:///")) as opened:
            yield opened


@pytest.fixture
def rescue(db):
    where = [db.url, *(["--schema", db.schema] if db.schema else [])]
    return lambda *options: turnlog("rescue", "langgraph", *where, "--older-than", "0s", *options)


def say(graph, text, thread="t", **more):
    return graph.invoke({"messages": [HumanMessage(text)], **more}, config(thread))["messages"]


def get_stuck(graph, text="call charge crash", thread="t", **more):
    with pytest.raises(ConnectionError):
        say(graph, text, thread, **more)


def outputs(messages):
    return [message.text for message in messages if isinstance(message, ToolMessage)]


def checkpoints(db):
    return db.sql("SELECT checkpoint_id FROM checkpoints ORDER BY 1")


def test_a_stuck_thread_keeps_its_finished_result_and_takes_a_new_message(saver, rescue, db):
    graph = build(checkpointer=saver)
    get_stuck(graph)
    say(graph, "call charge", "fine")
    before = checkpoints(db)

    assert "Would mend 1 of 2 threads" in rescue("--dry-run").text and checkpoints(db) == before
    done = rescue()
    after = checkpoints(db)

    assert done.status == 0 and "2/2" in done.errors
    assert done.text == "t: result kept: charge; outcome unknown: crash\nMended 1 of 2 threads. Left alone: 1 sound.\n"
    assert rescue().text == "Mended 0 of 2 threads. Left alone: 2 sound.\n"
    assert checkpoints(db) == after and len(after) == len(before) + 1
    assert graph.get_state(config("t")).next == ()
    charged, crashed = outputs(say(graph, "Was I charged?"))
    assert charged == "charged 42" and UNKNOWN in crashed


def test_a_result_is_found_behind_the_messages_that_the_model_has_rejected_since(saver, rescue):
    graph = build(checkpointer=saver)
    get_stuck(graph)
    for text in ("Hello?", "Anyone?"):
        with pytest.raises(Rejected):
            say(graph, text)

    rescue()

    messages = graph.invoke(None, config("t"))["messages"]  # the step that was rejected can be tried again
    assert [message.type for message in messages] == ["human", "ai", "tool", "tool", "human", "human", "ai"]
    assert outputs(messages)[0] == "charged 42"


def test_an_older_result_with_the_same_id_is_not_taken_for_the_hanging_calls(saver, rescue):
    say(build(checkpointer=saver), "call charge")

    def failing():
        """Charge the card."""
        crash()

    failing.__name__ = "charge"
    graph = build(tools=[failing], checkpointer=saver)
    get_stuck(graph, "call charge")

    rescue()

    first, second = outputs(say(graph, "And?"))
    assert first == "charged 42" and UNKNOWN in second


def test_what_is_recent_or_at_an_interrupt_is_left_alone(saver, rescue, db):
    def refund():
        """Refund the order."""
        return f"refunded: {interrupt('Refund?')}"

    graph = build(tools=[charge, crash, refund], checkpointer=saver)
    get_stuck(graph)
    say(graph, "call charge refund", "asking")
    paused = build(checkpointer=saver, interrupt_before=["tools"])
    say(paused, "call charge", "paused")
    before = checkpoints(db)

    done = rescue("--older-than", "10m", "--interrupt-before", "tools")

    assert done.text == "Mended 0 of 3 threads. Left alone: 1 recent, 2 waiting at an interrupt.\n"
    assert checkpoints(db) == before
    assert "pass --interrupt-before tools" in rescue("--dry-run").text
    assert "Mended 1 of 3" in rescue("--interrupt-before", "tools").text
    assert outputs(graph.invoke(Command(resume="yes"), config("asking"))["messages"]) == ["charged 42", "refunded: yes"]
    assert outputs(paused.invoke(None, config("paused"))["messages"]) == ["charged 42"]


def test_a_tool_that_failed_after_its_approval_waits_no_more(saver, rescue):
    def refund():
        """Refund the order."""
        interrupt("Refund?")
        crash()

    graph = build(tools=[refund], checkpointer=saver)
    say(graph, "call refund")
    with pytest.raises(ConnectionError):
        graph.invoke(Command(resume="yes"), config("t"))

    assert "t: outcome unknown: refund" in rescue().text


@dataclass
class Cart:
    items: set


class Signed(HumanMessage):
    signature: str = ""


def test_the_rest_of_the_state_stays_as_it_is_stored_though_its_classes_cannot_be_imported(saver, rescue, db):
    class State(MessagesState):
        cart: Cart
        plan: str

    def stored():
        """The state with every object as its bytes, class name and all."""
        with _checkpointers.open_checkpointer(db.url, db.schema) as opened:
            head = SavedThread(opened, "t", "", "messages").head
        values = head.checkpoint["channel_values"]
        kept = [values["cart"], values["plan"], values["messages"][:2], head.metadata["user"]]
        return opened.serializer.dumps_typed(kept)[1]

    with pytest.raises(ConnectionError):
        given = {"messages": [Signed("call charge crash", signature="s")], "cart": Cart({1}), "plan": "gold"}
        build(State, checkpointer=saver).invoke(given, config("t") | {"metadata": {"user": "ada"}})
    before = stored()

    assert "Mended 1" in rescue().text

    assert stored() == before and b"Cart" in before and b"Signed" in before


@pytest.mark.parametrize("frequency", [1, 2, 100])
def test_delta_channels_are_read_from_their_writes_and_stay_whole(saver, rescue, frequency):
    def extend(notes, writes):
        return notes + [note for write in writes for note in write]

    class State(TypedDict):
        messages: Annotated[list, DeltaChannel(_messages_delta_reducer, snapshot_frequency=frequency)]
        notes: Annotated[list, DeltaChannel(extend, snapshot_frequency=frequency)]

    graph = build(State, checkpointer=saver)
    say(graph, "Hello.", notes=["a"])
    get_stuck(graph, notes=["b"])

    assert "result kept: charge" in rescue().text

    messages = say(graph, "Was I charged?")
    assert [message.type for message in messages] == ["human", "ai", "human", "ai", "tool", "tool", "human", "ai"]
    assert graph.get_state(config("t")).values["notes"] == ["a", "b"]


def test_a_subgraph_that_keeps_its_state_is_mended_too(saver, rescue):
    graph = StateGraph(MessagesState).add_node("agent", build(checkpointer=True)).add_edge(START, "agent")
    graph = graph.compile(checkpointer=saver)
    get_stuck(graph)

    assert "t: result kept: charge; outcome unknown: crash" in rescue().text

    assert outputs(say(graph, "Was I charged?"))[0] == "charged 42"


def test_a_run_that_comes_between_the_read_and_the_write_is_not_overwritten(saver, rescue, monkeypatch):
    graph = build(checkpointer=saver)
    get_stuck(graph)
    write = SavedThread.replace_messages

    def late(*arguments, **options):
        with suppress(Rejected):
            say(graph, "Hello?")
        write(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(SavedThread, "replace_messages", late)
        rescue()
    assert graph.get_state(config("t")).values["messages"][-1].text == "Hello?"

    rescue()
    assert outputs(say(graph, "Was I charged?"))[0] == "charged 42"


def test_another_key_odd_thread_ids_and_more_threads_than_a_page(saver, rescue, monkeypatch):
    class State(TypedDict):
        chat: Annotated[list, operator.add]

    monkeypatch.setattr(_checkpointers, "_PAGE", 2)
    graph = StateGraph(State).add_node("idle", lambda state: None).add_edge(START, "idle").compile(checkpointer=saver)
    given = [("user", "Hi."), AIMessage("", tool_calls=[{"id": "1", "name": "charge", "args": {}}])]
    for thread in ("", "a'b", "50%?", "é", "\x1b[2J"):
        graph.invoke({"chat": given}, config(thread))

    assert "Name the key of the messages with --key" in rescue().text
    done = rescue("--key", "chat")

    assert "Mended 5 of 5" in done.text and "\x1b" not in done.text
    first, response, output = graph.get_state(config("é")).values["chat"]
    assert list(first) == ["user", "Hi."] and response == given[1] and UNKNOWN in output.text


def test_an_unreadable_thread_is_named_and_the_others_are_mended(saver, rescue):
    get_stuck(build(checkpointer=saver))
    saver.serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16)
    get_stuck(build(checkpointer=saver), thread="secret")

    done = rescue()

    assert done.status == 1 and "Mended 1 of 2 threads. Left alone: 1 unreadable." in done.text
    assert "secret: left alone, because it is stored as 'msgpack+aes'" in done.text


def test_a_database_without_checkpoints_is_refused_and_gets_no_tables(db, rescue):
    db.sql("CREATE TEMPORARY TABLE other (x int)")

    done = rescue()

    assert done.status == 2 and "holds no LangGraph checkpoints" in done.errors
    with pytest.raises((sqlite3.OperationalError, psycopg.errors.UndefinedTable)):
        checkpoints(db)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sqlite:///missing.db"], "There is no SQLite file missing.db"),
        (["sqlite:///notes.txt"], "not a database"),
        (["sqlite:///notes.txt", "--older-than", "soon"], "--older-than: 'soon' is not a duration"),
        (["mysql://ada:hunter2@127.0.0.1:{port}/db"], "Name the checkpointer as"),
        (["postgresql://ada:hunter2@127.0.0.1:{port}/db"], "Cannot use the PostgreSQL database db at 127.0.0.1"),
        (["postgresql://ada:hunter2%zz@127.0.0.1:{port}/db"], "cannot be read"),
    ],
)
def test_bad_input_names_its_cause_and_never_the_password(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("These are not checkpoints, but words.")

    done = turnlog("rescue", "langgraph", *(argument.format(port=free_port()) for argument in arguments))

    assert done.status == 2 and cause in done.errors and "hunter2" not in done.errors + done.text
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.slow
def test_the_example_runs(capsys):
    runpy.run_path(str(ROOT / "examples/rescue_langgraph.py"))

    printed = capsys.readouterr().out
    assert "400: a tool call has no output" in printed and "saw: Charged $42." in printed and UNKNOWN in printed
