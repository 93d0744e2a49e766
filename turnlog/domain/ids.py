"""The ids that turnlog makes: call keys, turn ids, claim ids and response ids."""

from __future__ import annotations

import re

_MINTED = re.compile(r"[a-z]+_([0-9]{1,15})_[0-9a-f]{8}")


def mint(prefix: str, version: int, nonce: int) -> str:
    """Name an event. The random suffix keeps ids unique if the conversation is erased and its id is used again."""
    return f"{prefix}_{version}_{nonce & 0xFFFFFFFF:08x}"


def minted_version(name: str) -> int | None:
    """Return the version inside an id of ours, or None for any other text."""
    match = _MINTED.fullmatch(name)
    return int(match[1]) if match else None
