"""Totals of the calls in doubt."""

from __future__ import annotations

from turnlog.storage.queries import Queries


class UnsettledQueries(Queries):
    def gauge(self) -> tuple[int, int]:
        """How many there are in all tenants, and how long ago the oldest was aborted."""
        count, age = self.database.query("gauge_unsettled_calls", {})[0]
        return count, age

    def tools(self, tenant: str | None) -> list[tuple[str, str]]:
        """Each tenant and tool that has one."""
        return [(row[0], row[1]) for row in self.database.query("select_unsettled_tools", {"tenant": tenant or ""})]
