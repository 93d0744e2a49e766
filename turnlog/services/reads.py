"""The operations that only read."""

from __future__ import annotations

from collections.abc import Callable
from itertools import groupby
from typing import Any, TypeVar

from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.errors import CallsOpen, CorruptLog, quoted
from turnlog.domain.naming import find_call
from turnlog.domain.times import micros
from turnlog.projections.rows import call_from_row, state_from_bytes
from turnlog.projections.transcript import Transcript
from turnlog.services.cursors import read_cursor, write_cursor
from turnlog.services.engine import Context, Engine
from turnlog.services.operation import CONVERSATION, operation
from turnlog.services.showing import report_calls, show_calls, show_conversation, show_event
from turnlog.storage.recorder import NO_LIMIT, stream_id

T = TypeVar("T")
_AFTER_ANY_ID = "\U0010ffff" * 2
# The statements for calls and for conversations. The rare states have indexes of their own.
_ANY_STATE = ("list_calls", "list_conversations_by_call")
_LISTS: dict[str | None, tuple[str, str]] = {
    "aborted": ("list_aborted_calls", "list_conversations_by_aborted_call"),
    **dict.fromkeys(
        ("open", "issued", "running", "waiting", "detached"),
        ("list_unclosed_calls", "list_conversations_by_unclosed_call"),
    ),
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
    conversation, version = max(first, read_cursor(query.cursor, *first))
    params = _filters(engine, tenant, query) | {
        "conversation": conversation,
        "version": version,
        "last": query.conversation_id or _AFTER_ANY_ID,
    }
    rows = engine.database.query(_LISTS.get(query.state, _ANY_STATE)[0], params)
    rows, cursor = _page(rows, query.limit, lambda row: row[:2])
    calls = []
    for conversation, group in groupby(rows, key=lambda row: row[0]):
        records = [call_from_row(row[1:]) for row in group]
        stream = stream_id(tenant, conversation)
        calls += show_calls(engine.log, stream, records) if with_arguments else report_calls(conversation, records)
    return r.CallPage(calls, cursor)


@operation("GET", "/v1/conversations", "reader", c.ListConversations, r.ConversationPage)
def list_conversations(engine: Engine, context: Context, query: c.ListConversations) -> r.ConversationPage:
    """List conversations by id."""
    (after,) = read_cursor(query.cursor, "")
    bounds = {"first": max(after, query.prefix), "last": query.prefix + _AFTER_ANY_ID, "after": after}
    statement = _LISTS.get(query.state, _ANY_STATE)[1] if query.state or query.tool else "list_conversations"
    rows = engine.database.query(statement, _filters(engine, context.caller.tenant, query) | bounds)
    rows, cursor = _page(rows, query.limit, lambda row: row[:1])
    return r.ConversationPage(
        [show_conversation(id, state_from_bytes(state), lease) for id, lease, state in rows], cursor
    )


def _filters(engine: Engine, tenant: str, query: c.ListCalls | c.ListConversations) -> dict[str, Any]:
    age = query.older_than_seconds
    return {
        "tenant": tenant,
        "state": query.state or "",
        "tool": query.tool or "",
        "before": NO_LIMIT if age is None else engine.database.now() - micros(age),
        "limit": query.limit + 1,
    }


def _page(rows: list[T], limit: int, place: Callable[[T], tuple[Any, ...]]) -> tuple[list[T], str | None]:
    return rows[:limit], write_cursor(*place(rows[limit - 1])) if len(rows) > limit else None
