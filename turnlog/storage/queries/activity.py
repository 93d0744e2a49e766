"""Usage and health: sums over the projection of activity."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from turnlog.domain.results import Health, HealthRow, Usage
from turnlog.domain.times import SECOND
from turnlog.storage.queries import Queries
from turnlog.storage.queries.owners import Owners

_GROUPS_AT_ONCE = 10_000
_PLACE = ("owner", "via", "via_created_at", "name", "model")
_Sums = list[Any]  # the columns of `token_sums`


class Requests(NamedTuple):
    """Which requests are summed: those of a range of conversations' ids, in a half-open range of time."""

    tenant: str
    first: str
    last: str
    since: int
    until: int


class UsageGroup(NamedTuple):
    key: tuple[str, ...]  # what it is grouped by. An empty text stands for none
    requests: int
    known: int  # the requests that have usage
    usage: Usage

    @classmethod
    def of(cls, key: Iterable[str], sums: _Sums) -> UsageGroup:
        return cls(tuple(key), sums[0], sums[1], Usage(*[None if total is None else int(total) for total in sums[2:]]))


class ActivityQueries(Queries):
    def usage(self, requests: Requests, by: str, after: tuple[str, ...], limit: int) -> list[UsageGroup]:
        """Sum the groups that follow `after`: a provider and a model, or a conversation and perhaps a turn."""
        params = requests._asdict() | {"by": by, "major": after[0], "minor": after[1], "limit": limit}
        rows = self.database.query("sum_usage", params)
        return [UsageGroup.of((major, minor), sums) for major, minor, *sums in rows]

    def usage_by_owner(self, requests: Requests, after: tuple[str, ...], limit: int) -> list[UsageGroup]:
        """Sum the groups that follow `after`: an owner, a provider and a model."""
        totals: dict[tuple[str, ...], _Sums] = {}
        for batch in self._with_owners(requests, after, limit):
            for key, sums in batch:
                if key > after:
                    totals[key] = list(map(_add, totals[key], sums)) if key in totals else sums
            totals = dict(sorted(totals.items())[:limit])
        return [UsageGroup.of(key, sums) for key, sums in totals.items()]

    def _with_owners(
        self, requests: Requests, after: tuple[str, ...], limit: int
    ) -> Iterator[list[tuple[tuple[str, ...], _Sums]]]:
        """Yield, in batches, all sums whose owner is found further up, and at least `limit` of the others."""
        params = requests._asdict() | dict(zip(("after_owner", "after_name", "after_model"), after, strict=True))
        place: Iterable[Any] = ("", "", 0, "", "")
        while limit > 0:
            asked = params | dict(zip(_PLACE, place, strict=True)) | {"limit": _GROUPS_AT_ONCE}
            rows = self.database.query("sum_usage_by_owner", asked)
            owners = Owners(self.database, requests.tenant)
            owners.load(row[1] for row in rows if row[1])
            yield [
                ((owner or _owner_via(owners, via, created_at), name, model), sums)
                for owner, via, created_at, name, model, *sums in rows
            ]
            if len(rows) < _GROUPS_AT_ONCE:
                return
            place, limit = rows[-1][: len(_PLACE)], limit - sum(bool(row[0]) for row in rows)

    def health(self, tenant: str, since: int) -> Health:
        health = Health([], [])
        for kind, name, calls, errors, aborts, retries, *latencies in self.database.query(
            "sum_health", {"tenant": tenant, "since": since}
        ):
            p50, p95, p99 = [None if latency is None else latency / SECOND for latency in latencies]
            rows = health.tools if kind == "tool" else health.providers
            rows.append(HealthRow(name, calls, errors, aborts, retries, p50, p95, p99))
        return health


def _owner_via(owners: Owners, id: str, created_at: int) -> str:
    member = owners.member(id) if id else None
    return (owners.person_of(member) or "") if member and created_at in (0, member.created_at) else ""


def _add(one: int | None, other: int | None) -> int | None:
    return other if one is None else one + (other or 0)
