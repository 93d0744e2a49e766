"""A request's system text, where it stands apart from the messages."""

from __future__ import annotations

from typing import Any

from turnlog.formats import get_format
from turnlog.formats.findings import Finding
from turnlog.formats.parts import encodable


def repair_system(system: Any, format: str) -> tuple[Any, list[Finding]]:
    """Mend what would make the provider refuse the request. The findings' `index` means nothing."""
    findings = []
    if (mended := encodable(system)) is not system:
        detail = "A lone surrogate in the system text cannot be encoded as UTF-8."
        findings.append(Finding("lone_surrogate", "error", 0, None, detail, "Replaced it by U+FFFD."))
    mended, faults = get_format(format).mend_system(mended)
    return mended, findings + faults
