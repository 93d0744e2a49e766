"""The operations that only read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from turnlog.domain import commands as c
from turnlog.domain import jsonio
from turnlog.domain import results as r
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.errors import InvalidRequest
from turnlog.domain.times import micros
from turnlog.projections.details import labels
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.cursors import AFTER_ANY_ID, cut_page, read_cursor, write_cursor
from turnlog.services.operations.presenters import (
    report_calls,
    show_calls,
    show_conversation,
    show_event,
    show_listed,
    show_state,
)
from turnlog.storage.codec import decode
from turnlog.storage.database import NO_LIMIT, stream_id
from turnlog.storage.event_log import PAGE_BYTES
from turnlog.storage.queries.agenda import AgendaQueries
from turnlog.storage.queries.details import DetailFilter, DetailQueries
from turnlog.storage.queries.events import EventQueries
from turnlog.storage.queries.families import Families
from turnlog.storage.queries.lists import UNCLOSED, CallRow, ConversationRow, ListFilter, ListQueries
from turnlog.storage.queries.retention import RetentionQueries

Listed = TypeVar("Listed", CallRow, ConversationRow)
Listing = c.ListCalls | c.ListConversations
Place = tuple[Any, ...]  # a conversation's id, and in a list of calls a version

STRIDE, STRIDES = 1000, 10


@operation("GET", CONVERSATION, "reader", c.Nothing, r.ConversationInfo)
def read_conversation(engine: Engine, context: Context, query: c.Nothing) -> r.ConversationInfo:
    """Get a conversation's version, times and turn."""
    head = engine.head(context)
    return show_state(context.stream, head.state, head.lease_until)


@operation("GET", CONVERSATION + "/events", "reader", c.ReadEvents, r.EventPage)
def read_events(engine: Engine, context: Context, query: c.ReadEvents) -> r.EventPage:
    """List a conversation's events, oldest first. A page also ends once it has passed 4 MiB."""
    (after,) = read_cursor(query.cursor, query.after)
    queries, until = EventQueries(engine.database), NO_LIMIT if query.before is None else query.before - 1
    asked, page = queries.state(context.stream), queries.page(context.stream, after, query.limit, PAGE_BYTES, until)
    if (state := asked()) is None:
        raise engine.unknown(context)
    events = [show_event(decode(row)) for row in queries.with_attachments(page().rows, PAGE_BYTES)]
    more = bool(events) and events[-1].version < min(state.version, until)
    return r.EventPage(events, write_cursor(events[-1].version) if more else None)


@operation("GET", CONVERSATION + "/calls/{call}", "reader", c.Nothing, r.Call)
def read_call(engine: Engine, context: Context, query: c.Nothing) -> r.Call:
    """Get one call, by its key or its provider id."""
    return engine.decide(
        context, lambda d: show_calls(engine.log, d.id, [d.find_call(CallRef(context.target))])[0], dry_run=True
    )


@operation("GET", "/v1/calls", "reader", c.ListCalls, r.CallPage)
def list_calls(engine: Engine, context: Context, query: c.ListCalls) -> r.CallPage:
    """List calls by conversation id, and within a conversation oldest first."""
    return find_calls(engine, context.caller.tenant, query, with_arguments=True)


def find_calls(engine: Engine, tenant: str, query: c.ListCalls, *, with_arguments: bool) -> r.CallPage:
    first = (query.conversation_id or "", 0)
    place = max(first, read_cursor(query.cursor, *first))
    where = _filter(engine, tenant, query)._replace(outcome=query.outcome or "", unsettled=query.unsettled)

    def read(after: Place, last: str) -> list[CallRow]:
        return ListQueries(engine.database).calls(where, after, last)

    rows, cursor = _search(engine, where, read, place, ("", query.conversation_id or AFTER_ANY_ID))
    if not with_arguments:
        return r.CallPage([report_calls(stream_id(tenant, id), [call])[0] for id, call in rows], cursor)
    calls: list[r.Call] = []
    size = 0
    for shown in show_listed(engine.database, tenant, rows):
        calls += shown
        size += sum(len(call.arguments or "") for call in shown)
        if size > PAGE_BYTES and len(calls) < len(rows):  # arguments may be large
            return r.CallPage(calls, write_cursor(*_place(rows[len(calls) - 1])))
    return r.CallPage(calls, cursor)


