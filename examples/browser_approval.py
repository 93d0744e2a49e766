"""A tool that runs in the browser, and a tool that waits for a person's approval.

It needs no model and no key: the model is scripted, and `browser` makes the requests that a page would.

    python examples/browser_approval.py --db sqlite:///chat.db
"""

import argparse
import asyncio
import json
import secrets

import httpx
from fastapi import Body, FastAPI
from fastapi.responses import JSONResponse, StreamingResponse

import turnlog
from turnlog.runner import Runner, ScriptedProvider, SSESink, ToolContext, client_tool, tool


@client_tool
def selected_order():
    """Get the number of the order that the user has open."""


@tool(needs_approval=True)
def refund(order: int, context: ToolContext) -> str:
    """Refund an order."""
    print(f"server: refunding order {order} under the key {context.idempotency_key}")
    return "Refunded."


def create_app(store: turnlog.AsyncStore) -> FastAPI:
    model = ScriptedProvider(
        ("selected_order", {}),
        lambda request: ("refund", {"order": int(request.messages[-1]["content"])}),
        "Your order has been refunded.",
    )
    # This demo's in-process transport cannot stream, so the turn suspends at once. Behind a real server, keep the
    # default: the turn then waits a minute for the browser, and goes on in the same stream.
    runner = Runner(model, [selected_order, refund], client_wait_seconds=0)
    app = FastAPI()

    def events(work) -> StreamingResponse:
        return StreamingResponse(SSESink().stream(work), media_type="text/event-stream")

    @app.exception_handler(turnlog.TurnlogError)
    async def refused(request, error: turnlog.TurnlogError):
        return JSONResponse({"code": error.code}, error.status)

    async def browsers_call(id: str, key: str) -> turnlog.AsyncConversation:
        chat = store.conversation(id)
        if (await chat.call(key)).name != selected_order.name:
            raise turnlog.Forbidden("A browser may answer only its own tools.")
        return chat

    @app.post("/chat/{id}")
    async def chat(id: str, message: str = Body(embed=True)):
        return events(lambda sink: runner.run(store.conversation(id), message, sink=sink))

    @app.post("/chat/{id}/resume")
    async def resume(id: str):
        return events(lambda sink: runner.resume(store.conversation(id), sink=sink))

    @app.post("/chat/{id}/calls/{key}/claim")
    async def claim(id: str, key: str):
        await (await browsers_call(id, key)).start(key)  # of two tabs, one gets 409

    @app.post("/chat/{id}/calls/{key}/output")
    async def output(id: str, key: str, output: str = Body(embed=True)):
        await (await browsers_call(id, key)).record_output(key, output)

    @app.post("/chat/{id}/calls/{key}/approve")
    async def approve(id: str, key: str):
        return events(lambda sink: runner.approve(store.conversation(id), key, sink=sink))

    return app


async def browser(http: httpx.AsyncClient) -> None:
    async def post(path: str, **body) -> list[dict]:
        response = (await http.post(path, json=body)).raise_for_status()
        return [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")]

    chat = f"/chat/demo-{secrets.token_hex(4)}"
    events = await post(chat, message="Refund this order.")
    while events[-1]["choices"][0]["finish_reason"] == "suspended":
        call = next(event for event in events if event.get("status") == "waiting")
        path = f"{chat}/calls/{call['key']}"
        if call["on_client"]:
            print(f"browser: running {call['name']}")
            await post(f"{path}/claim")
            await post(f"{path}/output", output="7")
            events = await post(f"{chat}/resume")
        else:
            print(f"person: approving {call['name']} {call['arguments']}")
            events = await post(f"{path}/approve")
    print("model:", "".join(choice["delta"].get("content", "") for event in events for choice in event["choices"]))


async def main(db: str) -> None:
    async with turnlog.aconnect(db) as store:
        transport = httpx.ASGITransport(create_app(store))
        async with httpx.AsyncClient(transport=transport, base_url="http://demo") as http:
            await browser(http)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--db", default="sqlite:///chat.db")
    asyncio.run(main(parser.parse_args().db))
