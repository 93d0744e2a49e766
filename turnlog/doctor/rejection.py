"""A provider's refusal of a history, which is acted on before the rules are."""

from __future__ import annotations

from typing import Any

from turnlog.formats.base import Format
from turnlog.formats.findings import Finding
from turnlog.formats.rejections import judge, repair_rejected
from turnlog.formats.rejections.refusals import read_refusal


class RejectionRepair:
    def __init__(self, error: object) -> None:
        self._refusal = read_refusal(error)
        self.note: str | None = None  # why nothing was set aside

    def apply(self, messages: list[Any], format: Format, findings: list[Finding]) -> list[Any]:
        """Set aside what the refusal names in the messages as they were sent. Each keeps its index."""
        repaired, found = repair_rejected(messages, format, self._refusal)
        findings += found
        if not found:
            self.note = judge(messages, format, self._refusal).detail
        return repaired
