"""Repairing a conversation from a provider's refusal of a request that a framework has built."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from turnlog.client.conversation import Turn
from turnlog.domain import jsonio
from turnlog.domain.commands import FormatName
from turnlog.formats import get_format
from turnlog.formats.rejections.refusals import Refusal, read_refusal

MOST_REPAIRS = 3  # for one request
_BY_ROUTE: dict[str, FormatName] = {"completions": "openai-chat", "responses": "openai-responses"}
_BY_PACKAGE: dict[str, FormatName] = {
    "openai": "openai-chat",
    "anthropic": "anthropic",
    "google": "gemini",
    "botocore": "bedrock",
}


def repair_rejection(turn: Turn, error: BaseException) -> bool | None:
    """Say whether a part of the history was set aside. None if the error is no provider's refusal of a request."""
    raised = next((cause for cause in _causes(error) if _package(cause) in _BY_PACKAGE), None)
    if raised is None or (refusal := read_refusal(raised)).status is None:
        return None
    format, request = _BY_PACKAGE[_package(raised)], getattr(raised, "request", None)
    if request is not None:
        format = _BY_ROUTE.get(request.url.path.rpartition("/")[2], format)
        refusal = _renumbered(refusal, request, turn, format)
    return turn.repair_rejection(refusal, format).changed


def _renumbered(refusal: Refusal, request: Any, turn: Turn, format: FormatName) -> Refusal:
    """A framework may send a system prompt that the log lacks, or only the last messages. So count from the end."""
    field = get_format(format).history_field
    place = re.compile(rf"\b({field}[\[./])(\d{{1,9}})")
    if not place.search(f"{refusal.param} {refusal.message}"):
        return refusal
    sent: list[Any] = []
    with suppress(ValueError, KeyError, TypeError):
        sent = jsonio.parse(request.content)[field]
    stored = turn.transcript(format).messages

    def renumber(match: re.Match[str]) -> str:
        theirs = int(match[2])
        ours = theirs + len(stored) - len(sent)
        same = ours >= 0 and theirs < len(sent) and sent[theirs].get("role") == stored[ours].get("role")
        return f"{match[1]}{ours if same else len(stored)}"  # past the end, it names nothing

    param = refusal.param and place.sub(renumber, refusal.param)
    return refusal._replace(message=place.sub(renumber, refusal.message), param=param)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):  # a chain can be a circle
        if error is None:
            return
        yield error
        error = error.__cause__


def _package(error: BaseException) -> str:
    """Frameworks raise subclasses of the SDKs' errors too."""
    packages = (base.__module__.partition(".")[0] for base in type(error).__mro__)
    return next((package for package in packages if package in _BY_PACKAGE), "")
