"""What turnlog adds to a step of ADK and of Strands, in a short and in a long conversation.

Run it in the environment of .ci/frameworks: `python -m benchmarks.frameworks.step_cost [MESSAGES]`.

A step is a run with one tool call and two requests to a scripted model. Both frameworks copy the whole history for each
request, which would drown a difference of two totals. So the CPU time is taken inside turnlog's hooks and writes.
Loading a whole session, which ADK asks of any session service, counts as the framework's.
"""

import asyncio
import functools
import inspect
import logging
import statistics
import sys
import tempfile
import time
import uuid
from unittest.mock import patch

import turnlog
from tests.support.offline import stay_offline

STEPS = 5
BATCH = 500  # events in one commit


class Meter:
    """Sums the time in some methods. One that another has called is not counted twice."""

    def __init__(self):
        self.seconds, self._depth = 0.0, 0

    def __enter__(self):
        self._depth += 1
        if self._depth == 1:
            self._began = time.process_time()

    def __exit__(self, *exception):
        self._depth -= 1
        if not self._depth:
            self.seconds += time.process_time() - self._began

    def watching(self, owner, *names):
        return patch.multiple(owner, **{name: self._timed(getattr(owner, name)) for name in names})

    def _timed(self, method):
        def timed(*arguments, **options):
            with self:
                return method(*arguments, **options)

        async def awaited(*arguments, **options):
            with self:
                return await method(*arguments, **options)

        return functools.wraps(method)(awaited if inspect.iscoroutinefunction(method) else timed)

    async def medians(self, step):
        """Turnlog's milliseconds for a step, and the whole step's."""
        await step()  # takes the history into the log
        own, whole = [], []
        for _ in range(STEPS):
            self.seconds, began = 0.0, time.process_time()
            await step()
            own.append(self.seconds)
            whole.append(time.process_time() - began)
        return statistics.median(own) * 1000, statistics.median(whole) * 1000


async def lookup() -> str:
    """Look up the order."""
    return "It is on its way."


async def adk(store, messages):
    from google.adk import Agent, Runner
    from google.adk.apps import App
    from google.adk.events import Event
    from google.adk.models import BaseLlm, LlmResponse
    from google.genai import types

    from turnlog.integrations.adk import TurnlogPlugin, TurnlogSessionService

    class Scripted(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            answered = llm_request.contents[-1].parts[0].function_response
            part = types.Part(text="Done.") if answered else types.Part.from_function_call(name="lookup", args={})
            yield LlmResponse(content=types.Content(role="model", parts=[part]))

    sessions = TurnlogSessionService(store)
    session = await sessions.create_session(app_name="shop", user_id="ada")
    said = [("user", types.UserContent), ("support", types.ModelContent)]
    events = [Event(author=said[n % 2][0], content=said[n % 2][1](f"Message {n}.")) for n in range(messages)]
    for start in range(0, messages, BATCH):
        await sessions.append_events(session, events[start : start + BATCH])
    agent = Agent(name="support", model=Scripted(model="scripted"), tools=[lookup])
    runner = Runner(app=App(name="shop", root_agent=agent, plugins=[TurnlogPlugin(store)]), session_service=sessions)

    async def step():
        async for _ in runner.run_async(user_id="ada", session_id=session.id, new_message=types.UserContent("Where?")):
            pass

    meter = Meter()
    callbacks = [name for name in vars(TurnlogPlugin) if name.endswith("_callback")]
    with meter.watching(TurnlogPlugin, *callbacks), meter.watching(TurnlogSessionService, "append_events"):
        return await meter.medians(step)


async def strands(store, messages):
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel

    from turnlog.history_sync import HistorySync
    from turnlog.integrations.strands import TurnlogSessionManager
    from turnlog.integrations.strands._hooks import AgentHooks

    class Scripted(OpenAIModel):
        async def stream(self, messages, *arguments, **options):
            answered = "toolResult" in messages[-1]["content"][0]
            call = {"start": {"toolUse": {"toolUseId": uuid.uuid4().hex, "name": "lookup"}}}
            yield {"messageStart": {"role": "assistant"}}
            yield {"contentBlockDelta": {"delta": {"text": "Done."}}} if answered else {"contentBlockStart": call}
            yield {"contentBlockStop": {}}
            yield {"messageStop": {"stopReason": "end_turn" if answered else "tool_use"}}

    roles = ("user", "assistant")
    history = [{"role": roles[n % 2], "content": [{"text": f"Message {n}."}]} for n in range(messages)]
    meter = Meter()
    hooks = ("_open", "_message_added", "_before_model", "_after_tool", "_store_all")
    with meter.watching(AgentHooks, *hooks), meter.watching(HistorySync, "claim"):
        agent = Agent(
            Scripted(model_id="scripted"),
            history,
            [tool(lookup)],
            context_manager=False,
            session_manager=TurnlogSessionManager(store, f"strands-{messages}"),
            callback_handler=None,
        )
        return await meter.medians(lambda: agent.invoke_async("Where?"))


async def main(long="10000"):
    stay_offline()
    logging.disable(logging.WARNING)  # ADK warns of each response that has no usage
    print(f"{'CPU ms a step':14} {'messages':>9} {'in turnlog':>11} {'ratio':>6} {'whole step':>11}")
    with tempfile.TemporaryDirectory() as folder, turnlog.connect(f"sqlite:///{folder}/t.db") as store:
        for name, measure in (("ADK", adk), ("Strands", strands)):
            added = []
            for size in (100, int(long)):
                own, whole = await measure(store, size)
                added.append(own)
                print(f"{name:14} {size:9,} {own:11.2f} {own / added[0]:6.2f} {whole:11.1f}", flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
