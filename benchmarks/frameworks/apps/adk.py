import asyncio
import functools

from google.adk import Agent, Runner
from google.adk.apps import App
from google.adk.integrations.openai import OpenAILlm
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import FunctionTool
from google.genai import types

from turnlog.integrations import adk


def in_a_thread(tool):
    """ADK runs a plain function on its event loop, where it would hold up its siblings."""

    @functools.wraps(tool)
    async def threaded():
        return await asyncio.to_thread(tool)

    return threaded


async def run(setup, store, text):
    charge, hang, refund = map(in_a_thread, setup.tools())
    tools = [charge, hang, FunctionTool(refund, require_confirmation=True)]
    agent = Agent(name="support", model=OpenAILlm(model="mock", client=setup.client()), tools=tools)
    app = App(name="support", root_agent=agent, plugins=[adk.TurnlogPlugin(store, **setup.options)] if store else [])
    sessions = adk.TurnlogSessionService(store) if store else SqliteSessionService(str(setup.folder / "framework.db"))
    paused, part = setup.folder / "paused.json", types.Part(text=text)
    if text is None:
        asked = types.FunctionCall.model_validate_json(paused.read_text())
        approval = types.FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": True})
        part = types.Part(function_response=approval)
    runner = Runner(app=app, session_service=sessions, auto_create_session=True)
    message = types.Content(role="user", parts=[part])
    async for event in runner.run_async(user_id="ada", session_id=setup.folder.name, new_message=message):
        for call in event.get_function_calls():
            if call.name == "adk_request_confirmation":
                paused.write_text(call.model_dump_json())
