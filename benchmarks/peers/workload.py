"""The messages that every contender stores."""

import random
from itertools import count, islice

FORMAT = "openai-chat"
TURN = 5  # messages


def messages(seed):
    """Yield turns for ever: 200 B from the user, two calls, two outputs of 1 KB, and an answer of 400 B."""
    rng = random.Random(seed)
    for number in count():
        ids = [f"call_{rng.randbytes(12).hex()}" for _ in range(2)]
        function = {"name": "look_up_order", "arguments": f'{{"order": {number}}}'}
        yield {"role": "user", "content": rng.randbytes(100).hex()}
        yield {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": id, "type": "function", "function": dict(function)} for id in ids],
        }
        for id in ids:
            yield {"role": "tool", "tool_call_id": id, "content": rng.randbytes(512).hex()}
        yield {"role": "assistant", "content": rng.randbytes(200).hex()}


def history(length, seed=0):
    return list(islice(messages(seed), length))
