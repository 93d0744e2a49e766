import json

import strands
from strands.hooks import BeforeToolCallEvent
from strands.models.openai import OpenAIModel
from strands.session import SnapshotSessionManager
from strands.storage import LocalFileStorage

from turnlog.integrations import strands as integration


def ask_before_a_refund(event: BeforeToolCallEvent):
    if event.tool_use["name"] == "refund" and event.interrupt("approval") != "yes":
        event.cancel_tool = True


async def run(setup, store, text):
    if store:
        sessions = integration.TurnlogSessionManager(store, setup.folder.name, **setup.options)
    else:
        sessions = SnapshotSessionManager("thread", storage=LocalFileStorage(setup.folder), save_latest_on="message")
    agent = strands.Agent(
        OpenAIModel(client=setup.client(), model_id="mock"),
        tools=[strands.tool(tool) for tool in setup.tools()],
        session_manager=sessions,
        callback_handler=None,
    )
    agent.add_hook(ask_before_a_refund)
    paused = setup.folder / "paused.json"
    result = await agent.invoke_async(json.loads(paused.read_text()) if text is None else text)
    if result.interrupts:
        paused.write_text(
            json.dumps([{"interruptResponse": {"interruptId": result.interrupts[0].id, "response": "yes"}}])
        )
