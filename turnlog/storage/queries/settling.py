"""Calls by their idempotency keys."""

from __future__ import annotations

import json
from collections.abc import Collection

from turnlog.projections.calls import call_from_row
from turnlog.storage.queries import Queries
from turnlog.storage.queries.lists import CallRow

_KEYS_AT_ONCE = 2000


class KeyedCalls(Queries):
    def find(self, tenant: str, keys: Collection[str]) -> dict[str, CallRow]:
        """The tenant's calls that have these idempotency keys, in any state, by key."""
        wanted, found = list(keys), dict[str, CallRow]()
        for start in range(0, len(wanted), _KEYS_AT_ONCE):
            params = {"tenant": tenant, "keys": json.dumps(wanted[start : start + _KEYS_AT_ONCE])}
            rows = self.database.query("select_calls_by_key", params)
            found |= {key: CallRow(id, call_from_row(call)) for key, id, *call in rows}
        return found
