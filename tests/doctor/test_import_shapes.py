"""Importing frameworks' histories."""

import json

import pytest
from langchain.agents import create_agent
from langchain_core import messages as lc
from langchain_core.language_models import GenericFakeChatModel
from pydantic_ai import Agent
from pydantic_ai import messages as pm
from pydantic_ai.models.function import FunctionModel

from tests.doctor.shapes import HANGING, SAVED, SOUND, ai_sdk_ui, langchain_objects, pydantic_objects
from tests.support.chat import CHAT, answer, sendable, user
from tests.support.commands import save, turnlog
from turnlog.integrations.langchain import TurnlogMiddleware
from turnlog.integrations.pydantic_ai import TurnlogCapability


def imported(db, tmp_path, value, *options):
    done = turnlog("import", save(tmp_path / "c.json", value), *options, *db.arguments)
    assert done.status == 0, done.errors
    return done.text


@pytest.mark.parametrize("way", SAVED)
def test_each_shape_is_stored_repaired_with_its_original_and_only_once(sqlite_db, tmp_path, way):
    history = SAVED[way][1](HANGING)
    assert imported(sqlite_db, tmp_path, history) == "Imported 1 conversation (1 repaired).\n"
    assert "1 already there" in imported(sqlite_db, tmp_path, history)
    with sqlite_db.connect() as store:
        prompt, response, closed, question = sendable(chat := store.conversation("c"))
        assert chat.events()[0].data["original"] == history
    assert (prompt, question) == (user("Count the crates."), user("Any news?"))
    assert (response["content"], response["tool_calls"][0]["function"]["name"]) == ("Counting.", "count")
    assert "The outcome is unknown" in closed["content"]


@pytest.mark.parametrize("way", SAVED)
def test_a_valid_history_is_not_called_repaired(sqlite_db, tmp_path, way):
    assert imported(sqlite_db, tmp_path, SAVED[way][1](SOUND)) == "Imported 1 conversation.\n"


def test_a_langchain_output_keeps_its_data_and_tells_of_its_files(sqlite_db, tmp_path):
    history = langchain_objects(SOUND[:5])
    image = {"type": "image", "url": "https://example.com/a.png"}
    history[2].content = ["one", {"type": "text", "text": "two"}, {"title": "Crates"}, image]
    imported(sqlite_db, tmp_path, lc.messages_to_dict(history))
    with sqlite_db.connect() as store:
        outputs = [message["content"] for message in sendable(store.conversation("c")) if message["role"] == "tool"]
    assert 'one\ntwo\n{"title":"Crates"}\n[An attachment was left out here.]' in outputs


def test_langchains_integration_gets_its_own_messages_back(sqlite_db, tmp_path):
    history = langchain_objects(SOUND[:5])
    history[2].artifact = {"rows": 12}
    imported(sqlite_db, tmp_path, lc.messages_to_dict(history))
    with sqlite_db.connect() as store:
        agent = create_agent(GenericFakeChatModel(messages=iter(["Bye."])), middleware=[TurnlogMiddleware(store)])
        state = agent.invoke({"messages": ["Thanks."]}, {"configurable": {"thread_id": "c"}})
    assert sorted(state["messages"][:5], key=lambda message: message.id) == history


def test_pydantic_ais_integration_gets_its_own_messages_back(sqlite_db, tmp_path):
    history = pydantic_objects(SOUND[:5])
    history[1].parts.insert(0, pm.ThinkingPart("Hm.", signature="signed"))
    imported(sqlite_db, tmp_path, json.loads(pm.ModelMessagesTypeAdapter.dump_json(history)))
    model = FunctionModel(lambda messages, info: pm.ModelResponse([pm.TextPart("Bye.")]))
    with sqlite_db.connect() as store:
        agent = Agent(model, capabilities=[TurnlogCapability(store)])
        restored = agent.run_sync("Thanks.", conversation_id="c").all_messages()
        again = agent.run_sync("More.", conversation_id="c", message_history=history).all_messages()
    assert restored[1].parts == history[1].parts and len(restored) == 6
    assert len(again) == 8  # the caller's copies are known for the stored ones


def test_a_ui_history_keeps_its_image_and_system_text_and_has_its_approved_call_closed(sqlite_db, tmp_path):
    history = ai_sdk_ui(HANGING[:2])
    history[0]["parts"].append({"type": "file", "mediaType": "image/png", "url": "https://example.com/a.png"})
    history[1]["parts"][2] |= {"state": "approval-responded", "approval": {"id": "p", "approved": True}}
    assert "1 repaired" in imported(sqlite_db, tmp_path, {"system": "Be brief.", "messages": history})
    with sqlite_db.connect() as store:
        system, prompt, _, closed = store.conversation("c").transcript(CHAT).messages
    assert (system["content"], prompt["content"][1]["image_url"]) == ("Be brief.", {"url": "https://example.com/a.png"})
    assert "The outcome is unknown" in closed["content"]


def test_a_key_names_the_history_to_import(sqlite_db, tmp_path):
    imported(sqlite_db, tmp_path, [{"id": "t", "traj": [user(), answer()]}], "--history-key", "traj")
    with sqlite_db.connect() as store:
        assert sendable(store.conversation("t")) == [user(), answer()]
