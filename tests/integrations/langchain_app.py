"""A LangChain agent with a mock model."""

from contextlib import nullcontext

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from tests.support.chat import assert_sendable, sendable
from turnlog.integrations.langchain import TurnlogMiddleware, turn

ID = "ticket/42"
THREAD = {"configurable": {"thread_id": ID}, "recursion_limit": 50}
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "sealed"}


class Model(BaseChatModel):
    """Calls the tools that a message "call a b" names, numbering its calls from zero as some servers do."""

    seen: list = []  # noqa: RUF012

    @property
    def _llm_type(self):
        return "mock"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *_, **__):
        assert_sendable(convert_to_openai_messages(messages))
        self.seen = [message for message in messages if message.type != "system"]
        words = messages[-1].text.split() if messages[-1].type == "human" else []
        listed = [{"name": name, "args": {}, "id": f"call_{n}"} for n, name in enumerate(words[1:])]
        reply = AIMessage([THOUGHT], tool_calls=listed) if words[:1] == ["call"] else AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=reply)])

    @property
    def texts(self):
        return [message.text for message in self.seen]


class App:
    alone = False  # no `turn` stands around a run

    def __init__(self, store, *middleware, create=create_agent, tools=(), first=False, turn_options=(), **options):
        self.store, self.chat, self.model, self.ran = store, store.conversation(ID), Model(), []
        self.artifact = {"receipt": b"\xff", "ratio": float("nan")}

        @tool(response_format="content_and_artifact")
        def charge():
            """Charge."""
            self.ran.append("charge")
            return f"charged {len(self.ran)}", self.artifact

        @tool
        def explode():
            """Fail the first time."""
            self.ran.append("explode")
            if self.ran.count("explode") == 1:
                raise RuntimeError("boom")
            return "calm"

        @tool
        def ask():
            """Ask a person."""
            return f"They said {interrupt('Sure?')}."

        @tool
        def command(runtime: ToolRuntime):
            """Update the state."""
            return Command(update={"messages": [ToolMessage("commanded", tool_call_id=runtime.tool_call_id)]})

        options.setdefault("checkpointer", InMemorySaver())
        self.tools = [charge, explode, ask, command, *tools]
        own = TurnlogMiddleware(store, **dict(turn_options)) if self.alone else TurnlogMiddleware()
        listed = [own, *middleware] if first else [*middleware, own]
        self.agent = create(self.model, self.tools, middleware=listed, **options)

    def send(self, *given, config=THREAD):
        with nullcontext() if self.alone else turn(self.store, ID):
            resumes = not given or isinstance(given[0], Command)
            return self.agent.invoke(next(iter(given), None) if resumes else {"messages": [*given]}, config)

    @property
    def log(self):
        return [message["content"] or "" for message in sendable(self.chat)]
