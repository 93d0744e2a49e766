"""Totals of the calls in doubt."""

from __future__ import annotations

from turnlog.storage.queries import Queries


class UnsettledQueries(Queries):
    def gauge(self) -> tuple[int, int]:
        """How many there are in all tenants, and how long ago the oldest was aborted."""
        count, age = self.database.query("gauge_unsettled_calls", {})[0]
        return count, age
