"""pydantic-ai as a worker's handler. One worker is killed in the middle of a turn, and another finishes it.

The model is scripted, so this needs no API key. Run it as `python examples/framework_worker.py [URL]`.
"""

import asyncio
import multiprocessing
import sys
import uuid

from pydantic_ai import Agent, ModelResponse, TextPart, Tool, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import turnlog
from turnlog.integrations.pydantic_ai import TurnlogCapability


def charge() -> str:
    """Charge the card."""
    return "Charged $42."


async def ship() -> str:
    """Book the courier, who never picks up."""
    await asyncio.sleep(600)
    return "Booked."


def email() -> str:
    """Send the receipt."""
    return "The receipt was sent."


def scripted(messages, info):
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("charge"), ToolCallPart("ship"), ToolCallPart("email")])
    results = [f"{part.tool_name}: {part.content}" for part in messages[-1].parts]
    return ModelResponse([TextPart("\n".join(results))])


def worker(store, name):
    tools = [Tool(tool, sequential=True) for tool in (charge, ship, email)]
    agent = Agent(FunctionModel(scripted), tools=tools, capabilities=[TurnlogCapability(store)])

    async def handler(turn):
        await agent.run(conversation_id=turn.conversation_id)

    return store.worker(handler, agent=name, claims=True, lease_seconds=2)


def work_until_killed(url, name):
    async def work():
        async with turnlog.aconnect(url) as store, worker(store, name):
            await asyncio.sleep(600)

    asyncio.run(work())


async def main(url="sqlite:///turnlog.db"):
    name = f"shop-{uuid.uuid4()}"

    async with turnlog.aconnect(url) as store, asyncio.timeout(120):
        chat = store.conversation(name)
        await chat.send([{"role": "user", "content": "Buy it."}], "openai-chat", agent=name)

        first = multiprocessing.get_context("spawn").Process(target=work_until_killed, args=(url, name), daemon=True)
        first.start()
        while "ship" not in [call.name for call in (await store.calls(state="running", conversation_id=name)).calls]:
            await asyncio.sleep(0.1)
        first.kill()
        print("The first worker was killed while it booked the courier.")

        async with worker(store, name):
            while (await chat.info()).turn_id is not None:
                await asyncio.sleep(0.1)
        print("The second worker's model saw:")
        print((await chat.messages()).messages[-1].text)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
