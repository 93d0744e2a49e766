"""An application with `chat_router` and a worker. Its model goes by the first word of the user's last message.

    python -m tests.ui.shop FOLDER DB_URL [SCHEMA]

FOLDER has what the replicas share: the ledger, the gates that hold an answer up, and the page if there is one.
"""

import asyncio
import os
import socket
import sys
import time
from contextlib import asynccontextmanager
from itertools import takewhile
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.staticfiles import StaticFiles

import turnlog
from turnlog.runner import ProviderError, Runner, ToolContext, client_tool, tool
from turnlog.testing import FunctionProvider
from turnlog.ui import chat_router


def text_of(message):
    content = message["content"]
    return content if isinstance(content, str) else " ".join(part.get("text", part["type"]) for part in content)


class Model(FunctionProvider):
    def __init__(self, folder):
        super().__init__(self.decide)
        self.folder = folder

    def decide(self, messages):
        said = text_of(messages[-1])
        if outputs := [text_of(one) for one in takewhile(lambda one: one["role"] == "tool", reversed(messages))]:
            return f"Result: {min(outputs)}"
        match said.split():
            case ["refund", *orders]:
                return ["Let me see.", *[("refund", {"order": int(order)}) for order in orders]]
            case ["look"]:
                return ["Looking.", ("look_up", {})]
            case ["where"]:
                return ("locate", {})
            case ["delegate", *task]:
                return ("clerk", {"task": " ".join(task)})
            case ["fail"]:
                return ProviderError("The key sk-secret is wrong.")
            case ["slow", _]:
                return "One two three four."
            case ["count"]:
                with (self.folder / "count").open("a") as count:
                    count.write("x")
                return f"Answer {len((self.folder / 'count').read_text())}."
        return f"You said: {said}"

    async def respond(self, request, listener):
        words = text_of(request.messages[-1]).split()
        if words[:1] != ["slow"]:
            return await super().respond(request, listener)

        async def halting(event, text=""):
            if text == "three ":
                (self.folder / f"{words[1]}.pid").write_text(str(os.getpid()))
                while not (self.folder / words[1]).exists():
                    await asyncio.sleep(0.02)
            await listener(event, text)

        await listener(None, reasoning="Counting.")
        reply = await super().respond(request, halting)
        reply.messages[0]["reasoning_content"] = "Counting."
        return reply


def create_app(folder, store, *, works=True):
    @tool(needs_approval=True)
    def refund(order: int) -> str:
        """Refund an order."""
        with (folder / "ledger").open("a") as ledger:
            ledger.write(f"{order}\n")
        return f"Refunded {order}."

    @tool
    def look_up(context: ToolContext) -> dict:
        """Look the customer up."""
        return {"customer": context.context["user"]}

    @client_tool
    def locate():
        """Find out where the user is."""

    clerk = Runner(Model(folder), [refund, locate], name="clerk").as_tool("clerk", "Ask a clerk.")
    tools = [refund, look_up, locate, clerk]
    runner = Runner(Model(folder), tools, name="support", instructions="Secret orders.")

    @asynccontextmanager
    async def lifespan(app):
        async with store, runner.worker(store) if works else asyncio.TaskGroup():
            yield

    def user(request: Request):
        return request.headers.get("x-user", "ann")

    def context(request: Request):
        return {"user": user(request)}

    app = FastAPI(lifespan=lifespan)
    router = chat_router(store, agent="support", owner=user, client_tools=["locate"], context=context)
    app.include_router(router, prefix="/api")
    app.mount("/", StaticFiles(directory=folder, html=True))
    return app


if __name__ == "__main__":
    folder, url, *schema = sys.argv[1:]

    def clock():
        return time.time() + 30 * Path(folder, "later").exists()  # so that no test waits for a lease to run out

    app = create_app(Path(folder), turnlog.aconnect(url, schema=next(iter(schema), None), clock=clock))
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)).run([listener])
