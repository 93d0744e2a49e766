"""The operations that only read."""

from __future__ import annotations

from collections.abc import Callable
from itertools import groupby
from typing import Any

from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.call_lookup import find_call
from turnlog.domain.errors import CallsOpen, CorruptLog, quoted
from turnlog.domain.times import micros
from turnlog.projections.calls import call_from_row, state_from_bytes
from turnlog.projections.transcript.result import Transcript
from turnlog.services.engine import Context, Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.cursors import AFTER_ANY_ID, cut_page, read_cursor, write_cursor
from turnlog.services.operations.presenters import report_calls, show_calls, show_conversation, show_event
from turnlog.storage.database import Row
from turnlog.storage.recorder import NO_LIMIT, stream_id

Listing = c.ListCalls | c.ListConversations
Place = tuple[Any, ...]  # a conversation's id, and in a list of calls a version

STRIDE, STRIDES = 1000, 10
_UNCLOSED = ("open", "issued", "running", "waiting", "detached")
# The statements for calls and for conversations. The rare states have indexes of their own.
_UNINDEXED = ("list_calls", "list_conversations_by_call")
_INDEXED: dict[str | None, tuple[str, str]] = {
    "aborted": ("list_aborted_calls", "list_conversations_by_aborted_call"),
    **dict.fromkeys(_UNCLOSED, ("list_unclosed_calls", "list_conversations_by_unclosed_call")),
}


@operation("GET", CONVERSATION + "/transcript", "reader", c.ReadTranscript, Transcript)
def read_transcript(engine: Engine, context: Context, query: c.ReadTranscript) -> Transcript:
    """Get the history to send to a provider. It is refused while a call has no output."""
    for _ in range(10):
        head = engine.head(context)
        if waits_for := head.state.open_calls:
            named = ", ".join(f"{call.name} ({call.key}, {call.state})" for call in waits_for[:10])
            raise CallsOpen(
                f"The transcript waits for {len(waits_for)} open call(s): {named}. Record their outputs, or repair.",
                calls=show_calls(engine.log, context.stream, waits_for),
            )
        if (transcript := engine.transcripts.read(context.stream, head, query)) is not None:
            return transcript
    raise CorruptLog(f"The state of {quoted(context.conversation_id)} does not match its log. Run `turnlog verify`.")


@operation("GET", CONVERSATION, "reader", c.Nothing, r.ConversationInfo)
def read_conversation(engine: Engine, context: Context, query: c.Nothing) -> r.ConversationInfo:
    """Get a conversation's version, times and turn."""
    head = engine.head(context)
    return show_conversation(context.conversation_id, head.state, head.lease_until)


@operation("GET", CONVERSATION + "/events", "reader", c.ReadEvents, r.EventPage)
def read_events(engine: Engine, context: Context, query: c.ReadEvents) -> r.EventPage:
    """List a conversation's events, oldest first."""
    (after,) = read_cursor(query.cursor, query.after)
    newest = engine.head(context).state.version
    events = [show_event(event) for event in engine.log.read(context.stream, after, newest, query.limit)]
    more = bool(events) and events[-1].version < newest
    return r.EventPage(events, write_cursor(events[-1].version) if more else None)


@operation("GET", CONVERSATION + "/calls/{call}", "reader", c.Nothing, r.Call)
def read_call(engine: Engine, context: Context, query: c.Nothing) -> r.Call:
    """Get one call, by its key or its provider id."""
    return engine.decide(
        context, lambda d: show_calls(engine.log, d.stream, [find_call(d, context.target)])[0], dry_run=True
    )


@operation("GET", "/v1/calls", "reader", c.ListCalls, r.CallPage)
def list_calls(engine: Engine, context: Context, query: c.ListCalls) -> r.CallPage:
    """List calls by conversation id, and within a conversation oldest first."""
    return find_calls(engine, context.caller.tenant, query, with_arguments=True)


def find_calls(engine: Engine, tenant: str, query: c.ListCalls, *, with_arguments: bool) -> r.CallPage:
    first = (query.conversation_id or "", 0)
    place = max(first, read_cursor(query.cursor, *first))
    statement, params = _INDEXED.get(query.state, _UNINDEXED)[0], _filters(engine, tenant, query)

    def read(after: Place, last: str) -> list[Row]:
        return engine.database.query(statement, params | {"conversation": after[0], "version": after[1], "last": last})

    rows, cursor = _search(engine, tenant, query, read, place, ("", query.conversation_id or AFTER_ANY_ID))
    calls = []
    for conversation, group in groupby(rows, key=lambda row: row[0]):
        records = [call_from_row(row[1:]) for row in group]
        stream = stream_id(tenant, conversation)
        calls += show_calls(engine.log, stream, records) if with_arguments else report_calls(conversation, records)
    return r.CallPage(calls, cursor)


@operation("GET", "/v1/conversations", "reader", c.ListConversations, r.ConversationPage)
def list_conversations(engine: Engine, context: Context, query: c.ListConversations) -> r.ConversationPage:
    """List conversations by id."""
    tenant, place = context.caller.tenant, read_cursor(query.cursor, "")
    statement = _INDEXED.get(query.state, _UNINDEXED)[1] if query.state or query.tool else "list_conversations"
    params = _filters(engine, tenant, query)

    def read(after: Place, last: str) -> list[Row]:
        bounds = {"first": max(after[0], query.prefix), "last": last, "after": after[0]}
        return engine.database.query(statement, params | bounds)

    rows, cursor = _search(engine, tenant, query, read, place, (query.prefix, query.prefix + AFTER_ANY_ID))
    return r.ConversationPage(
        [show_conversation(id, state_from_bytes(state), lease) for id, lease, state in rows], cursor
    )


def _filters(engine: Engine, tenant: str, query: Listing) -> dict[str, Any]:
    age = query.older_than_seconds
    return {
        "tenant": tenant,
        "state": query.state or "",
        "tool": query.tool or "",
        "before": NO_LIMIT if age is None else engine.database.now() - micros(age),
        "limit": query.limit + 1,
    }


def _search(
    engine: Engine,
    tenant: str,
    query: Listing,
    read: Callable[[Place, str], list[Row]],
    place: Place,
    ids: tuple[str, str],
) -> tuple[list[Row], str | None]:
    """Read the page that follows `place`, within a range of conversation ids.

    A filter that no index serves may match little. Its page is read in strides, and ends early, with a cursor, once
    it has looked through so many conversations.
    """
    rows: list[Row] = []
    width = len(place)
    unindexed = query.state == "answered" or query.tool or query.older_than_seconds is not None
    sifts = unindexed and query.state not in _UNCLOSED  # closed calls pile up for ever, and the others do not
    for _ in range(STRIDES):
        stride = {"tenant": tenant, "first": max(place[0], ids[0]), "last": ids[1], "skip": STRIDE - 1}
        edge = engine.database.query("select_stride_end", stride) if sifts else []
        rows += read(place, edge[0][0] if edge else ids[1])
        if len(rows) > query.limit or not edge:
            return cut_page(rows, query.limit, lambda row: row[:width])
        place = (edge[0][0], NO_LIMIT)[:width]
    return rows, write_cursor(*place)
