"""Checking and mending a history that is a plain list of messages. It needs no database.

The doctor pairs calls with outputs, and then feeds the store's own renderer, so both follow the same rules.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from turnlog.doctor.detection import candidates, is_ordinary
from turnlog.doctor.intake import as_list, cleaned
from turnlog.doctor.mender import mend
from turnlog.domain.errors import InvalidMessage, InvalidRequest
from turnlog.formats import get_format
from turnlog.formats.findings import Finding

__all__ = ["Finding", "Report", "check", "detect_format", "repair"]


@dataclass(frozen=True, slots=True)
class Report:
    format: str
    ok: bool  # the input has no fault of severity "error"
    findings: list[Finding]
    messages: list[Any]  # repaired; from `check`, as given

    def __repr__(self) -> str:
        return f"Report({self.format!r}, ok={self.ok}, findings={self.findings}, messages=<{len(self.messages)}>)"


def check(messages: Iterable[Any], format: str | None = None, *, profile: str | None = None) -> Report:
    """Find the faults of a history. Each finding says what `repair` does about it."""
    given = as_list(messages)
    return replace(repair(given, format, profile=profile), messages=given)


def repair(messages: Iterable[Any], format: str | None = None, *, profile: str | None = None) -> Report:
    """Make a history sendable. The input is not changed; messages that need no repair are shared with it."""
    findings: list[Finding] = []
    plain = cleaned(as_list(messages), findings)
    target = get_format(_detect(plain, profile) if format is None else format)
    repaired = mend(plain, target, profile, findings)
    findings.sort(key=lambda finding: (finding.index, finding.block or 0))
    return Report(target.name, all(finding.severity != "error" for finding in findings), findings, repaired)


def detect_format(messages: Iterable[Any]) -> str:
    """Name the format of a history. Raises `InvalidRequest` if that cannot be told, and the choice matters."""
    return _detect(as_list(messages), None)


def _detect(messages: list[Any], profile: str | None) -> str:
    names = candidates(messages)
    names = [name for name in names if profile in get_format(name).profiles] or names
    odd = (index for index, message in enumerate(messages) if not is_ordinary(message))
    for index in odd if len(names) > 1 else ():
        repairs = [repaired for name in names if (repaired := _alone(messages[index], name)) is not None]
        if any(repaired != repairs[0] for repaired in repairs):
            raise InvalidRequest(
                f"The format is ambiguous: the history could be {' or '.join(names)}, which disagree on "
                f"messages[{index}]. Name the format.",
                index=index,
            )
    return names[0]


def _alone(message: Any, format: str) -> list[Any] | None:
    try:
        return repair([message], format).messages
    except InvalidMessage:
        return None
