"""A chat backend: POST /chat/{id} with {"message": "…"} streams a turn as server-sent events.

OPENAI_BASE_URL=http://127.0.0.1:11434/v1 python examples/chat_server.py --db sqlite:///chat.db --port 8000
"""

import argparse
import asyncio
import os
from contextlib import asynccontextmanager

import uvicorn
from fastapi import Body, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.sse import EventSourceResponse
from openai import AsyncOpenAI

import turnlog
from turnlog.runner import OpenAIChat, Runner, tool


@tool
def add(a: int | float, b: int | float) -> float:
    """Add two numbers."""
    return a + b


@tool
async def sleep(seconds: float) -> str:
    """Wait for some seconds."""
    await asyncio.sleep(seconds)
    return f"Slept for {seconds:g} s."


def create_app(db: str, model: str) -> FastAPI:
    store = turnlog.aconnect(db)
    client = AsyncOpenAI(api_key=os.environ.get("OPENAI_API_KEY") or "unused")  # a local server needs no key
    # A second message waits for the first one's turn, or after a crash for its lease to run out.
    runner = Runner(OpenAIChat(model, client=client), [add, sleep], on_busy="wait", lease_seconds=10)

    @asynccontextmanager
    async def lifespan(app: FastAPI):
        async with store, client:
            yield

    app = FastAPI(lifespan=lifespan)

    @app.exception_handler(RequestValidationError)  # FastAPI's own echoes the body, and fails on a NaN in it
    async def refuse(*_: object) -> JSONResponse:
        return JSONResponse({"detail": 'The body must be {"message": "some text"}.'}, 422)

    @app.post("/chat/{id:path}")
    async def chat(id: str, message: str = Body(embed=True)) -> EventSourceResponse:
        if not message.strip():
            raise RequestValidationError([])
        return EventSourceResponse(runner.stream(store.conversation(id), message))

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--db", default="sqlite:///chat.db", help="a database's URL, or a turnlog server's")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--model", default=os.environ.get("OPENAI_MODEL", "gpt-5-mini"))
    options = parser.parse_args()
    uvicorn.run(create_app(options.db, options.model), port=options.port)
