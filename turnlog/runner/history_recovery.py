"""The recovery step for a history that a provider has refused as badly paired."""

from __future__ import annotations

import re

from turnlog import doctor
from turnlog.runner.compaction import compact
from turnlog.runner.providers.base import Provider, ProviderError, Request
from turnlog.runner.run import Run

_ID = re.compile(r"[\w.:-]+")


async def repair_history(run: Run, error: ProviderError | None) -> None:
    """A transcript is sendable by the known rules. So either a hook has broken it, or this provider has its own.

    For the first, the decision alone has the turn's requests mended from now on. For the second, if the error names
    a call of an earlier turn, the turns up to that one are compacted: else the provider would refuse them for ever.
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
