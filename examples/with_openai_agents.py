"""The Agents SDK on turnlog. A run fails after it has charged a card, and the next run knows of the charge.

The model is scripted, so this needs no API key. Run it as `python examples/with_openai_agents.py [URL]`.
"""

import asyncio
import sys
import uuid

from agents import Agent, Runner, UserError, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

import turnlog
from turnlog.integrations.openai_agents import turn


@function_tool
def charge() -> str:
    """Charge the card."""
    return "Charged $42."


@function_tool(failure_error_function=None)
async def ship() -> str:
    """Book the courier."""
    await asyncio.sleep(0.5)
    raise ConnectionError("The courier is away.")


async def main(url="sqlite:///turnlog.db"):
    set_tracing_disabled(True)
    calls = [function_call(name, {}, call_id=f"call_{name}") for name in ("charge", "ship")]
    model = ScriptedModel([calls, [assistant_message("You were charged. I will check the shipment.")]])
    agent = Agent("shop", model=model, tools=[charge, ship])
    ticket = f"ticket-{uuid.uuid4()}"

    async with turnlog.aconnect(url) as store:
        for text in ("Buy it.", "Was I charged?"):
            try:
                async with turn(store, ticket) as t:
                    await Runner.run(agent, text, session=t.session, hooks=t.hooks)
            except UserError as error:
                print("The run failed:", error)

    for item in model.last_call.input:
        if item.get("type") == "function_call_output":
            print("The next run's model saw:", item["output"])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
