"""Calls by their idempotency keys."""

from __future__ import annotations

import json
import re
from collections.abc import Collection

from turnlog.domain.tool_calls import idempotency_key
from turnlog.projections.calls import key_prefix
from turnlog.storage.database import stream_id
from turnlog.storage.queries import Queries
from turnlog.storage.queries.lists import CallRow, call_rows

_KEY = re.compile("[0-9a-f]{32}")
_KEYS_AT_ONCE = 2000


class KeyedCalls(Queries):
    def find(self, tenant: str, keys: Collection[str]) -> dict[str, CallRow]:
        """The tenant's calls that have these idempotency keys, in any state, by key. A damaged one is left out."""
        prefixes, found = [key_prefix(key) for key in keys if _KEY.fullmatch(key)], dict[str, CallRow]()
        for start in range(0, len(prefixes), _KEYS_AT_ONCE):
            params = {"tenant": tenant, "prefixes": json.dumps(prefixes[start : start + _KEYS_AT_ONCE])}
            for row in call_rows(self.database.query("select_calls_by_key", params)):
                found[idempotency_key(stream_id(tenant, row.conversation_id), row.call)] = row
        return {key: found[key] for key in keys if key in found}
