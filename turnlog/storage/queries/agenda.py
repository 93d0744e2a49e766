"""The conversations that wait for a worker, and those whose answer was given up."""

from __future__ import annotations

from turnlog.storage.queries import Queries
from turnlog.storage.queries.lists import ConversationRow, conversation_rows

Place = tuple[int, str]  # a time, and a conversation's id


class AgendaQueries(Queries):
    def due(
        self, tenant: str, agent: str | None, after: Place, limit: int, stale_after: int
    ) -> list[tuple[Place, ConversationRow]]:
        """The longest waiting come first. Behind calls, a conversation is due once one of those is stale."""
        statement = "list_due" if agent is None else "list_due_for_agent"
        return self._list(statement, tenant, after, limit, agent=agent, stale_after=stale_after)

    def given_up(self, tenant: str, after: Place, limit: int) -> list[tuple[Place, ConversationRow]]:
        return self._list("list_given_up", tenant, after, limit)

    def _list(
        self, statement: str, tenant: str, after: Place, limit: int, **more: object
    ) -> list[tuple[Place, ConversationRow]]:
        rows = self.database.query(
            statement, {"tenant": tenant, "at": after[0], "after": after[1], "limit": limit, **more}
        )
        return list(zip((row[:2] for row in rows), conversation_rows([row[1:] for row in rows]), strict=True))
