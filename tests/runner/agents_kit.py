"""What the tests of workers and sub-agents share."""

import asyncio
import json
import secrets

import turnlog
from tests.support.chat import CHAT, user
from turnlog.runner import Provider, Reply


class Thinker(Provider):
    """A model that goes by the history alone, so that any process can ask it. `think` gets the messages."""

    name = model = "thinker"
    format = CHAT

    def __init__(self, think):
        self.think, self.asked = think, []

    async def respond(self, request, listener):
        self.asked.append(request.messages)
        step = self.think(request.messages)
        step = await step if asyncio.iscoroutine(step) else step
        if isinstance(step, str):
            return Reply(messages=[{"role": "assistant", "content": step}], text=step, finish_reason="stop")
        functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in step]
        calls = [{"id": f"call_{secrets.token_hex(4)}", "type": "function", "function": one} for one in functions]
        return Reply(messages=[{"role": "assistant", "tool_calls": calls}], finish_reason="tool_calls")


class Gate:
    """A tool or a model waits here until the test lets it on."""

    def __init__(self):
        self.entered, self.opened = 0, asyncio.Event()

    async def __call__(self, value="ok"):
        self.entered += 1
        await self.opened.wait()
        return value


def echo():
    return Thinker(lambda messages: f"Re: {messages[-1]['content']}")


def calling(*calls):
    """It makes these calls after a user's message, and then repeats their outputs."""

    def think(messages):
        outputs = [message["content"] for message in messages[-len(calls) :] if message["role"] == "tool"]
        return " ".join(outputs) if outputs else calls

    return Thinker(think)


async def until(condition):
    async with asyncio.timeout(20):
        while not (value := await found if asyncio.iscoroutine(found := condition()) else found):
            await asyncio.sleep(0.005)
    return value


async def send(chat, text, agent="support", **options):
    return await chat.send([user(text)], CHAT, agent=agent, **options)


async def said(chat):
    return [message.text for message in (await chat.messages(limit=1000)).messages if message.text]


async def at_rest(chat):
    """Wait until no turn is under way and no worker has anything to take, and give what was said."""

    async def rests():
        info = await chat.info()
        return info.turn_id is None and info.answer_due_at is None

    await until(rests)
    return await said(chat)


def cut_off(store):
    """From here on the store's process can write nothing, as if it were dead or frozen. Returns what undoes that."""
    backend = store._sync._backend

    def refuse(*given):
        raise turnlog.Unavailable("Cut off.")

    backend.run, backend.write_queue = refuse, None
    return lambda: vars(backend).pop("run")
