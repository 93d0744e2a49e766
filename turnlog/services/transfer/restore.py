"""Restoring an exported log. A file may have been damaged or edited, so nothing in it is taken on trust."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from turnlog.domain import answering, jsonio
from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain import results as r
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.descent import Link
from turnlog.domain.errors import ConversationExists, InvalidRequest, TurnlogError, UnknownConversation, quoted
from turnlog.domain.ids import minted_version
from turnlog.domain.limits import MOST_DEPTH, printable
from turnlog.domain.state import State
from turnlog.domain.times import SECOND
from turnlog.formats import get_format
from turnlog.migrations.format_2 import Restatement
from turnlog.migrations.old_links import OldLinks
from turnlog.projections.transcript.result import Rendering
from turnlog.projections.transcript.timeline import Timeline
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.maintenance.audit import audit
from turnlog.services.operations.presenters import read_event
from turnlog.services.transfer.imported_history import dated
from turnlog.storage.codec import decode
from turnlog.storage.database import stream_id
from turnlog.storage.queries.families import Families
from turnlog.storage.rebuild import project

_END_OF_TIME = 253_402_300_800 * SECOND  # the year 10000
_COUNTS = {ev.InputSent: ("messages", "size"), ev.TurnBegan: ("failures", "deaths", "setbacks")}


def restore_log(engine: Engine, context: Context, shown: Sequence[r.Event], prefix: str = "") -> bool:
    """Store the events as a new conversation, in one commit. Returns False if it has them already."""
    events = [replace(read_event(event), originator_id=context.stream) for event in shown]
    _vet(events)
    events = [_with_prefixed_links(event, prefix) for event in map(Restatement().of, events)]

    def act(conversation: ConversationAggregate) -> bool:
        if not conversation.version:
            conversation.restore(events)
            with dated(conversation, conversation.state.updated_at):  # it is no use of it, and puts off no purge
                answering.hold_imported(conversation)
            return True
        if engine.log.read(conversation.id, until=len(events)) != events:
            raise ConversationExists("It exists with other events. Import under another --id or --prefix, or erase it.")
        return False

    return engine.decide(context, act, creates=True)


def mend_old_links(engine: Engine, context: Context) -> None:
    """An export of format 1 or 2 has no receipts. So an erasure shows only by who is missing, or is too new."""
    families = Families(engine.database)

    def act(conversation: ConversationAggregate) -> None:
        def was_erased(link: Link, since: int) -> bool:
            other = families.member(stream_id(context.caller.tenant, link.id))
            if link.kind == "parent":  # it may have been named before it existed, but not after all of its child
                return other is not None and other.created_at > conversation.state.updated_at
            return other is None or not link.leads_to(other.id, other.created_at)

        links, state = OldLinks(was_erased), State()
        for event in map(decode, engine.log.all_rows(conversation.id, conversation.version, attachments=False)):
            if isinstance(event, ev.Relinked):
                return
            state.evolve(event)
            links.take(event, state)
        # A source that is missing may yet come from another file.
        conversation.relink(links.descent.adding(link for link in state.descent.links if link.shared))

    with suppress(UnknownConversation):
        engine.decide(context, act)


def _with_prefixed_links(event: ev.DomainEvent, prefix: str) -> ev.DomainEvent:
    """Where all ids get a prefix, so do those by which forks and children name the others."""
    match event:
        case ev.Forked():
            return replace(event, source=prefix + event.source)
        case ev.ConversationUpdated() if event.parent is not None:
            return replace(event, parent=prefix + event.parent)
        case ev.ChildCalled():
            return replace(event, child=prefix + event.child)
        case ev.Relinked():
            links = (link if link["kind"] == "person" else link | {"id": prefix + link["id"]} for link in event.links)
            return replace(event, links=tuple(links))
    return event


def _vet(events: list[ev.DomainEvent]) -> None:
    for event in events:
        try:
            _vet_event(event)
        except TurnlogError as error:
            raise InvalidRequest(f"Event {event.originator_version} ({type(event).__name__}): {error.detail}") from None
    try:
        if fault := next(audit(events), None):
            raise InvalidRequest(f"The log is damaged: {fault.rstrip('.')}.")
        # Whatever a later read would do with these events is done once now, while they can still be refused.
        projected = project(events)
        _vet_cells(cell for rows in projected.rows.values() for row in rows for cell in row)
        sequence = Timeline(events).sequence
        formats = [event.format for event in events if isinstance(event, ev.MessageAppended)]
        if formats and not projected.state.open_calls:
            Rendering(formats[-1], None).catch_up(sequence)
    except InvalidRequest:
        raise
    except (LookupError, AssertionError, TypeError, ValueError, AttributeError, OverflowError):
        raise InvalidRequest("The log is damaged: an event names a message or a call that is not there.") from None
    _vet_calls(events)


def _vet_event(event: ev.DomainEvent) -> None:
    names, adapter = _field_types(type(event).__name__)
    try:
        adapter.validate_python(tuple(getattr(event, name) for name in names), strict=True)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        raise InvalidRequest(f"its {names[int(fault['loc'][0])]} is wrong. {fault['msg']}.") from None
    if isinstance(event, ev.ConversationErased):
        raise InvalidRequest("only the notification log has such an event.")
    if isinstance(event, ev.Relinked) and not _are_links(event.links):
        raise InvalidRequest("its links are wrong.")
    if not 0 <= event.at < _END_OF_TIME:
        raise InvalidRequest("its time is out of range.")
    if isinstance(event, ev.ToolCallIssued) and minted_version(event.key) != event.originator_version:
        raise InvalidRequest("its key does not fit its version.")
    if isinstance(event, ev.WithMessage) and event.message is not None:
        jsonio.dumps_checked(message := jsonio.loads(event.message), MOST_DEPTH + 8)
        entries = get_format(event.format).read(message)
        if isinstance(event, ev.MessageQueued) and any(entry.role != event.role for entry in entries):
            raise InvalidRequest(f"its message is not one with the role {event.role}.")
    _vet_agent_fields(event)


def _vet_agent_fields(event: ev.DomainEvent) -> None:
    """A worker trusts these, so they are held to the limits of the commands that set them."""
    if isinstance(event, ev.InputSent | ev.TurnBegan):
        c.checked(c.BeginTurn, {"agent": event.agent, "context": event.context})
    if isinstance(event, ev.InputSent) and minted_version(event.input_id) != event.originator_version:
        raise InvalidRequest("its id does not fit its version.")
    if isinstance(event, ev.MessageQueued) and event.message is None:
        raise InvalidRequest("it has no message.")
    for name in _COUNTS.get(type(event), ()):
        if getattr(event, name) < 0:
            raise InvalidRequest(f"its {name} is negative.")


def _are_links(links: tuple[Any, ...]) -> bool:
    try:
        return all(TypeAdapter(Link).validate_python(link)._asdict() == link for link in links)
    except ValidationError:
        return False


def _vet_cells(cells: Iterable[object]) -> None:
    for cell in cells:
        if (isinstance(cell, int) and abs(cell) >= 2**63) or (isinstance(cell, str) and cell != printable(cell)):
            raise InvalidRequest(f"The log is damaged: it holds {quoted(cell)}, which no column can.")


def _vet_calls(events: list[ev.DomainEvent]) -> None:
    """Each call in a message has its event, and each such event its call."""
    issued: dict[int, list[str]] = {}
    for event in events:
        if isinstance(event, ev.ToolCallIssued):
            issued.setdefault(event.message_version, []).append(event.call_id)
    for event in events:
        made = []
        if isinstance(event, ev.MessageAppended) and event.message is not None:
            entries = get_format(event.format).read(jsonio.loads(event.message))
            made = [call.call_id for entry in entries for call in entry.calls]
        if made != issued.get(event.originator_version, []):
            raise InvalidRequest(
                f"The log is damaged: the calls in event {event.originator_version} are not those issued."
            )


@cache
def _field_types(type_name: str) -> tuple[list[str], TypeAdapter[Any]]:
    event_type = ev.EVENT_TYPES[type_name]
    hints, names = get_type_hints(event_type), [field.name for field in fields(event_type)]
    return names, TypeAdapter(tuple[*(hints[name] for name in names)])  # type: ignore[misc, arg-type]
