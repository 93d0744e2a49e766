"""The conversations that wait for a worker, and those whose answer was given up."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import NamedTuple

from turnlog.storage.queries import Later, Queries
from turnlog.storage.queries.lists import ConversationRow, full_page, placed_conversations

Place = tuple[int, str]  # a time, and a conversation's id
TenantPlace = tuple[int, str, str]  # a time, a tenant, and a conversation's id
EventPlace = tuple[str, int]  # a conversation's id, and a version


class Total(NamedTuple):
    size: int
    oldest: int | None


class AgendaQueries(Queries):
    def due(
        self, tenant: str, agent: str | None, after: Place, limit: int, stale_after: int
    ) -> list[tuple[Place, ConversationRow]]:
        """The longest waiting come first. Behind calls, a conversation is due once one of those is stale."""
        statement = "list_due" if agent is None else "list_due_for_agent"
        return self._list(statement, tenant, after, limit, agent=agent, stale_after=stale_after)

    def due_anywhere(
        self, agent: str, after: TenantPlace, limit: int, stale_after: int
    ) -> list[tuple[TenantPlace, ConversationRow]]:
        place = dict(zip(("at", "after_tenant", "after"), after, strict=True))
        params = {"agent": agent, "limit": limit, "stale_after": stale_after, **place}
        return full_page(self.database, "list_due_anywhere", params, placed_conversations)

    def given_up(self, tenant: str, after: Place, limit: int) -> list[tuple[Place, ConversationRow]]:
        return self._list("list_given_up", tenant, after, limit)

    def gauges(self, stale_after: int, since: int) -> tuple[int, int, int, int]:
        """Over all tenants: those that are due, the longest wait, those given up, and the give-ups since a time."""
        due = self._later("gauge_due", {"stale_after": stale_after}, lambda rows: rows[0])
        given_up = self._later("gauge_given_up", {}, lambda rows: rows[0][0])
        give_ups = self._later("gauge_give_ups", {"since": since}, lambda rows: rows[0][0])
        return due()[0], due()[1] or 0, given_up(), give_ups()

    def _list(
        self, statement: str, tenant: str, after: Place, limit: int, **more: object
    ) -> list[tuple[Place, ConversationRow]]:
        params = {"tenant": tenant, "at": after[0], "after": after[1], "limit": limit, **more}
        return full_page(self.database, statement, params, placed_conversations)


class AgendaReport(Queries):
    """What the console shows. Its lists have totals, and go by offset."""

    def due_total(self, tenant: str, stale_after: int) -> Later[Total]:
        return self._total("console_due_total", tenant=tenant, stale_after=stale_after)

    def given_up_total(self, tenant: str) -> Later[Total]:
        return self._total("console_given_up_total", tenant=tenant)

    def give_ups_total(self, tenant: str, since: int) -> Later[Total]:
        return self._total("console_give_ups_total", tenant=tenant, since=since)

    def due(self, tenant: str, stale_after: int, limit: int, offset: int) -> list[tuple[int, ConversationRow]]:
        """Each with the time since which a worker could have taken it up, the earliest first."""
        params = {"tenant": tenant, "stale_after": stale_after, "limit": limit, "offset": offset}
        return [(place[0], row) for place, row in placed_conversations(self.database.query("console_due", params))]

    def given_up(self, tenant: str, limit: int, offset: int) -> list[EventPlace]:
        """The last give-up of each conversation that has had no response or stop since, the oldest first."""
        return self._places("console_given_up", tenant=tenant, limit=limit, offset=offset)

    def give_ups(self, tenant: str, since: int, limit: int, offset: int) -> list[EventPlace]:
        """All since a time, the newest first."""
        return self._places("console_give_ups", tenant=tenant, since=since, limit=limit, offset=offset)

    def failures(self, tenant: str, turns: Collection[tuple[str, str]]) -> list[EventPlace]:
        """The `TurnLeft` of each of these turns that has failed. They go by their conversation's id and their own."""
        ids, turn_ids = [id for id, _ in turns], [turn_id for _, turn_id in turns]
        return self._places("console_failed_turns", tenant=tenant, ids=json.dumps(ids), turns=json.dumps(turn_ids))

    def _total(self, statement: str, **params: object) -> Later[Total]:
        return self._later(statement, params, lambda rows: Total(*rows[0]))

    def _places(self, statement: str, **params: object) -> list[EventPlace]:
        return [(id, version) for id, version in self.database.query(statement, params) if version is not None]
