"""Recovering from a history that a provider has refused: as badly paired, or for a part of it."""

from __future__ import annotations

import re

from turnlog import doctor
from turnlog.formats.rejections.refusals import read_refusal
from turnlog.runner.compaction import compact
from turnlog.runner.providers.base import PolicyRefusal, Provider, ProviderError, Request
from turnlog.runner.run_state import Run

_ID = re.compile(r"[\w.:-]+")


async def repair_history(run: Run, error: ProviderError | None) -> None:
    """Handle the two ways in which a provider can refuse a transcript that keeps the known rules.

    A hook may have broken the request. Then nothing is done here: from now on, `mend` repairs each request.
    Or the provider has a rule of its own. If its error names a call of an earlier turn, the turns up to that one are
    compacted, as it would refuse every request that holds them.
    """
    if error is None or _is_broken(run.request, run.provider):
        return
    named = {word.rstrip(".:") for word in _ID.findall(error.detail)}
    later_turns, previous = 0, None
    for message in reversed((await run.turn.transcript("openai-chat")).messages):
        later_turns += message["role"] == "user" and previous != "user"
        previous = message["role"]
        if any(call["id"] in named for call in message.get("tool_calls") or ()):
            if later_turns >= run.progress.turns:
                await compact(run, later_turns)
            return


async def set_aside_rejected(run: Run, error: ProviderError) -> bool:
    """Have the store set aside the part that the error names. Returns whether the history has changed."""
    provider, request = run.provider, run.request
    # The error counts the messages that were sent. If a hook has changed those, it would point at the wrong ones.
    if isinstance(error, PolicyRefusal) or request is None or not request._is_as_stored:
        return False
    refusal = provider._in_terms_of_the_history(error.refusal or read_refusal(error.detail), request)
    if refusal is None:
        return False
    return (await run.turn.repair_rejection(refusal, provider.format, profile=provider.profile)).changed


def mend(request: Request, provider: Provider) -> None:
    request.messages = doctor.repair_transcript(request.messages, provider.format, provider.profile).messages


def _is_broken(request: Request | None, provider: Provider) -> bool:
    if request is None:
        return False
    return not doctor.repair_transcript(request.messages, provider.format, provider.profile).ok
