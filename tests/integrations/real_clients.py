"""Each integration with its real OpenAI client, and a loopback model that can stall and refuse images."""

import base64
import io
import json
import threading

import agents
import pydantic_ai
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.formats.wire import PIXEL
from tests.support import mock_model as mock
from turnlog.integrations import openai_agents
from turnlog.integrations.langchain import TurnlogMiddleware
from turnlog.integrations.langgraph import TurnlogNodes
from turnlog.integrations.pydantic_ai import TurnlogCapability

ID = "ticket/42"
THREAD = {"configurable": {"thread_id": ID}}
PROMPT = "Be brief."  # no framework stores it, so each request is one message longer than the transcript
IMAGE = f"data:image/png;base64,{PIXEL}"


class Model(mock.MockModel):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = Handler
        self.requests = []
        self.refuses = lambda messages: None
        self.released = threading.Event()

    def __exit__(self, *exception):
        self.released.set()
        super().__exit__(*exception)


class Handler(mock.Handler):
    """To "stall" it streams two words, and then nothing until it is released."""

    def do_POST(self):
        data = self.rfile.read(int(self.headers["content-length"]))
        messages = json.loads(data)["messages"]
        self.server.requests.append(messages)
        if refusal := self.server.refuses(messages):
            return self.reply(400, {"error": {"type": "invalid_request_error", **refusal}})
        if messages[-1]["content"] != "stall":
            self.rfile = io.BytesIO(data)
            return super().do_POST()
        chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1_800_000_000, "model": "mock"}
        chunk["choices"] = [{"index": 0, "delta": {"role": "assistant", "content": "So far"}}]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
        self.server.released.wait(60)


def client(model):
    return AsyncOpenAI(base_url=model.url, api_key="none", max_retries=0)


async def agents_sdk(store, model, text, *, image=False, tools=(), heard=None):
    chat = agents.OpenAIChatCompletionsModel("mock", client(model))
    agent = agents.Agent("shop", instructions=PROMPT, model=chat, tools=list(map(agents.function_tool, tools)))
    parts = [{"type": "input_text", "text": text}, {"type": "input_image", "image_url": IMAGE, "detail": "auto"}]
    given = [{"role": "user", "content": parts}] if image else text
    async with openai_agents.turn(store, ID) as t:
        if heard is None:
            return await t.run(agent, given)
        result = agents.Runner.run_streamed(agent, given, session=t.session, hooks=t.hooks)
        async for event in t.stream_events(result):
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                heard()


def chat_model(model):
    return ChatOpenAI(model="mock", base_url=model.url, api_key="none", max_retries=0, use_responses_api=False)


async def run_graph(graph, text, image, heard):
    parts = [{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": IMAGE}}]
    given = {"messages": [HumanMessage(parts if image else text)]}
    if heard is None:
        return await graph.ainvoke(given, THREAD)
    async for message, _ in graph.astream(given, THREAD, stream_mode="messages"):
        if message.type == "AIMessageChunk" and message.text:
            heard()


async def langchain(store, model, text, *, image=False, tools=(), heard=None):
    agent = create_agent(chat_model(model), tools, system_prompt=PROMPT, middleware=[TurnlogMiddleware(store)])
    await run_graph(agent, text, image, heard)


async def langgraph(store, model, text, *, image=False, tools=(), heard=None):
    async def ask(state):
        return {"messages": [await chat_model(model).ainvoke([SystemMessage(PROMPT), *state["messages"]])]}

    nodes = TurnlogNodes(store)
    graph = StateGraph(MessagesState).add_node(nodes.model(ask)).add_node(nodes.tools(tools))
    graph.add_edge(START, "ask").add_conditional_edges("ask", tools_condition).add_edge("tools", "ask")
    await run_graph(graph.compile(), text, image, heard)


async def pydantic(store, model, text, *, image=False, tools=(), heard=None):
    chat = OpenAIChatModel("mock", provider=OpenAIProvider(openai_client=client(model)))
    agent = pydantic_ai.Agent(chat, instructions=PROMPT, tools=tools, capabilities=[TurnlogCapability(store)])
    given = [text, pydantic_ai.BinaryContent(base64.b64decode(PIXEL), media_type="image/png")] if image else text
    if heard is None:
        return await agent.run(given, conversation_id=ID)
    async with agent.run_stream(given, conversation_id=ID) as result:
        async for _ in result.stream_text(debounce_by=None):
            heard()


APPS = [agents_sdk, langchain, langgraph, pydantic]
