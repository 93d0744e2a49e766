"""The workload's turn in each format, written without turnlog, so that it can also judge a conversion."""

import json
from itertools import islice
from typing import NamedTuple

from benchmarks.peers.workload import TURN, messages


class Turn(NamedTuple):
    """Each field is a list of messages."""

    question: list
    response: list
    outputs: list
    answer: list


class _Call(NamedTuple):
    id: str
    name: str
    arguments: str
    output: str


def turns(format):
    source = messages(0)
    while True:
        question, response, *outputs, answer = islice(source, TURN)
        calls = [
            _Call(call["id"], **call["function"], output=output["content"])
            for call, output in zip(response["tool_calls"], outputs, strict=True)
        ]
        if format == "openai-chat":
            yield Turn([question], [response], outputs, [answer])
        else:
            yield _WRITERS[format](question["content"], calls, answer["content"])


def _responses(question, calls, answer):
    text = {"type": "output_text", "text": answer, "annotations": []}
    return Turn(
        [{"role": "user", "content": question}],
        [{"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments} for c in calls],
        [{"type": "function_call_output", "call_id": c.id, "output": c.output} for c in calls],
        [{"type": "message", "id": f"msg_{answer[:24]}", "role": "assistant", "content": [text]}],
    )


def _anthropic(question, calls, answer):
    return _in_blocks(
        "assistant",
        "content",
        [{"type": "text", "text": question}],
        [{"type": "tool_use", "id": c.id, "name": c.name, "input": json.loads(c.arguments)} for c in calls],
        [{"type": "tool_result", "tool_use_id": c.id, "content": c.output} for c in calls],
        [{"type": "text", "text": answer}],
    )


def _gemini(question, calls, answer):
    return _in_blocks(
        "model",
        "parts",
        [{"text": question}],
        [{"functionCall": {"id": c.id, "name": c.name, "args": json.loads(c.arguments)}} for c in calls],
        [{"functionResponse": {"id": c.id, "name": c.name, "response": {"output": c.output}}} for c in calls],
        [{"text": answer}],
    )


def _bedrock(question, calls, answer):
    return _in_blocks(
        "assistant",
        "content",
        [{"text": question}],
        [{"toolUse": {"toolUseId": c.id, "name": c.name, "input": json.loads(c.arguments)}} for c in calls],
        [{"toolResult": {"toolUseId": c.id, "content": [{"text": c.output}]}} for c in calls],
        [{"text": answer}],
    )


def _in_blocks(model, key, *blocks):
    """A turn of four messages, of the user and the model by turns."""
    return Turn(*([{"role": role, key: each}] for role, each in zip(("user", model) * 2, blocks, strict=True)))


_WRITERS = {"openai-responses": _responses, "anthropic": _anthropic, "gemini": _gemini, "bedrock": _bedrock}
