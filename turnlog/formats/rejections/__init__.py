"""Repairing a history from the provider's own refusal of it. No list of rules is ever complete.

`locating` finds what a refusal points at, `causes` and `file_causes` know the wordings, and `remedies` changes the
parts. A part that has been changed no longer fits its cause, so repeating a refusal comes to an end.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from turnlog.domain.errors import InvalidRequest, quoted
from turnlog.formats.base import Format
from turnlog.formats.findings import Finding
from turnlog.formats.rejections.causes import CAUSES, at_named_place
from turnlog.formats.rejections.changes import Change
from turnlog.formats.rejections.file_causes import FILE_CAUSES
from turnlog.formats.rejections.locating import HISTORY_FIELDS, Case
from turnlog.formats.rejections.refusals import Refusal, read_refusal

_NOT_THE_HISTORY = "The refusal names and describes no part of the history that can be set aside."
_TOO_LONG = "The history is too long for the model. Compact it, or send a window of it."
_OTHER_STATUSES = (401, 402, 408, 409, 429, *range(501, 600))  # keys, payment, time, rate and outages
_ABOUT_THE_ANSWER = ("tool_use_failed", "json_validate_failed")  # these quote what the model has just written
_ORDER = re.compile(
    r"must alternate|Unexpected role|Expected last role|must (start|end) with a user|ending with a model turn|prefill"
    r"|must be at the beginning|trailing whitespace|comes immediately after|in the same turn|array too long",
    re.IGNORECASE,
)
_PAIRING = re.compile(
    r"must be followed by tool|response to a prece|not found in 'tool_calls'|Duplicate (value|ids|\w+ for call_id)"
    r"|No tool (output|call) found|were found without|unexpected `?tool_use_id|single result|ids must be unique"
    r"|number of (function|toolResult)|Expected toolResult",
    re.IGNORECASE,
)


class RejectionVerdict(NamedTuple):
    changes: list[Change]  # each of which changes its message
    detail: str


def judge(messages: list[Any], format: Format, refusal: Refusal) -> RejectionVerdict:
    """Decide what to change in a history, given as it was sent."""
    if refusal.is_about_length:
        return RejectionVerdict([], _TOO_LONG)
    field = re.split(r"[.\[]", refusal.param or format.history_field)[0]
    if refusal.status in _OTHER_STATUSES or field not in HISTORY_FIELDS or {*refusal.codes} & {*_ABOUT_THE_ANSWER}:
        return RejectionVerdict([], _NOT_THE_HISTORY)
    if _ORDER.search(refusal.message):
        return RejectionVerdict(
            [], f"The provider refuses the order of the messages, not a part.{profile_advice(format)}"
        )
    case = Case(messages, format, refusal)
    for proposed in _proposals(case, refusal):
        if changes := [change for change in proposed if _is_effective(case, change)]:
            return RejectionVerdict(changes, f"The provider refused a part of the history: {quoted(refusal.message)}")
    if _PAIRING.search(refusal.message):
        return RejectionVerdict(
            [], "The provider refuses how calls and outputs are paired, which the rules mend by themselves."
        )
    return RejectionVerdict([], _NOT_THE_HISTORY)


def repair_rejected(messages: list[Any], format: Format, error: object) -> tuple[list[Any], list[Finding]]:
    """Change what a refusal is about. The list keeps its length: what goes whole becomes an empty message."""
    refusal = read_refusal(error)
    repaired, findings = list(messages), []
    for (number, part), remedy in last_first(judge(messages, format, refusal).changes):
        repaired[number] = remedy.change(format, repaired[number], part)
        block = part.path[1] if len(part.path) > 1 and isinstance(part.path[1], int) else None
        detail = f"The provider refused this {part.name}: {quoted(refusal.message)}"
        findings.append(Finding("rejected", "error", number, block, detail, remedy.action))
    return repaired, findings[::-1]


def profile_advice(format: Format) -> str:
    return f" One of these profiles may mend it: {', '.join(format.profiles)}." if format.profiles else ""


def last_first(changes: list[Change]) -> list[Change]:
    """Order changes so that removing one part does not move another that is yet to change."""

    def place(change: Change) -> tuple[int, list[tuple[str, int]]]:
        path = change.spot.part.path
        return change.spot.number, [(key, 0) if isinstance(key, str) else ("", key) for key in path]

    return sorted(changes, key=place, reverse=True)


def _proposals(case: Case, refusal: Refusal) -> Iterator[list[Change]]:
    wording = " ".join((refusal.message, *refusal.codes))
    for pattern, find in CAUSES + FILE_CAUSES:
        if match := pattern.search(wording):
            yield find(case, match)
    if not _PAIRING.search(refusal.message) and (refusal.status or 400) < 500:
        yield at_named_place(case)


def _is_effective(case: Case, change: Change) -> bool:
    message = case.messages[change.spot.number]
    changed = change.remedy.change(case.format, message, change.spot.part)
    return changed != message and (_is_readable(case.format, changed) or not _is_readable(case.format, message))


def _is_readable(format: Format, message: Any) -> bool:
    try:
        format.read(message, lenient=True)
    except InvalidRequest:
        return False
    return True
