"""How the metadata of a conversation or of a message is changed."""

from __future__ import annotations

from typing import Any

from turnlog.domain import jsonio
from turnlog.domain.errors import LimitExceeded

MOST_METADATA_BYTES = 4096


def merged_metadata(old: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    """Each key of the patch replaces the one that is there, and None removes it."""
    merged = {key: value for key, value in (old | patch).items() if value is not None}
    if (size := len(jsonio.dumps(merged))) > MOST_METADATA_BYTES:
        raise LimitExceeded(f"The metadata would take {size} bytes as JSON. The limit is {MOST_METADATA_BYTES}.")
    return merged
