"""The recovery steps that make a prompt smaller. Each is an edit of the store's, so the log stays whole."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

from turnlog.domain.errors import VersionConflict
from turnlog.projections.transcript.result import Transcript
from turnlog.projections.transcript.tokens import BYTES_PER_TOKEN, estimate_tokens
from turnlog.runner.callbacks import call_back
from turnlog.runner.providers.base import ProviderError
from turnlog.runner.run_state import Run
from turnlog.runner.summary import abridged

_OLD_OUTPUTS, _NEW_OUTPUTS = (2000, 200), (32_000, 8000, 2000, 500)  # characters, gentlest first
_SHORTEST_SUMMARY = 200  # bytes


def pressures(run: Run, transcript: Transcript) -> Iterator[tuple[str, str]]:
    limit, room = run.config.recovery.max_history_bytes, _room(run)
    if limit is not None and (size := len(transcript.messages_json)) > limit:
        yield "history_pressure", f"The history has {size} bytes, and its limit is {limit}."
    if room is not None and (estimate := _estimate(run, transcript.messages, transcript.system)) > room:
        yield "prompt_budget_pressure", f"The prompt has about {estimate} tokens, and its share is {room}."


async def refresh_runtime_profile(run: Run, error: ProviderError | None) -> None:
    window = None if error is None else error.context_window
    if window is None and (hook := run.config.recovery.model_limits) is not None:
        window = await call_back(hook, run.provider.model)
    if window:
        run.config.context_windows[run.provider_index] = window


async def reduce_prompt_budget(run: Run, error: ProviderError | None) -> None:
    """Shorten the outputs of earlier turns, and those of this turn only if it is too large by itself."""
    room = _room_below(run, await _measure(run))
    for limit in _OLD_OUTPUTS:
        await run.turn.shorten(limit, keep_last_turns=run.progress.turns)
        if await _measure(run) <= room:
            return
    for limit in _NEW_OUTPUTS:
        if await _measure(run, run.progress.turns) <= room:
            return
        await run.turn.shorten(limit, keep_last_turns=0)


async def compact_history(run: Run, error: ProviderError | None) -> None:
    """Replace the earlier turns with a summary that fits into what this turn leaves of the context window."""
    room = _room(run)
    if error is not None and error.scenario == "context_window" and run.request is not None:
        room = _room_below(run, _estimate(run, run.request.messages, run.request.system))
    if room is None:
        return await compact(run, run.progress.turns)
    # Only half of what is free: the estimate is rough, and the turn goes on to add a note, calls and outputs.
    free = (room - await _measure(run, run.progress.turns)) * BYTES_PER_TOKEN // 2
    return await compact(run, run.progress.turns, max(free, _SHORTEST_SUMMARY))


async def compact(run: Run, keep_last_turns: int, max_summary_bytes: int = sys.maxsize) -> None:
    for _ in range(3):
        whole = await run.turn.transcript("openai-chat")
        kept = await run.turn.transcript("openai-chat", last_turns=keep_last_turns)
        pairs = zip(reversed(whole.messages), reversed(kept.messages), strict=False)
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        if not (old := whole.messages[: len(whole.messages) - shared]):
            return
        summary = abridged(await call_back(run.config.recovery.summarize, old), max_summary_bytes)
        with suppress(VersionConflict):  # a message landed meanwhile, and the summary would not cover all it replaces
            await run.turn.compact(summary, keep_last_turns=keep_last_turns, expected_version=whole.version)
            return


def _room(run: Run) -> int | None:
    window = run.config.context_windows.get(run.provider_index, run.config.recovery.context_window)
    return None if window is None else int(window * run.config.recovery.prompt_share)


def _room_below(run: Run, too_large: int) -> int:
    """The size to aim for, in tokens, when a prompt has proved too large. If it seemed to fit, the estimate is off."""
    room = _room(run)
    return too_large // 2 if room is None or too_large <= room else room


async def _measure(run: Run, last_turns: int | None = None) -> int:
    provider = run.provider
    transcript = await run.turn.transcript(provider.format, profile=provider.profile, last_turns=last_turns)
    return _estimate(run, transcript.messages, transcript.system)


def _estimate(run: Run, messages: list[Any], system: Any) -> int:
    tools = [(tool.name, tool.description, tool.parameters) for tool in run.config.tools.values()]
    return estimate_tokens(run.provider.format, messages, run.config.instructions, system, tools)
