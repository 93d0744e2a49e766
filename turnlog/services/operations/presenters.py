"""The rules' records, as callers see them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from datetime import datetime
from typing import Any

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.agenda import Agenda
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.entries import CallSpec
from turnlog.domain.errors import InvalidRequest, quoted
from turnlog.domain.messages import Appended
from turnlog.domain.ports import Past
from turnlog.domain.results import Call, ConversationInfo, Event, Hold, LeftCall, StartedCall
from turnlog.domain.state import State
from turnlog.domain.times import from_datetime, to_datetime
from turnlog.domain.tool_calls import CallRecord, idempotency_key
from turnlog.formats import get_format
from turnlog.projections.messages.marks import message_ids
from turnlog.storage.codec import LAYOUTS, build_event, decode_or_mark
from turnlog.storage.database import Database, stream_id
from turnlog.storage.queries.events import EventQueries
from turnlog.storage.queries.lists import CallRow, ConversationRow, by_message

_LEFT_ARGUMENTS = 4 * 1024 * 1024  # characters
_LEFT_MESSAGES = 200


def call_fields(stream: str, call: CallRecord, arguments: str | None) -> dict[str, Any]:
    tenant, _, conversation_id = stream.partition("/")
    return {
        "key": call.key,
        "call_id": call.call_id,
        "conversation_id": conversation_id,
        "name": call.name,
        "state": call.state,
        "arguments": arguments,
        "response_id": call.response_id,
        "turn_id": call.turn_id,
        "issued_at": to_datetime(call.issued_at),
        "started_at": to_datetime(call.since) if call.claimed else None,
        "expires_at": _moment(call.expires_at),
        "closed_at": _moment(call.closed_at),
        "reason": call.reason,
        "outcome": call.outcome,
        "idempotency_key": idempotency_key(stream, call),
        "settled": call.settled,
        "namespace": call.namespace,
        "approved": call.stands_approved,
        "children": list(call.children),
        "tenant": tenant,
    }


def report_calls(stream: str, calls: Iterable[CallRecord]) -> list[Call]:
    """Show calls without their arguments, for a report that may outlive the conversation."""
    return [Call(**call_fields(stream, call, None)) for call in calls]


def show_calls(past: Past, stream: str, calls: Iterable[CallRecord]) -> list[Call]:
    """Show calls with their arguments, reading each message at most once for those that are not at hand."""
    read: dict[int, _Arguments] = {}
    return [Call(**call_fields(stream, call, _arguments(past, stream, call, read))) for call in calls]


def show_listed(database: Database, tenant: str, rows: Iterable[CallRow]) -> Iterator[list[Call]]:
    """Show calls of any conversations with their arguments, message by message. The messages are read together."""
    messages, groups = by_message(rows)
    for (id, _), calls, row in zip(
        messages, groups, EventQueries(database).among(tenant, messages, attachments=True), strict=True
    ):
        arguments = _Arguments(decode_or_mark(row) if row else None)
        yield [Call(**call_fields(stream_id(tenant, id), call, arguments.of(call))) for call in calls]


def show_left(past: Past, stream: str, calls: Sequence[CallRecord]) -> list[LeftCall]:
    """A rewind may leave any number of calls, so only some get their arguments: acts first, and the newest first."""
    read: dict[int, _Arguments] = {}
    arguments, room = {}, _LEFT_ARGUMENTS
    for call in sorted(calls, key=lambda call: (call.is_act, call.version), reverse=True):
        if room <= 0 or len(read) >= _LEFT_MESSAGES:
            break
        arguments[call.key] = _arguments(past, stream, call, read)
        room -= len(arguments[call.key] or "")
    return [LeftCall(**call_fields(stream, call, arguments.get(call.key)), is_act=call.is_act) for call in calls]


def show_started(conversation: ConversationAggregate, call: CallRecord) -> StartedCall:
    return StartedCall(**fields_with_arguments(conversation, call), claim_id=call.claim_id)


def fields_with_arguments(conversation: ConversationAggregate, call: CallRecord) -> dict[str, Any]:
    return call_fields(conversation.id, call, _arguments(conversation.rules.past, conversation.id, call, {}))


def open_calls_of(conversation: ConversationAggregate) -> list[Call]:
    return show_calls(conversation.rules.past, conversation.id, conversation.state.open_calls)


def append_fields(conversation: ConversationAggregate, appended: Appended) -> dict[str, Any]:
    touched = conversation.state.recalled  # any call that this command has closed is among these
    detached = [call for call in conversation.issued if call.state == "detached"] if appended.response_id else []
    return {
        "version": conversation.version,
        "open_calls": open_calls_of(conversation) if conversation.state.calls else [],
        "response_id": appended.response_id,
        "outputs": appended.outputs,
        "message_ids": message_ids(appended.messages),
        "aborted": report_calls(conversation.id, conversation.aborted) if touched else [],
        "detached": show_calls(conversation.rules.past, conversation.id, detached) if detached else [],
    }


def show_conversation(row: ConversationRow) -> ConversationInfo:
    state, turn, kept = row.state, row.state.turn, row.state.retention
    return ConversationInfo(
        id=row.conversation_id,
        version=state.version,
        epoch=state.epoch,
        created_at=to_datetime(state.created_at),
        updated_at=to_datetime(state.updated_at),
        open_calls=row.open_calls,
        turn_id=turn.id if turn else None,
        lease_expires_at=to_datetime(row.lease_until) if turn else None,
        owner=state.details.owner,
        title=state.details.title,
        metadata=deepcopy(state.details.metadata or {}),
        parent=state.details.parent,
        last_message_at=to_datetime(state.last_message_at) if state.format else None,
        hold=None if kept.held_at is None else Hold(kept.reason, kept.held_by, to_datetime(kept.held_at)),
        expires_at=_moment(kept.expires_at),
        **({} if state.agenda is None else _agenda_fields(state.agenda, row.lease_until if turn else 0)),
    )


def _agenda_fields(agenda: Agenda, lease_until: int) -> dict[str, Any]:
    due, task = agenda.due, agenda.running or agenda.owed
    return {
        "inbox": len(agenda.inbox),
        "stopped": bool(agenda.stopped),
        "agent": due and due.agent,
        "answer_due_at": due and to_datetime(max(due.at, lease_until)),
        "deaths": task.deaths if task else 0,
        "given_up_at": _moment(agenda.given_up_at or None),
    }


def show_state(stream: str, state: State, lease_until: int) -> ConversationInfo:
    return show_conversation(ConversationRow(stream.partition("/")[2], state, len(state.open_calls), lease_until))


def show_event(event: ev.DomainEvent) -> Event:
    """Give an event's every field. Times become ISO text, and `schema` appears once a type has a second one."""
    data = {name: _shown(name, getattr(event, name)) for name, _ in LAYOUTS[type(event)].defaults}
    if isinstance(event, ev.WithMessage):
        data["message"] = None if event.message is None else jsonio.loads(event.message)
    if event.schema > 1:
        data["schema"] = event.schema
    return Event(event.originator_version, type(event).__name__, to_datetime(event.at), data)


