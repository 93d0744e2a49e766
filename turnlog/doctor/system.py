"""A request's system text, where it stands apart from the messages."""

from __future__ import annotations

from typing import Any

from turnlog.formats import get_format
from turnlog.formats.blocks.rendering import BlockRenderer
from turnlog.formats.findings import Finding
from turnlog.formats.parts import encodable


def repair_system(system: Any, format: str) -> tuple[Any, list[Finding]]:
    """Mend what would make the provider refuse the request. The findings' `index` means nothing."""
    findings = []
    if (mended := encodable(system)) is not system:
        detail = "A lone surrogate in the system text cannot be encoded as UTF-8."
        findings.append(Finding("lone_surrogate", "error", 0, None, detail, "Replaced it by U+FFFD."))
    if format == "bedrock" and isinstance(mended, str):
        detail = "The system text is not a list of blocks."
        findings.append(Finding("refused_field", "error", 0, None, detail, "Made it a text block."))
        mended = [{"text": mended}]
    if isinstance(mended, list) and isinstance(rules := get_format(format).renderer(None), BlockRenderer):
        blank = [at for at, block in enumerate(mended) if _has_text(block) and rules.is_blank(block)]
        detail = "A block of the system text is blank."
        findings += [Finding("empty_block", "error", 0, at, detail, "Removed it.") for at in blank]
        mended = [block for at, block in enumerate(mended) if at not in blank] if blank else mended
    return mended, findings


def _has_text(block: Any) -> bool:
    return isinstance(block, dict) and "text" in block
