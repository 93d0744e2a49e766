"""What the runner's tests share."""

import json

from tests.support.chat import CHAT, assert_sendable
from turnlog.runner import Runner, ScriptedProvider, Sink, tool


@tool
def add(a: int, b: int = 0) -> int:
    """Add two numbers."""
    return a + b


def adding(a=1, b=2):
    return ("add", {"a": a, "b": b})


class Heard(Sink):
    def __init__(self):
        self.all = []
        for name in ("began", "text", "reasoning", "tool_use", "tool_result", "error", "round_limit", "finish", "done"):
            setattr(self, name, lambda *given, name=name: self.all.append((name, given[-1])))

    def of(self, name):
        return [value for heard, value in self.all if heard == name]

    @property
    def result(self):
        """The one `done`, which must come last."""
        assert [name for name, _ in self.all[-2:]] == ["finish", "done"]
        (result,) = self.of("done")
        return result


class Sleeps(list):
    async def __call__(self, seconds):
        self.append(seconds)


def scripted(*script, tools=(add,), **options):
    return Runner(ScriptedProvider(*script), tools, **{"sleep": Sleeps()} | options)


async def history(chat):
    messages = (await chat.transcript(CHAT)).messages
    assert_sendable(messages)
    return messages


async def outputs(chat):
    return [message["content"] for message in await history(chat) if message["role"] == "tool"]


async def logged(chat, event_type):
    return [event.data for event in await chat.events() if event.type == event_type]


def read_sse(text):
    data = [line.removeprefix("data: ") for line in text.splitlines() if line.startswith("data: ")]
    assert data.count("[DONE]") == 1 and data[-1] == "[DONE]"
    return [json.loads(line) for line in data[:-1]]


def said(events):
    return "".join(choice["delta"].get("content", "") for event in events for choice in event["choices"])
