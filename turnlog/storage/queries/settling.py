"""Calls by their idempotency keys."""

from __future__ import annotations

import json
from collections.abc import Collection

from turnlog.storage.queries import Queries
from turnlog.storage.queries.lists import CallRow, call_rows

_KEYS_AT_ONCE = 2000


class KeyedCalls(Queries):
    def find(self, tenant: str, keys: Collection[str]) -> dict[str, CallRow]:
        """The tenant's calls that have these idempotency keys, in any state, by key."""
        wanted, found = list(keys), dict[str, CallRow]()
        for start in range(0, len(wanted), _KEYS_AT_ONCE):
            params = {"tenant": tenant, "keys": json.dumps(wanted[start : start + _KEYS_AT_ONCE])}
            rows = self.database.query("select_calls_by_key", params)
            found.update(zip((row[0] for row in rows), call_rows([row[1:] for row in rows]), strict=True))
        return found