def read_event(shown: Event) -> ev.DomainEvent:
    """Undo `show_event`. The event belongs to no conversation yet."""
    try:
        state = {name: _unshown(name, value) for name, value in shown.data.items()}
        topic = f"{shown.type}.{state.pop('schema', 1)}"
        return build_event(topic, "", shown.version, from_datetime(shown.at), state)
    except (ValueError, TypeError) as error:
        raise InvalidRequest(f"Event {shown.version} ({quoted(shown.type)}) cannot be read: {error}.") from None


def _shown(name: str, value: Any) -> Any:
    if name.endswith("_at") and value is not None:
        return to_datetime(value).isoformat()
    return list(value) if isinstance(value, tuple) else value


def _unshown(name: str, value: Any) -> Any:
    if value is None:
        return None
    if name == "message":
        return jsonio.dumps(value)
    return from_datetime(datetime.fromisoformat(value)) if name.endswith("_at") else value


def _moment(time: int | None) -> datetime | None:
    return None if time is None else to_datetime(time)


class _Arguments:
    """The arguments of the calls that one event's message made."""

    def __init__(self, event: ev.DomainEvent | None) -> None:
        self._format, self._specs = None, list[CallSpec]()
        if isinstance(event, ev.MessageAppended) and event.message is not None:  # else it is damaged, or erased
            self._format, self._message = get_format(event.format), jsonio.loads(event.message)
            self._specs = [spec for entry in self._format.read(self._message) for spec in entry.calls]

    def of(self, call: CallRecord) -> str | None:
        if call.position < len(self._specs) and self._specs[call.position].call_id == call.call_id:
            return self._specs[call.position].arguments
        # Format 1 issued some calls that a message is no longer read as making.
        return self._format.call_at(self._message, call.position, call.call_id).arguments if self._format else None


def _arguments(past: Past, stream: str, call: CallRecord, read: dict[int, _Arguments]) -> str | None:
    if call.arguments is not None:
        return call.arguments
    if call.message_version not in read:
        read[call.message_version] = _Arguments(past.event_at(stream, call.message_version))
    return read[call.message_version].of(call)
