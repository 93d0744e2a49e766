"""The conformance suite on ADK and Strands."""

import base64
import copy

import pytest
import strands
from google.adk import Agent, Runner, apps
from google.adk.integrations.openai import OpenAILlm
from google.adk.sessions import InMemorySessionService
from google.genai import types
from openai import AsyncOpenAI
from strands.models.openai import OpenAIModel

import turnlog
from tests.integrations.adk_and_strands.kit import until
from tests.integrations.conformance import *  # noqa: F403
from tests.integrations.conformance import App
from turnlog.integrations.adk import TurnlogPlugin, TurnlogSessionService, conversation_id
from turnlog.integrations.strands import TurnlogSessionManager

pytestmark = pytest.mark.anyio


def client(model):
    return AsyncOpenAI(base_url=model.url, api_key="none", max_retries=0)


class Adk(App):
    id = conversation_id("shop", "user", "ticket")
    operations = 18

    def build(self, charge):
        agent = Agent(name="shop", model=OpenAILlm(model="mock", client=client(self.model)), tools=[charge])
        app = apps.App(name="shop", root_agent=agent, plugins=[TurnlogPlugin(self.store)])
        self.runner = Runner(app=app, session_service=self.service(), auto_create_session=True)

    def service(self):
        return InMemorySessionService()

    async def send(self, text, image=None):
        parts = [types.Part(text=text)]
        parts += [types.Part.from_bytes(data=base64.b64decode(image), mime_type="image/png")] if image else []
        message = types.Content(role="user", parts=parts)
        async for _ in self.runner.run_async(user_id="user", session_id="ticket", new_message=message):
            pass

    def remember(self):
        sessions = copy.deepcopy(self.runner.session_service.sessions)
        return lambda: setattr(self.runner.session_service, "sessions", sessions)

    def memory(self):
        return ""  # another service's sessions can only be added to


class AdkWithSessions(Adk):
    operations = 40

    def service(self):
        return TurnlogSessionService(self.store)

    def remember(self):
        return lambda: None  # the store is its only memory


class Strands(App):
    operations = 15

    def build(self, charge):
        model, manager = (
            OpenAIModel(client=client(self.model), model_id="mock"),
            TurnlogSessionManager(self.store, self.id),
        )
        self.agent = strands.Agent(model, tools=[strands.tool(charge)], session_manager=manager, callback_handler=None)

    async def send(self, text, image=None):
        picture = image and {"image": {"format": "png", "source": {"bytes": base64.b64decode(image)}}}
        await self.agent.invoke_async([{"text": text}, picture] if image else text)

    def remember(self):
        messages = copy.deepcopy(self.agent.messages)
        return lambda: self.agent.messages.__setitem__(slice(None), messages)

    def memory(self):
        return repr(self.agent.messages)


@pytest.fixture(params=[Adk, AdkWithSessions, Strands])
def app(request, sqlite_store, model):
    return request.param(sqlite_store, model)


async def test_a_workers_turn_is_refused_by_name(app, sqlite_store, caplog):
    store = await turnlog.AsyncStore(lambda: sqlite_store)
    await store.conversation(app.id).send([{"role": "user", "content": "Hi."}], "openai-chat", agent="shop")

    async with store.worker(lambda turn: app.send("Hi."), agent="shop"):
        await until(lambda: "has failed" in caplog.text)

    assert "cannot run under a worker's turn" in caplog.text and not app.model.answered
