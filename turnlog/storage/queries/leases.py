"""Renewing leases, and making up for outages."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from turnlog.storage.database import Database, Transaction
from turnlog.storage.queries import Queries

_RENEWALS_AT_ONCE = 100


class LeaseKey(NamedTuple):
    conversation: str
    holder: str  # a turn's id, or the id of a job's claim

    @property
    def is_job(self) -> bool:
        return self.holder.startswith("claim_")


class LeaseRow(NamedTuple):
    length: int
    left: int  # below 0 if it has run out
    cancelled: bool


class Pulse(NamedTuple):
    now: int
    servers_seen_at: int | None
    database_started_at: int  # 0 where it has no start
    is_read_only: bool


class LeaseQueries(Queries):
    def find(self, tenant: str, keys: Collection[LeaseKey]) -> dict[LeaseKey, LeaseRow]:
        """Return those of the leases that have not ended."""
        found = {}
        for statement, of_jobs in (("select_turn_leases", False), ("select_job_leases", True)):
            if ids := {key.conversation for key in keys if key.is_job == of_jobs}:
                rows = self.database.query(statement, {"tenant": tenant, "conversations": json.dumps(list(ids))})
                for conversation, holder, length, left, cancelled in rows:
                    found[LeaseKey(conversation, holder)] = LeaseRow(length, left, bool(cancelled))
        return found

    def renew(self, tenant: str, keys: Sequence[LeaseKey]) -> dict[LeaseKey, int]:
        """Return the length of each that was renewed. The others have ended, were cancelled, or are locked."""
        if len(keys) == 1 and not keys[0].is_job:
            with self._for_one_statement() as source:
                return _renew(source, tenant, keys[0])
        renewed: dict[LeaseKey, int] = {}
        for start in range(0, len(keys), _RENEWALS_AT_ONCE):
            with self.database.transaction() as tx:
                for key in keys[start : start + _RENEWALS_AT_ONCE]:
                    renewed |= _renew(tx, tenant, key)
        return renewed

    def pulse(self) -> Pulse:
        return Pulse(*self.database.query("select_pulse", {})[0])

    def pulse_when_writable(self) -> Pulse:
        """Like `pulse`, but it waits as a heartbeat would. SQLite answers reads even while nobody can write."""
        if self.database.dialect != "sqlite":
            return self.pulse()
        with self.database.transaction() as tx:
            return Pulse(*tx.query("select_pulse", {})[0])

    def write_pulse(self, at: int) -> None:
        with self._for_one_statement() as source:
            source.query("write_pulse", {"at": at})

    def extend(self, since: int, until: int) -> None:
        """Give each lease that was still running at `since` its whole length from `until` on."""
        span = {"since": since, "until": until}
        with self.database.transaction() as tx:
            tx.execute("extend_turns", span)
            for tenant, conversation in tx.query("select_jobs_to_extend", span):
                keys = {"tenant": tenant, "conversation": conversation}
                tx.execute("count_renewal", keys)
                tx.execute("extend_jobs", keys | span)

    def _for_one_statement(self) -> AbstractContextManager[Database | Transaction]:
        """On PostgreSQL it runs alone: that takes one round trip, and a process that freezes holds no lock."""
        return self.database.transaction() if self.database.dialect == "sqlite" else nullcontext(self.database)


def _renew(source: Database | Transaction, tenant: str, key: LeaseKey) -> dict[LeaseKey, int]:
    params = {"tenant": tenant, "conversation": key.conversation, "holder": key.holder}
    if not key.is_job:
        rows = source.query("renew_turn", params)
    elif rows := source.query("try_lock_head", params) and source.query("renew_job", params):
        source.query("count_renewal", params)
    return {key: rows[0][0]} if rows else {}