@operation("GET", "/v1/conversations", "reader", c.ListConversations, r.ConversationPage)
def list_conversations(engine: Engine, context: Context, query: c.ListConversations) -> r.ConversationPage:
    """List conversations by id, by their last message, or by how long they have waited for a worker."""
    where = _filter(engine, context.caller.tenant, query)
    ids = (query.prefix, query.prefix + AFTER_ANY_ID)
    if not isinstance(metadata := jsonio.parse(query.metadata or "{}"), dict):
        raise InvalidRequest("metadata must be a JSON object, with the pairs to look for.")
    if query.needs_answer or query.given_up or query.on_hold:
        return _list_the_few(engine, where, query, metadata)
    if query.owner or query.parent or metadata or query.order == "recent":
        return _list_by_details(engine, where, query, metadata, ids)

    def read(after: Place, last: str) -> list[ConversationRow]:
        return ListQueries(engine.database).conversations(where, after[0], (query.prefix, last))

    rows, cursor = _search(engine, where, read, read_cursor(query.cursor, ""), ids)
    return r.ConversationPage([show_conversation(row) for row in rows], cursor)


def _list_by_details(
    engine: Engine, where: ListFilter, query: c.ListConversations, metadata: dict[str, Any], ids: tuple[str, str]
) -> r.ConversationPage:
    for name in ("owner", "parent"):
        if (value := getattr(query, name)) is not None:
            engine.limits.check_id(name, value)
    parent = Families(engine.database).member(stream_id(where.tenant, query.parent)) if query.parent else None
    details = DetailFilter(query.owner or "", query.parent or "", parent.created_at if parent else 0, metadata)
    recent = query.order == "recent"
    at, after = read_cursor(query.cursor, NO_LIMIT, "")
    found = DetailQueries(engine.database).conversations(where, details, ids, after=after, at=at if recent else None)
    rows, cursor = cut_page(found, query.limit, lambda row: (row.state.last_message_at, row.conversation_id))
    return r.ConversationPage([show_conversation(row) for row in rows], cursor)


def _list_the_few(
    engine: Engine, where: ListFilter, query: c.ListConversations, metadata: dict[str, Any]
) -> r.ConversationPage:
    """Few conversations are on any of these lists, so the other filters sift each page, which may leave it short."""
    queries, (at, after) = AgendaQueries(engine.database), read_cursor(query.cursor, 0, "")
    if query.on_hold:
        found = RetentionQueries(engine.database).on_hold(where.tenant, (at, after), where.limit)
    elif query.given_up:
        found = queries.given_up(where.tenant, (at, after), where.limit)
    else:
        found = queries.due(where.tenant, query.agent, (at, after), where.limit, engine.rules.stale_after)

    def is_wanted(row: ConversationRow) -> bool:
        details = row.state.details
        return (
            row.conversation_id.startswith(query.prefix)
            and row.state.updated_at <= where.before
            and query.owner in (None, details.owner)
            and query.parent in (None, details.parent)
            and set(labels(metadata)) <= set(labels(details.metadata or {}) if metadata else ())
        )

    rows, cursor = cut_page(found, query.limit, lambda entry: entry[0])
    return r.ConversationPage([show_conversation(row) for _, row in rows if is_wanted(row)], cursor)


def _filter(engine: Engine, tenant: str, query: Listing) -> ListFilter:
    """It asks for one row more than the page has, which shows whether another page follows."""
    age = query.older_than_seconds
    before = NO_LIMIT if age is None else engine.database.now() - micros(age)
    return ListFilter(tenant, before, query.limit + 1, query.state or "", query.tool or "")


def _place(row: CallRow | ConversationRow) -> Place:
    return (row.conversation_id, row.call.version) if isinstance(row, CallRow) else (row.conversation_id,)


def _search(
    engine: Engine, where: ListFilter, read: Callable[[Place, str], list[Listed]], place: Place, ids: tuple[str, str]
) -> tuple[list[Listed], str | None]:
    """Read the page that follows `place`, within a range of conversation ids.

    A filter that no index serves may match little. Its page is read in strides, and ends early, with a cursor, once
    it has looked through so many conversations.
    """
    rows: list[Listed] = []
    unindexed = where.state == "answered" or where.tool or where.outcome or where.before != NO_LIMIT
    # Closed calls pile up for ever, and the others do not.
    sifts = unindexed and where.state not in UNCLOSED and not where.unsettled
    for _ in range(STRIDES):
        stride = (max(place[0], ids[0]), ids[1])
        edge = ListQueries(engine.database).id_after(where.tenant, stride, STRIDE) if sifts else None
        rows += read(place, edge or ids[1])
        if len(rows) >= where.limit or edge is None:
            return cut_page(rows, where.limit - 1, _place)
        place = (edge, NO_LIMIT)[: len(place)]
    return rows, write_cursor(*place)
