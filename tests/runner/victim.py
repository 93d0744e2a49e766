"""A turn that dies by SIGKILL. As a script, it runs that turn once for each step, and kills it there."""

import asyncio
import itertools
import json
import os
import signal
import sys
from pathlib import Path

import openai

import turnlog
from turnlog.runner import Hooks, OpenAIChat, Retry, Runner, ToolContext, ToolError, tool


def make_runner(client, diary, step=lambda name: None):
    def note(name, context):
        step(f"in {name}")
        with diary.open("a") as file:
            print(json.dumps([name, context.idempotency_key]), file=file)
        step(f"{name} has acted")

    @tool
    async def email(context: ToolContext):
        note("email", context)
        return "sent"

    @tool(retry=Retry("idempotent"))
    async def charge(context: ToolContext):
        note("charge", context)
        if context.attempt == 1:
            raise ToolError("Busy.", safe=True)
        return "charged"

    @tool(retry=Retry("safe"))
    async def verify():
        raise ToolError("The sum is wrong.", scenario="verification_failed")

    async def sleep(seconds):
        step("asleep")

    hooks = Hooks(on_stream_event=lambda event: "reasoning_content" in str(event) and step("streaming"))
    tools = [email, charge, verify]
    return Runner(OpenAIChat("m", client=client), tools, sleep=sleep, hooks=hooks, parallel_tools=1)


async def die_at(number, client, folder, url, schema=None):
    count = itertools.count(1)

    def step(name):
        if next(count) == number:
            (folder / f"{number}.step").write_text(name)
            os.kill(os.getpid(), signal.SIGKILL)

    async with turnlog.aconnect(url, schema=schema, pool_size=1) as store:
        store._sync._backend.engine.observers.append(lambda d: step(type(d.events[-1]).__name__))
        await make_runner(client, folder / f"{number}.diary", step).run(store.conversation(str(number)), "Go.")


if __name__ == "__main__":
    unused = openai.AsyncOpenAI(base_url=sys.argv[1], api_key="test")
    for number in range(1, 100):
        if (child := os.fork()) == 0:  # which spares each victim the imports
            asyncio.run(die_at(number, unused, Path(sys.argv[2]), *sys.argv[3:]))
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(status)
