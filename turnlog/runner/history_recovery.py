"""The recovery step for a history that a provider has refused as badly paired."""

from __future__ import annotations

import re

from turnlog import doctor
from turnlog.runner.compaction import compact
from turnlog.runner.providers.base import Provider, ProviderError, Request
from turnlog.runner.run_state import Run

_ID = re.compile(r"[\w.:-]+")


async def repair_history(run: Run, error: ProviderError | None) -> None:
    """Handle the two ways in which a provider can refuse a transcript that keeps the known rules.

    A hook may have broken the request. Then nothing is done here: from now on, `mend` repairs each request.
    Or the provider has a rule of its own. If its error names a call of an earlier turn, the turns up to that one are
    compacted, as it would refuse every request that holds them.
    """
    if error is None or _is_broken(run.request, run.config.provider):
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


def mend(request: Request, provider: Provider) -> None:
    request.messages = doctor.repair(request.messages, provider.format, profile=provider.profile).messages


def _is_broken(request: Request | None, provider: Provider) -> bool:
    if request is None:
        return False
    findings = doctor.check(request.messages, provider.format, profile=provider.profile).findings
    return any(finding.severity == "error" for finding in findings)
