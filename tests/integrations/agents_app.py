"""Agents of the OpenAI Agents SDK with a scripted model."""

import asyncio

from agents import (
    Agent,
    Runner,
    RunState,
    function_tool,
)
from agents.testing import ScriptedModel, assistant_message, function_call

from turnlog.integrations.openai_agents import TurnlogSession, turn

ID = "ticket/42"


def call(name, id="c1", arguments="{}"):
    return function_call(name, arguments, call_id=id, item_id=f"fc_{id}")


def say(text="Done."):
    return [assistant_message(text)]


def maker(ran):
    """Give a function that makes agents, whose tools note each run in `ran`."""

    @function_tool
    def charge() -> dict:
        ran.append("charge")
        return {"charged": len(ran)}

    @function_tool(needs_approval=True)
    def refund() -> str:
        ran.append("refund")
        return "refunded"

    @function_tool(failure_error_function=None)
    async def explode() -> str:
        await asyncio.sleep(0)
        raise RuntimeError("boom")

    def make(*steps, tools=(), name="support", **options):
        return Agent(name, model=ScriptedModel(steps), tools=[charge, refund, explode, *tools], **options)

    return make


async def finish(agent, given, streamed, **options):
    if not streamed:
        return await Runner.run(agent, given, **options)
    result = Runner.run_streamed(agent, given, **options)
    async for _ in result.stream_events():
        pass
    return result


async def run(store, agent, given, streamed=False, id=ID, **options):
    async with turn(store, id, **options) as t:
        return await finish(agent, given, streamed, session=t.session, hooks=t.hooks)


async def decided(agent, result, approve=True):
    state = await RunState.from_string(agent, result.to_state().to_string())
    for interruption in state.get_interruptions():
        (state.approve if approve else state.reject)(interruption)
    return state


async def items(store, id=ID):
    return await TurnlogSession(store, id).get_items()


def kinds(listed):
    return [item.get("role") or item["type"].removeprefix("function_") for item in listed]


def outputs(listed):
    return {item["call_id"]: item["output"] for item in listed if item.get("type") == "function_call_output"}
