"""A support chat whose only store is turnlog. docs/guides/chat-app.md explains it.

python examples/chat_app/app.py
"""

import argparse
import asyncio
import json
import logging
import os
import secrets
from collections.abc import Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import Body, Depends, FastAPI, Header
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.sse import EventSourceResponse, format_sse_event
from fastapi.staticfiles import StaticFiles
from shop import INSTRUCTIONS, TOOLS, ShopModel

import turnlog
from turnlog.runner import LoggingSink, OpenAIChat, Provider, Runner, Sink


def current_user() -> str:
    return "demo"  # your sign-in goes here


User = Annotated[str, Depends(current_user)]
Text = Annotated[str, Body(embed=True, pattern=r"\S", max_length=20_000)]


def create_app(db: str, model: Provider) -> FastAPI:
    store = turnlog.aconnect(db)
    runner = Runner(model, TOOLS, instructions=INSTRUCTIONS, publish=True, lease_seconds=10)
    turns: set[asyncio.Task] = set()

    @asynccontextmanager
    async def lifespan(app: FastAPI):
        async with store:
            yield
            for turn in turns:
                turn.cancel()
            await asyncio.gather(*turns, return_exceptions=True)

    async def start(work: Callable[[Sink], Awaitable]) -> None:
        """Run a turn apart from any request. Returns once it has begun, or raises what kept it from beginning."""
        began = asyncio.get_running_loop().create_future()

        class Began(LoggingSink):
            def began(self, conversation_id: str, turn_id: str) -> None:
                began.set_result(None)

        turns.add(turn := asyncio.create_task(work(Began())))
        turn.add_done_callback(turns.discard)
        await asyncio.wait([began, turn], return_when=asyncio.FIRST_COMPLETED)
        if not began.done():
            await turn

    async def own_chat(id: str, user: User) -> turnlog.AsyncConversation:
        chat = store.conversation(id)
        with suppress(turnlog.UnknownConversation):
            if (await chat.info()).owner == user:
                return chat
        raise turnlog.NotFound("There is no such chat.")

    Chat = Annotated[turnlog.AsyncConversation, Depends(own_chat)]
    app = FastAPI(lifespan=lifespan, openapi_url=None)

    @app.exception_handler(turnlog.TurnlogError)
    async def refused(request, error: turnlog.TurnlogError):
        return JSONResponse({"detail": error.detail if error.status < 500 else "Try again soon."}, error.status)

    @app.exception_handler(RequestValidationError)  # FastAPI's own echoes the body, and fails on a NaN in it
    async def invalid(request, error: RequestValidationError):
        return JSONResponse({"detail": error.errors()[0]["msg"]}, 422)

    @app.get("/chats")
    async def sidebar(user: User):
        return (await store.conversations(owner=user, order="recent")).conversations

    @app.get("/search")
    async def search(q: str, user: User):
        newest = {}  # of each chat's hits
        for hit in (await store.search(q, owner=user, limit=100)).hits:
            newest.setdefault(hit.conversation_id, hit)
        return list(newest.values())

    @app.post("/chats")
    async def new_chat(text: Text, user: User):
        title = "".join(letter if letter.isprintable() else " " for letter in text.strip()[:80])
        return await store.conversation(secrets.token_hex(12)).update(owner=user, title=title)

    @app.get("/chats/{id}")
    async def read(chat: Chat, limit: int = 50):
        await chat.repair()  # ends a turn whose replica has died
        info, page = await chat.info(), await chat.messages(limit=limit)
        return {"turn_id": info.turn_id, "messages": page.messages, "has_older": page.has_older}

    @app.get("/chats/{id}/stream")
    async def stream(chat: Chat, last_event_id: str | None = Header(None)):
        async def events():
            with suppress(turnlog.InvalidRequest, turnlog.NotFound):  # an id of no chunk: the page starts over
                async for chunk in chat.stream(after=last_event_id):
                    yield format_sse_event(id=chunk.id, data_str=json.dumps(chunk.data))
            yield format_sse_event(event="end", data_str="{}")

        return EventSourceResponse(events(), headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})

    @app.post("/chats/{id}/send")
    async def send(chat: Chat, text: Text):
        await start(lambda sink: runner.run(chat, text, sink=sink))

    @app.post("/chats/{id}/stop")
    async def stop(chat: Chat):
        await chat.cancel()

    @app.post("/chats/{id}/approve")
    async def approve(chat: Chat, key: Text):
        await start(lambda sink: runner.approve(chat, key, sink=sink))

    @app.post("/chats/{id}/deny")
    async def deny(chat: Chat, key: Text):
        await start(lambda sink: runner.deny(chat, key, sink=sink))

    @app.post("/chats/{id}/regenerate")
    async def regenerate(chat: Chat, message: str | None = Body(None, embed=True)):
        if message is not None:  # else the last question has no answer yet
            await chat.rewind_before(message)
        await start(lambda sink: runner.run(chat, sink=sink))

    @app.post("/chats/{id}/switch")
    async def switch(chat: Chat, message: Text):
        await chat.switch(message)

    @app.post("/chats/{id}/feedback")
    async def feedback(chat: Chat, message: Text, liked: bool | None = Body(None)):
        await chat.annotate(message, {"liked": liked})

    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    return app


def choose_model(name: str | None, base_url: str | None) -> Provider:
    if name is None:
        return ShopModel()
    from openai import AsyncOpenAI  # from turnlog[openai]

    key = os.environ.get("OPENAI_API_KEY") or "unused"  # a local server needs none
    return OpenAIChat(name, client=AsyncOpenAI(base_url=base_url, api_key=key))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--db", default="sqlite:///chat.db", help="a database's URL, or a turnlog server's")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--model", help="a model's name; without one, a script answers")
    parser.add_argument("--base-url", help="of an OpenAI-compatible server, such as http://127.0.0.1:11434/v1")
    options = parser.parse_args()
    if options.base_url and not options.model:
        parser.error("--base-url needs --model")
    logging.basicConfig()
    app = create_app(options.db, choose_model(options.model, options.base_url))
    uvicorn.run(app, port=options.port, timeout_graceful_shutdown=1)
