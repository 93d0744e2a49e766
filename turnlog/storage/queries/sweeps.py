"""What a sweep looks at, the record of the last one, and the totals of what is left open or in doubt."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from turnlog.storage.queries import Queries

BATCH = 200


class LastSweep(NamedTuple):
    """The counts span all tenants, so they are for the operator and not for a tenant."""

    at: int
    failed: int  # conversations that it could not repair
    aborted_total: int  # by all sweeps so far


class SweepQueries(Queries):
    def candidates(self, tenant: str | None, age: int, *, patient: bool) -> Iterator[tuple[str, str]]:
        """Yield the tenant and the id of each conversation that may hold something stale."""
        now = self.database.now()
        params = {"now": now, "cutoff": now - age, "patient": int(patient), "limit": BATCH}
        place = (tenant or "", "")
        while True:
            rows = self.database.query("sweep_candidates", params | {"tenant": place[0], "conversation": place[1]})
            for place in rows:
                if tenant not in (None, place[0]):
                    return
                yield place
            if len(rows) < BATCH:
                return

    def last(self) -> LastSweep | None:
        """The record is in the database, so it is right whichever process reaps."""
        rows = self.database.query("select_last_sweep", {})
        return LastSweep(*rows[0]) if rows else None

    def record(self, *, aborted: int, failed: int) -> None:
        with self.database.transaction() as tx:
            tx.execute("record_sweep", {"aborted": aborted, "failed": failed})

    def count_open_calls(self, tenant: str) -> int:
        return int(self.database.query("count_open_calls", {"tenant": tenant})[0][0])

    def unclosed_by_state(self) -> dict[str, tuple[int, int]]:
        """The number of calls in each state, and the age of the oldest, over all tenants."""
        return {state: (count, age) for state, count, age in self.database.query("gauge_unclosed_calls", {})}


class UnsettledQueries(Queries):
    def gauge(self) -> tuple[int, int]:
        """How many there are in all tenants, and how long ago the oldest was aborted."""
        count, age = self.database.query("gauge_unsettled_calls", {})[0]
        return count, age
