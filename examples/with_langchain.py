"""LangChain on turnlog. A run fails after it has charged a card, and the next run knows of the charge.

The model is scripted, so this needs no API key. Run it as `python examples/with_langchain.py [URL]`.
"""

import sys
import time
import uuid

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

import turnlog
from turnlog.integrations.langchain import TurnlogMiddleware


def charge() -> str:
    """Charge the card."""
    return "Charged $42."


def ship() -> str:
    """Book the courier."""
    time.sleep(0.5)
    raise ConnectionError("The courier is away.")


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def main(url="sqlite:///turnlog.db"):
    calls = AIMessage("", tool_calls=[{"name": name, "args": {}, "id": f"call_{name}"} for name in ("charge", "ship")])
    model = ScriptedModel(messages=iter([calls, "You were charged. I will check the shipment."]))
    ticket = f"ticket-{uuid.uuid4()}"

    with turnlog.connect(url) as store:
        agent = create_agent(model, [charge, ship], middleware=[TurnlogMiddleware(store)], checkpointer=InMemorySaver())
        for text in ("Buy it.", "Was I charged?"):
            try:
                result = agent.invoke({"messages": [text]}, {"configurable": {"thread_id": ticket}})
            except ConnectionError as error:
                print("The run failed:", error)

    for message in result["messages"]:
        if message.type == "tool":
            print("The next run's model saw:", message.text)


if __name__ == "__main__":
    main(*sys.argv[1:])
