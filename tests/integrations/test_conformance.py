"""The conformance suite on each integration of this environment."""

import base64
import copy
from contextlib import nullcontext

import agents
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import tools_condition
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.integrations.conformance import *  # noqa: F403
from tests.integrations.conformance import App
from tests.integrations.real_clients import chat_model, client
from tests.support.chat import CHAT, output, user
from turnlog.integrations import langchain, openai_agents
from turnlog.integrations.langgraph import TurnlogNodes
from turnlog.integrations.pydantic_ai import TurnlogCapability

pytestmark = pytest.mark.anyio


def content(text, image):
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}
    return [{"type": "text", "text": text}, picture] if image else text


class AgentsSdk(App):
    operations = 16

    def build(self, charge):
        model = agents.OpenAIChatCompletionsModel("mock", client(self.model))
        self.agent = agents.Agent("shop", model=model, tools=[agents.function_tool(charge)])

    async def send(self, text, image=None):
        picture = {"type": "input_image", "image_url": f"data:image/png;base64,{image}", "detail": "auto"}
        given = [user([{"type": "input_text", "text": text}, picture])] if image else text
        async with openai_agents.turn(self.store, self.id) as t:
            await agents.Runner.run(self.agent, given, session=t.session, hooks=t.hooks)

    def remember(self):
        return lambda: None  # the session is its only memory

    def memory(self):
        return ""


class LangChain(App):
    operations, has_steps = 19, True
    config = {"configurable": {"thread_id": App.id}}  # noqa: RUF012

    def build(self, charge):
        middleware = [langchain.TurnlogMiddleware(self.store)]
        self.graph = create_agent(chat_model(self.model), [charge], middleware=middleware, checkpointer=InMemorySaver())

    async def send(self, text, image=None):
        async with self.around():
            await self.graph.ainvoke({"messages": [HumanMessage(content(text, image))]}, self.config)

    def around(self):
        return nullcontext()

    def remember(self):
        messages = [RemoveMessage(id=REMOVE_ALL_MESSAGES), *self.graph.get_state(self.config).values["messages"]]
        return lambda: self.graph.update_state(self.config, {"messages": messages})

    def memory(self):
        return repr(self.graph.get_state(self.config).values)


class LangChainInATurn(LangChain):
    operations, has_steps = 14, False

    def around(self):
        return langchain.turn(self.store, self.id)


class LangGraph(LangChain):
    operations = 16

    def build(self, charge):
        async def ask(state):
            return {"messages": [await chat_model(self.model).ainvoke(state["messages"])]}

        nodes = TurnlogNodes(self.store)
        graph = StateGraph(MessagesState).add_node(nodes.model(ask)).add_node(nodes.tools([charge]))
        graph.add_edge(START, "ask").add_conditional_edges("ask", tools_condition).add_edge("tools", "ask")
        self.graph = graph.compile(InMemorySaver())


class HoldsAList(App):
    def remember(self):
        messages = copy.deepcopy(self.messages)
        return lambda: setattr(self, "messages", messages)

    def memory(self):
        return repr(self.messages)


class PydanticAi(HoldsAList):
    operations = 14

    def build(self, charge):
        model = OpenAIChatModel("mock", provider=OpenAIProvider(openai_client=client(self.model)))
        self.messages = ()
        self.agent = pydantic_ai.Agent(model, tools=[charge], capabilities=[TurnlogCapability(self.store)])

    async def send(self, text, image=None):
        given = [text, pydantic_ai.BinaryContent(base64.b64decode(image), media_type="image/png")] if image else text
        result = await self.agent.run(given, message_history=self.messages, conversation_id=self.id)
        self.messages = result.all_messages()


class OwnLoop(HoldsAList):
    """It reads the conversation anew after a rewind or a fork's loss, which no list can tell from unstored messages."""

    operations, claims = 6, False

    def build(self, charge):
        self.charge, self.messages = charge, ()

    def redact_in_run(self, texts):
        return self.turn.redact(texts)

    async def send(self, text, image=None):
        with self.chat.turn() as turn:
            self.turn = turn
            is_rewound = any(event.type in ("Rewound", "Relinked") for event in self.chat.events())
            messages = [*(turn.sync([], CHAT).messages if is_rewound else self.messages), user(content(text, image))]
            while messages[-1]["role"] != "assistant":
                messages = turn.sync(messages, CHAT).messages
                reply = await client(self.model).chat.completions.create(model="mock", messages=messages)
                messages.append(reply.choices[0].message.to_dict())
                messages += [output(call["id"], self.charge()) for call in messages[-1].get("tool_calls") or ()]
            self.messages = turn.sync(messages, CHAT).messages


@pytest.fixture(params=[AgentsSdk, LangChain, LangChainInATurn, LangGraph, PydanticAi, OwnLoop])
def app(request, store, model):
    return request.param(store, model)
