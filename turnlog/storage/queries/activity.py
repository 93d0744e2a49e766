"""Usage and health: sums over the projection of activity."""

from __future__ import annotations

from typing import NamedTuple

from turnlog.domain.results import Health, HealthRow, Usage
from turnlog.domain.times import SECOND
from turnlog.storage.queries import Queries


class UsageGroup(NamedTuple):
    major: str  # the provider, or the conversation
    minor: str  # the model, the turn, or nothing
    requests: int
    known: int  # the requests that have usage
    usage: Usage


class ActivityQueries(Queries):
    def usage(
        self, tenant: str, by: str, *, ids: tuple[str, str], since: int, after: tuple[str, ...], limit: int
    ) -> list[UsageGroup]:
        """Sum the requests of the conversations in a range of `ids`, in the groups that follow `after`."""
        params = {"tenant": tenant, "by": by, "first": ids[0], "last": ids[1], "since": since, "limit": limit}
        rows = self.database.query("sum_usage", params | {"major": after[0], "minor": after[1]})
        return [
            UsageGroup(major, minor, requests, known, Usage(*[None if total is None else int(total) for total in sums]))
            for major, minor, requests, known, *sums in rows
        ]

    def health(self, tenant: str, since: int) -> Health:
        health = Health([], [])
        for kind, name, calls, errors, aborts, retries, *latencies in self.database.query(
            "sum_health", {"tenant": tenant, "since": since}
        ):
            p50, p95, p99 = [None if latency is None else latency / SECOND for latency in latencies]
            rows = health.tools if kind == "tool" else health.providers
            rows.append(HealthRow(name, calls, errors, aborts, retries, p50, p95, p99))
        return health
