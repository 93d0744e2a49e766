"""Following new events, of one conversation or of a tenant, with no gap and no help from the writers.

A conversation's versions have no holes, so its feed reads on from the last one. A tenant's feed reads in the
order of a place (SQLite's position, or PostgreSQL's transaction id) and stops at a horizon before which no
event can still commit. A cursor names the last event given, with its commit id, so a log that was erased or
restored since is noticed and not skipped through.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple

from pydantic import Field

from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.errors import TurnlogError
from turnlog.services.engine import Context, Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.cursors import read_cursor, write_cursor
from turnlog.services.operations.presenters import show_event
from turnlog.storage.codec import StoredRow
from turnlog.storage.database import Params
from turnlog.storage.recorder import keys_of, stream_id

PAGE_EVENTS = 200
PAGE_BYTES = 1024 * 1024  # a page ends with the event that passes this


class PositionLost(TurnlogError, code="position_lost", status=410):
    """The log no longer holds the place where a feed left off."""


class FollowConversation(c.Command):
    after: c.Count = Field(0, description="Only events with a higher version. Last-Event-ID overrides it.")


class FollowTenant(c.Command):
    start: Literal["now", "beginning"] = Field("now", description="Last-Event-ID overrides it.")


@dataclass(frozen=True, slots=True)
class FeedEvent(r.Event):
    conversation_id: str


class _Read(NamedTuple):
    place: int
    commit_id: int
    event: FeedEvent


class Feed(ABC):
    """One reader's place. It holds no connection between pages."""

    def __init__(self, engine: Engine, tenant: str) -> None:
        self._engine = engine
        self._tenant = tenant

    @property
    @abstractmethod
    def cursor(self) -> str:
        """Where a later feed goes on, once all that was given so far has been received."""

    @abstractmethod
    def next_page(self) -> list[tuple[str, FeedEvent]]:
        """Return the next events, each with the cursor that follows it. None may have come yet."""

    def _read(self, statement: str, params: Params) -> list[_Read]:
        query, params = self._engine.database.query, params | {"tenant": self._tenant}
        sizes = [row[0] for row in query(statement, params | {"whole": 0, "limit": PAGE_EVENTS})]
        if not sizes:
            return []
        fitting = 1 + sum(total < PAGE_BYTES for total in accumulate(sizes[:-1]))
        page = []
        for _, place, conversation, commit_id, *row in query(statement, params | {"whole": 1, "limit": fitting}):
            stored = StoredRow(stream_id(self._tenant, conversation), *row)
            e = show_event(self._engine.log.mapper.to_domain_event(stored))  # type: ignore[arg-type]
            page.append(_Read(place, commit_id, FeedEvent(e.version, e.type, e.at, e.data, conversation)))
        return page


class ConversationFeed(Feed):
    def __init__(self, engine: Engine, context: Context, query: FollowConversation, cursor: str) -> None:
        super().__init__(engine, context.caller.tenant)
        engine.limits.check_id("conversation id", context.conversation_id)
        self._stream = context.stream
        self._version, self._commit_id = read_cursor(cursor, query.after, 0)
        engine.head(context)
        if not cursor:
            self._commit_id = engine.log.commit_id(self._stream, self._version) or 0
        self._check()

    @property
    def cursor(self) -> str:
        return write_cursor(self._version, self._commit_id)

    def next_page(self) -> list[tuple[str, FeedEvent]]:
        page = self._read("conversation_feed", keys_of(self._stream) | {"version": self._version})
        self._check()  # after the read, so that the page belongs to the same log
        if page:
            self._version, self._commit_id = page[-1].place, page[-1].commit_id
        return [(write_cursor(place, commit_id), event) for place, commit_id, event in page]

    def _check(self) -> None:
        if self._version and self._engine.log.commit_id(self._stream, self._version) != self._commit_id:
            raise PositionLost(
                f"The conversation does not hold the event {self._version} that this feed follows: it was erased, "
                "or restored from a backup. Connect without Last-Event-ID and after, to read it from its start."
            )


class TenantFeed(Feed):
    def __init__(self, engine: Engine, context: Context, query: FollowTenant, cursor: str) -> None:
        super().__init__(engine, context.caller.tenant)
        horizon, origin, self._restored = engine.database.query("feed_horizon", {})[0]
        first = horizon if query.start == "now" else 0
        self._last = read_cursor(cursor, origin, first, "", 0, 0)
        self._origin, place, conversation, version, commit_id = self._last
        self._scan = (place, conversation, version)  # runs ahead of the cursor, over other tenants' events
        self._horizon()
        if version:
            stream = stream_id(self._tenant, conversation)
            held = engine.log.commit_id(stream, version) == commit_id
            if not held and not engine.database.query("select_any_erasure", keys_of(stream)):
                raise _restored()

    @property
    def cursor(self) -> str:
        return write_cursor(*self._last)

    def next_page(self) -> list[tuple[str, FeedEvent]]:
        horizon = self._horizon()
        params = dict(zip(("place", "conversation", "version"), self._scan, strict=True))
        page = self._read("tenant_feed", params | {"horizon": horizon, "restored": self._restored})
        given = []
        for place, commit_id, event in page:
            self._last = (self._origin, place, event.conversation_id, event.version, commit_id)
            given.append((self.cursor, event))
        self._scan = self._last[1:4] if page else max(self._scan, (horizon, "", 0))
        return given

    def _horizon(self) -> int:
        horizon, origin, _ = self._engine.database.query("feed_horizon", {})[0]
        if origin != self._origin or horizon < self._scan[0]:
            raise _restored()
        return int(horizon)


# These stream, so the API routes them by itself. The context's target is the cursor to go on from.
@operation("GET", CONVERSATION + "/feed", "reader", FollowConversation, ConversationFeed, routed=False)
def follow_conversation(engine: Engine, context: Context, query: FollowConversation) -> ConversationFeed:
    """Stream a conversation's events, past and new."""
    return ConversationFeed(engine, context, query, context.target)


@operation("GET", "/v1/feed", "reader", FollowTenant, TenantFeed, routed=False)
def follow_tenant(engine: Engine, context: Context, query: FollowTenant) -> TenantFeed:
    """Stream the events of all the tenant's conversations."""
    return TenantFeed(engine, context, query, context.target)


def _restored() -> PositionLost:
    return PositionLost(
        "The database was restored or replaced since this feed left off. Connect without Last-Event-ID, and then "
        "compare the versions in GET /v1/conversations with yours."
    )
