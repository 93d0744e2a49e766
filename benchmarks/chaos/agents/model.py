"""A model that goes by the history alone. It repeats no call of its own accord, so each repetition is turnlog's."""

import asyncio
import json
import random

from benchmarks.chaos.agents.tasks import answer_to, read_task
from turnlog.runner import Provider, ProviderError, Reply

_THINKING = 0.03  # seconds at most


class Model(Provider):
    name = model = "chaos"
    format = "openai-chat"

    async def respond(self, request, listener):
        await asyncio.sleep(random.uniform(0, _THINKING))
        message = next_message(request.messages)
        reason = "tool_calls" if "tool_calls" in message else "stop"
        return Reply(messages=[message], text=message.get("content", ""), finish_reason=reason)


def next_message(messages):
    """Make the calls of each task since the last answer, and then answer them all. A task given twice is done twice."""
    tasks, rounds, answered = [], [], []
    for message in messages:
        if task := read_task(message):
            tasks.append(task)
            rounds += task.rounds
        elif message.get("tool_calls"):
            del rounds[:1]
        elif message["role"] == "assistant":
            tasks, answered = [], tasks
    if tasks and tasks[-1].is_refused:
        raise ProviderError("This request is refused.")
    if rounds:
        calls = [
            {"id": reference, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for name, reference, arguments in rounds[0]
        ]
        return {"role": "assistant", "tool_calls": calls}
    # Asked with nothing new, it answers again, for the checker to find. A late output is new, and is no task.
    again = answered if messages[-1]["role"] == "assistant" else []
    return {"role": "assistant", "content": answer_to(task.id for task in tasks or again)}
