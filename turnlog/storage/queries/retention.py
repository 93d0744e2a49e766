"""The conversations that are on hold, that have expired, or that have messages left to overwrite."""

from __future__ import annotations

from collections.abc import Iterator

from turnlog.storage.database import NO_LIMIT, stream_id
from turnlog.storage.queries import Queries
from turnlog.storage.queries.erasure import BATCH
from turnlog.storage.queries.lists import ConversationRow, conversation_rows, full_page


class RetentionQueries(Queries):
    """A `tenant` of None stands for all. The reaper's lists leave out those that have a hold of their own."""

    def on_hold(self, tenant: str, after: tuple[int, str], limit: int) -> list[tuple[tuple[int, str], ConversationRow]]:
        """Give each with its place in the list."""
        params = {"tenant": tenant, "at": after[0], "after": after[1], "limit": limit}
        found = full_page(self.database, "list_on_hold", params, conversation_rows)
        return [((row.state.retention.held_at or 0, row.conversation_id), row) for row in found]

    def expired(self, tenant: str | None, now: int) -> Iterator[str]:
        params, place = (
            {"only": tenant or "", "now": now, "limit": BATCH},
            {"at": -NO_LIMIT, "tenant": "", "conversation": ""},
        )
        while rows := self.database.query("select_expired", params | place):
            yield from (stream_id(*row[1:]) for row in rows)
            place = dict(zip(place, rows[-1], strict=True))

    def deferred(self, tenant: str | None) -> Iterator[str]:
        params, place = {"only": tenant or "", "limit": BATCH}, {"tenant": "", "conversation": ""}
        while rows := self.database.query("select_deferred", params | place):
            yield from (stream_id(*row) for row in rows)
            place = dict(zip(place, rows[-1], strict=True))
