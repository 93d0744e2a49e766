"""A support chat whose only store is turnlog. docs/guides/chat-app.md explains it.

python examples/chat_app/app.py
"""

import argparse
import logging
import os
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

import uvicorn
from fastapi import Body, Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from shop import INSTRUCTIONS, TOOLS, ShopModel

import turnlog
from turnlog.runner import OpenAIChat, Provider, Runner


def current_user() -> str:
    return "demo"  # your sign-in goes here


User = Annotated[str, Depends(current_user)]
Text = Annotated[str, Body(embed=True, pattern=r"\S", max_length=20_000)]
Id = str | None


def create_app(db: str, model: Provider) -> FastAPI:
    store = turnlog.aconnect(db)
    runner = Runner(model, TOOLS, name="support", instructions=INSTRUCTIONS, lease_seconds=10)

    @asynccontextmanager
    async def lifespan(app: FastAPI):
        async with store, runner.worker(store):
            yield

    async def own_chat(id: str, user: User) -> turnlog.AsyncConversation:
        if (await store.conversation(id).info()).owner != user:
            raise turnlog.UnknownConversation("It is someone else's.")
        return store.conversation(id)

    Chat = Annotated[turnlog.AsyncConversation, Depends(own_chat)]
    app = FastAPI(lifespan=lifespan, openapi_url=None)

    @app.exception_handler(turnlog.TurnlogError)
    @app.exception_handler(RequestValidationError)
    async def refuse(request, error):  # the page has a customer's words for each code
        return JSONResponse({"code": getattr(error, "code", "invalid_request")}, getattr(error, "status", 422))

    @app.get("/chats")
    async def sidebar(user: User):
        return (await store.conversations(owner=user, order="recent")).conversations

    @app.get("/search")
    async def search(q: str, user: User):
        return (await store.search(q, owner=user, prefix=True, group=True)).hits

    @app.get("/chats/{id}")
    async def read(chat: Chat, around: Id = None, branch: Id = None, before: Id = None, seen: int = 0):
        if (info := await chat.info()).stopped and info.turn_id:
            await chat.repair()  # no worker takes over a stopped turn, so if its replica has died, this ends it
        draft = await chat.draft()
        page = None if draft.version == seen else await chat.messages(around=around, branch=branch, before=before)
        return {"info": info, "draft": draft, "page": page}

    @app.post("/chats/{id}/send")
    async def send(id: str, user: User, key: Text, text: Text = "", replaces: Text = ""):
        chat, messages = store.conversation(id), [{"role": "user", "content": text}] if text else []
        options = {"owner": user, "rewind_before": replaces or None, "idempotency_key": key}
        await chat.send(messages, "openai-chat", agent="support", **options)
        if text and not (await chat.info()).title:
            await chat.update(title="".join(c if c.isprintable() else " " for c in text.strip()[:80]))

    @app.post("/chats/{id}/withdraw")
    async def withdraw(chat: Chat, input: Text):
        await chat.withdraw(input)

    @app.post("/chats/{id}/stop")
    async def stop(chat: Chat):
        await chat.cancel()

    @app.post("/chats/{id}/decide")
    async def decide(chat: Chat, call: Text, approved: bool = Body()):
        await (chat.approve(call) if approved else chat.deny(call))

    @app.post("/chats/{id}/switch")
    async def switch(chat: Chat, message: Text):
        await chat.switch(message)

    @app.post("/chats/{id}/feedback")
    async def feedback(chat: Chat, message: Text, liked: bool | None = Body(None)):
        await chat.annotate(message, {"liked": liked})

    @app.delete("/chats/{id}")
    async def delete(chat: Chat):
        await chat.erase()

    @app.delete("/chats")
    async def forget(user: User):
        await store.erase(owner=user)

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
