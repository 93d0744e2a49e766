"""Following new events, of one conversation or of a tenant, with no gap and no help from the writers.

A conversation's versions have no holes, so its feed reads on from the last one. A tenant's feed reads the
notification log. A cursor names the last event given, with its commit id, so a log that was erased or restored from
an older backup is noticed, and not skipped through.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Protocol

from pydantic import Field

from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.errors import InvalidRequest, PositionLost
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.cursors import read_cursor, write_cursor
from turnlog.services.operations.presenters import show_event
from turnlog.storage.codec import decode, decode_or_mark
from turnlog.storage.database import NO_LIMIT, stream_id
from turnlog.storage.notifications import Notifications, Positioned
from turnlog.storage.polling import require_position
from turnlog.storage.queries.erasure import ErasureQueries
from turnlog.storage.queries.events import EventQueries

PAGE_EVENTS = 200
PAGE_BYTES = 1024 * 1024  # a page ends with the event that passes this


class FollowConversation(c.Command):
    after: c.Count = Field(0, description="Only events with a higher version. Last-Event-ID overrides it.")


class FollowTenant(c.Command):
    start: Literal["now", "beginning"] = Field("now", description="Last-Event-ID overrides it.")


class ReadLog(c.Command):
    after: Annotated[int, Field(ge=0, le=NO_LIMIT)] = Field(0, description="Only events with a higher position.")
    limit: c.PageSize = 100


class Feed(Protocol):
    """One reader's place. It holds no connection between pages."""

    @property
    def cursor(self) -> str:
        """Where a later feed goes on, once all that was given so far has been received."""

    def next_page(self) -> Sequence[tuple[str, object]]:
        """Return what has come, each item with the cursor that follows it. Nothing may have come yet."""


def _read_place(cursor: str, *start: Any) -> tuple[Any, ...]:
    """A reader reconnects with its last id until it hears `position_lost`, so no other refusal would free it."""
    try:
        return read_cursor(cursor, *start)
    except InvalidRequest:
        raise PositionLost("This feed cannot go on from that id. Connect without Last-Event-ID.") from None


class ConversationFeed:
    def __init__(self, engine: Engine, context: Context, query: FollowConversation, cursor: str) -> None:
        engine.limits.check_id("conversation id", context.conversation_id)
        self._database, self._stream = engine.database, context.stream
        self._version, self._commit_id = _read_place(cursor, query.after, 0)
        queries = EventQueries(self._database)
        state, found = queries.state(self._stream), queries.commit_id(self._stream, self._version)
        if state() is None:
            raise engine.unknown(context)
        if not cursor:
            self._commit_id = found()
        self._check(found())

    @property
    def cursor(self) -> str:
        return write_cursor(self._version, self._commit_id)

    def next_page(self) -> list[tuple[str, r.FeedEvent]]:
        # The place is checked after the events are read, so that they follow from it.
        queries = EventQueries(self._database)
        asked = queries.page(self._stream, self._version, PAGE_EVENTS, PAGE_BYTES)
        self._check(queries.commit_id(self._stream, self._version)())
        stored, commit_ids = asked()
        rows = queries.with_attachments(stored, PAGE_BYTES)
        page = []
        for event, commit_id in zip(map(decode, rows), commit_ids, strict=False):
            self._version, self._commit_id = event.originator_version, commit_id
            shown = show_event(event)
            page.append(
                (self.cursor, r.FeedEvent(shown.version, shown.type, shown.at, shown.data, event.conversation_id))
            )
        if rows != stored[: len(rows)]:  # the attachments were read later, and an erasure may have come between
            self._check(queries.commit_id(self._stream, self._version)())
        return page

    def _check(self, commit_id: int) -> None:
        if self._version and (not commit_id or commit_id != self._commit_id):
            raise PositionLost(
                f"The conversation does not hold the event {self._version} that this feed follows: it was erased, "
                "or restored from a backup. Connect without Last-Event-ID and after, to read it from its start."
            )


class TenantFeed:
    """Its cursor is the last event's position, conversation, version and commit id.

    Before any event has been given, the position is that of the next one, and the commit id is 0.
    """

    def __init__(self, engine: Engine, context: Context, query: FollowTenant, cursor: str) -> None:
        self._notifications, self._tenant = Notifications(engine.database), context.caller.tenant
        first = self._notifications.catch_up() + 1 if query.start == "now" and not cursor else 0
        self._last = _read_place(cursor, first, "", 0, 0)
        position, conversation, version, commit_id = self._last
        self._after = position if commit_id else max(0, position - 1)  # runs ahead, over other tenants' events
        stream = stream_id(self._tenant, conversation)
        is_gone = version and engine.log.commit_id(stream, version) != commit_id
        if self._after > self._notifications.end() or (
            is_gone and not ErasureQueries(engine.database).removals(stream)
        ):
            raise PositionLost(
                "The database was replaced or restored from an older backup since this feed left off. "
                "Connect without Last-Event-ID, and then compare the versions in GET /v1/conversations with yours."
            )

    @property
    def cursor(self) -> str:
        return write_cursor(*self._last)

    def next_page(self) -> list[tuple[str, r.LogEvent]]:
        page = self._notifications.read(self._after, PAGE_EVENTS, tenant=self._tenant, max_bytes=PAGE_BYTES)
        require_position(self._after, page.end)
        self._after, given = page.position, []
        for found in page.events:
            event = _show(found)
            self._last = (event.position, event.conversation_id, event.version, found.commit_id)
            given.append((self.cursor, event))
        return given


@operation("GET", "/v1/events", "reader", ReadLog, r.LogPage)
def read_log(engine: Engine, context: Context, query: ReadLog) -> r.LogPage:
    """List the events of all the tenant's conversations, in the order of their positions. An empty page is the end."""
    page = Notifications(engine.database).read(query.after, query.limit, tenant=context.caller.tenant)
    require_position(query.after, page.end)
    return r.LogPage([_show(found) for found in page.events], page.position)


# These stream, so the API routes them by itself. The context's target is the cursor to go on from.
@operation("GET", CONVERSATION + "/feed", "reader", FollowConversation, ConversationFeed, routed=False)
def follow_conversation(engine: Engine, context: Context, query: FollowConversation) -> ConversationFeed:
    """Stream a conversation's events, past and new."""
    return ConversationFeed(engine, context, query, context.target)


@operation("GET", "/v1/feed", "reader", FollowTenant, TenantFeed, routed=False)
def follow_tenant(engine: Engine, context: Context, query: FollowTenant) -> TenantFeed:
    """Stream the events of all the tenant's conversations."""
    return TenantFeed(engine, context, query, context.target)


def _show(found: Positioned) -> r.LogEvent:
    event = decode_or_mark(found.row)
    shown = show_event(event)
    return r.LogEvent(shown.version, shown.type, shown.at, shown.data, event.conversation_id, found.position)
