"""Strands on turnlog. A request times out after it has charged a card, and a new agent object knows of the charge.

The model is scripted, so this needs no API key. Run it as `python examples/with_strands.py [URL]`.
"""

import asyncio
import sys
import tempfile
import uuid

from strands import Agent, tool
from strands.models import Model

import turnlog
from turnlog.integrations.strands import TurnlogSessionManager


class Scripted(Model):
    def get_config(self):
        return {}

    def update_config(self, **config):
        raise NotImplementedError

    def structured_output(self, *arguments, **options):
        raise NotImplementedError

    async def stream(self, messages, *arguments, **options):
        for block in (block for message in messages for block in message["content"] if "toolResult" in block):
            print("The next run's model saw:", block["toolResult"]["content"][0]["text"])
        yield {"messageStart": {"role": "assistant"}}
        if len(messages) == 1:
            for name in ("charge", "ship"):
                yield {"contentBlockStart": {"start": {"toolUse": {"toolUseId": name, "name": name}}}}
                yield {"contentBlockStop": {}}
        else:
            yield {"contentBlockDelta": {"delta": {"text": "You were charged. I will check the shipment."}}}
            yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if len(messages) == 1 else "end_turn"}}


async def main(url):
    deadline = asyncio.timeout(None)

    @tool
    async def charge() -> str:
        """Charge the card."""
        return "Charged $42."

    @tool
    async def ship() -> str:
        """Book the courier, who never answers."""
        deadline.reschedule(asyncio.get_running_loop().time() + 0.5)
        await asyncio.Event().wait()

    async with turnlog.aconnect(url) as store:
        ticket = f"ticket-{uuid.uuid4()}"

        async def send(text):
            sessions = TurnlogSessionManager(store, ticket)
            agent = Agent(Scripted(), tools=[charge, ship], session_manager=sessions, callback_handler=None)
            await agent.invoke_async(text)

        try:
            async with deadline:
                await send("Buy it.")
        except TimeoutError:
            print("The request timed out.")
        await send("Was I charged?")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(sys.argv[1] if sys.argv[1:] else f"sqlite:///{folder}/turnlog.db"))
