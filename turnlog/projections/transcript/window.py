"""Cutting a history between turns, so that no call parts from its output or its reasoning.

Here a turn is a run of user messages and all that follows it, up to the next such run.
"""

from __future__ import annotations

from collections.abc import Sequence

from turnlog.formats.steps import Step

BYTES_PER_TOKEN = 4


def turn_starts(steps: Sequence[Step]) -> list[int]:
    return [
        index
        for index, step in enumerate(steps)
        if step.role == "user" and not step.messages[0].joins and (index == 0 or steps[index - 1].role != "user")
    ]


def start_of_last(steps: Sequence[Step], turns: int) -> int:
    """Return the index at which the last `turns` turns begin, or 0 if there are no more than that."""
    if turns == 0:
        return len(steps)
    starts = turn_starts(steps)
    return starts[-turns] if len(starts) > turns else 0


def estimate_tokens(step: Step) -> int:
    size = len(step.text or "") + sum(len(message.json) for message in step.messages)
    for output in step.outputs:
        whole = len(output.message.json)
        size += whole if output.max_characters is None else min(whole, output.max_characters)
    return -(-size // BYTES_PER_TOKEN)


def window(steps: Sequence[Step], last_turns: int | None, max_tokens: int | None) -> list[Step]:
    """Keep the newest turns that fit. The newest turn, system text and a summary always stay."""
    start = start_of_last(steps, last_turns) if last_turns else 0
    if max_tokens is not None:
        costs = [0 if _is_pinned(step) else estimate_tokens(step) for step in steps]
        total = sum(costs[start:]) + sum(estimate_tokens(step) for step in steps if _is_pinned(step))
        for later in turn_starts(steps):
            if later > start and total > max_tokens:
                total -= sum(costs[start:later])
                start = later
    return [step for step in steps[:start] if _is_pinned(step)] + list(steps[start:])


def _is_pinned(step: Step) -> bool:
    return step.role in ("system", "summary")
