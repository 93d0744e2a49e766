"""Estimating tokens."""

from __future__ import annotations

from turnlog.formats.steps import Step

BYTES_PER_TOKEN = 4


def step_tokens(step: Step) -> int:
    size = len(step.text or "") + sum(len(message.json) for message in step.messages)
    for output in step.outputs:
        whole = len(output.message.json)
        size += whole if output.max_characters is None else min(whole, output.max_characters)
    return -(-size // BYTES_PER_TOKEN)
