"""Google ADK on turnlog. A request times out after it has charged a card, and the next run knows of the charge.

The model is scripted, so this needs no API key. Run it as `python examples/with_adk.py [URL]`.
"""

import asyncio
import sys
import tempfile
import uuid

from google.adk import Agent, Runner
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.genai import types

import turnlog
from turnlog.integrations.adk import TurnlogPlugin, TurnlogSessionService


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        parts = [types.Part(text="You were charged. I will check the shipment.")]
        if len(llm_request.contents) == 1:
            parts = [types.Part.from_function_call(name=name, args={}) for name in ("charge", "ship")]
        for part in (part for content in llm_request.contents for part in content.parts if part.function_response):
            print("The next run's model saw:", *part.function_response.response.values())
        yield LlmResponse(content=types.Content(role="model", parts=parts))


async def main(url):
    deadline = asyncio.timeout(None)

    def charge() -> str:
        """Charge the card."""
        return "Charged $42."

    async def ship() -> str:
        """Book the courier, who never answers."""
        deadline.reschedule(asyncio.get_running_loop().time() + 0.5)
        await asyncio.Event().wait()

    async with turnlog.aconnect(url) as store:
        agent = Agent(name="support", model=Scripted(model="scripted"), tools=[charge, ship])
        app = App(name="shop", root_agent=agent, plugins=[TurnlogPlugin(store, on_busy="wait")])
        runner = Runner(app=app, session_service=TurnlogSessionService(store), auto_create_session=True)
        ticket = f"ticket-{uuid.uuid4()}"

        async def send(text):
            async for _ in runner.run_async(user_id="ada", session_id=ticket, new_message=types.UserContent(text)):
                pass

        try:
            async with deadline:
                await send("Buy it.")
        except TimeoutError:
            print("The request timed out.")
        await send("Was I charged?")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(sys.argv[1] if sys.argv[1:] else f"sqlite:///{folder}/turnlog.db"))
