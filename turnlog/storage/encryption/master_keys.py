"""Master keys as people give them."""

from __future__ import annotations

import base64
import os
import secrets
from collections.abc import Sequence
from importlib.util import find_spec

from turnlog.domain.errors import ConfigurationError

KEYS_VARIABLE, KEY_DB_VARIABLE = "TURNLOG_ENCRYPTION_KEYS", "TURNLOG_KEY_DB"


def new_master_key() -> str:
    return base64.b64encode(secrets.token_bytes(32)).decode()


def read_master_keys(given: Sequence[str] | str | None) -> list[bytes]:
    """With none given, the environment's apply: a store that ignored those would write in clear unnoticed."""
    given = os.environ.get(KEYS_VARIABLE, "").strip() or () if given is None else given
    if not isinstance(listed := given.split(",") if isinstance(given, str) else given, list | tuple):
        raise ConfigurationError("encryption_keys must be a list of keys in base64, the newest first.")
    keys = []
    for number, text in enumerate(listed, start=1):
        try:
            keys.append(key := base64.b64decode(text.strip().replace("-", "+").replace("_", "/"), validate=True))
            fault = f"has {len(key)} bytes, and is too {'short' if len(key) < 32 else 'long'}" if len(key) != 32 else ""
        except (ValueError, TypeError, AttributeError):
            fault = "is not text in base64"
        if fault:
            raise ConfigurationError(
                f"Encryption key {number} {fault}. A key is 32 random bytes in base64. "
                "`turnlog encryption-key` makes one."
            )
    if keys and find_spec("cryptography") is None:
        raise ConfigurationError('Encryption needs the package cryptography: pip install "turnlog[encryption]".')
    return keys
