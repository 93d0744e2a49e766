"""Reading whole conversations out of a store: as transcripts, or as event logs that an import restores exactly."""

from __future__ import annotations

from collections.abc import Iterator

from turnlog.doctor.files.output import json_line
from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import results as r
from turnlog.domain.errors import CorruptLog
from turnlog.domain.times import to_datetime
from turnlog.services.context import Caller, Context, check_tenant
from turnlog.services.engine import Engine
from turnlog.services.operations import reads, transcripts
from turnlog.services.operations.base import Address
from turnlog.services.operations.presenters import show_event
from turnlog.services.transfer.event_lines import write_line
from turnlog.services.transfer.line_extras import write_extras
from turnlog.storage.codec import decode
from turnlog.storage.rebuild import streams


def context_of(engine: Engine, tenant: str, conversation_id: str) -> Context:
    """Address a conversation as an operator who holds the database."""
    check_tenant(tenant)
    engine.limits.check_id("conversation id", conversation_id)
    return Context(Caller(tenant, "cli", "admin"), conversation_id)


def conversations(engine: Engine, tenant: str | None) -> Iterator[Context]:
    """Yield each conversation of a tenant, or of all tenants, in order of id."""
    if tenant is None:
        for stream in streams(engine.database):
            owner, _, conversation_id = stream.partition("/")
            yield Context(Caller(owner, "cli", "admin"), conversation_id)
        return
    check_tenant(tenant)
    caller, cursor = Caller(tenant, "cli", "admin"), None
    while True:
        page = reads.list_conversations.run(engine, caller, Address(), c.ListConversations(limit=1000, cursor=cursor))
        yield from (Context(caller, info.id) for info in page.conversations)
        if (cursor := page.next_cursor) is None:
            return


def export_events(engine: Engine, context: Context) -> list[bytes]:
    """Write a conversation's log, as it stood at one moment, one event to a line."""
    head = engine.head(context)
    events = engine.log.read(context.stream, until=head.state.version)
    if not engine.log.holds(context.stream, head):
        engine.head(context)  # raises if it was erased meanwhile
        raise CorruptLog("Its state does not match its log. Run `turnlog verify`.")
    if len(events) != head.state.version:
        raise CorruptLog("Events are missing from its log. Run `turnlog verify`.")
    tenant = context.caller.tenant
    return [write_line(tenant, context.conversation_id, len(events), show_event(event)) for event in events]


def export_transcript(engine: Engine, context: Context, format: str | None, profile: str | None) -> bytes:
    """Write a conversation's transcript and fields on one line. The default format is that of its newest message."""
    format = format or _own_format(engine, context)
    query = c.checked(c.ReadTranscript, {"format": format, "profile": profile})
    state = engine.head(context).state
    transcript = transcripts.read_transcript.handler(engine, context, query)
    details = state.details
    body = {"conversation_id": context.conversation_id, "format": format, "owner": details.owner}
    apart = {
        "title": details.title,
        "metadata": details.metadata,
        "created_at": to_datetime(state.created_at),
        # A host's clock may have been set back between two events, and an import would refuse that.
        "updated_at": to_datetime(max(state.created_at, state.updated_at)),
        "system": transcript.system,
        "omitted": transcript.omitted,
        **write_extras(engine.log, context.stream, state, transcript.version),
    }
    return json_line(body | {name: value for name, value in apart.items() if value} | {"messages": transcript.messages})


def events_as_stored(engine: Engine, stream: str, until: int) -> list[r.Event]:
    """Read a log for a person. An event that this version cannot read comes as it was stored, and stops nothing."""
    events = []
    for stored in engine.log.all_rows(stream, until):
        try:
            events.append(show_event(decode(stored)))
        except (CorruptLog, ValueError):
            parts = {"state": stored.state, "message": stored.message}
            data = {name: part.decode(errors="replace") for name, part in parts.items() if part}
            events.append(r.Event(stored.originator_version, stored.topic, to_datetime(stored.at), data))
    return events


def _own_format(engine: Engine, context: Context) -> str:
    version = engine.head(context).state.version
    for until in range(version, 0, -50):
        for event in reversed(engine.log.read(context.stream, max(0, until - 50), until)):
            if isinstance(event, ev.MessageAppended | ev.HistoryImported):
                return event.format
    return "openai-chat"  # it has no message, so any will do
