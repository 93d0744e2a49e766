"""pydantic-ai on turnlog. A run fails after it has charged a card, and the next run knows of the charge.

The model is scripted, so this needs no API key. Run it as `python examples/with_pydantic_ai.py [URL]`.
"""

import asyncio
import sys
import uuid

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import turnlog
from turnlog.integrations.pydantic_ai import TurnlogCapability


def charge() -> str:
    """Charge the card."""
    return "Charged $42."


async def ship() -> str:
    """Book the courier."""
    await asyncio.sleep(0.5)
    raise ConnectionError("The courier is away.")


def scripted(messages, info):
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("charge"), ToolCallPart("ship")])
    return ModelResponse([TextPart("You were charged. I will check the shipment.")])


async def main(url="sqlite:///turnlog.db"):
    ticket = f"ticket-{uuid.uuid4()}"

    async with turnlog.aconnect(url) as store:
        agent = Agent(FunctionModel(scripted), tools=[charge, ship], capabilities=[TurnlogCapability(store)])
        for text in ("Buy it.", "Was I charged?"):
            try:
                result = await agent.run(text, conversation_id=ticket)
            except ConnectionError as error:
                print("The run failed:", error)

    for part in (part for message in result.all_messages() for part in message.parts):
        if part.part_kind == "tool-return":
            print("The next run's model saw:", part.content)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
