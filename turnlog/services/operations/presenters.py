"""The rules' records, as callers see them."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.conversation import State
from turnlog.domain.decision import Decision, Past
from turnlog.domain.errors import InvalidRequest, quoted
from turnlog.domain.results import Call, ConversationInfo, Event
from turnlog.domain.times import from_datetime, to_datetime
from turnlog.domain.tool_calls import CallRecord
from turnlog.formats import get_format
from turnlog.storage.codec import LAYOUTS, build_event


def call_fields(conversation_id: str, call: CallRecord, arguments: str | None) -> tuple[Any, ...]:
    return (
        call.key, call.call_id, conversation_id, call.name, call.state, arguments, call.response_id, call.turn_id,
        to_datetime(call.issued_at), to_datetime(call.since) if call.claimed else None,
        None if call.expires_at is None else to_datetime(call.expires_at),
        None if call.closed_at is None else to_datetime(call.closed_at), call.reason, call.outcome,
    )  # fmt: skip


def report_calls(conversation_id: str, calls: Iterable[CallRecord]) -> list[Call]:
    """Show calls without their arguments, for a report that may outlive the conversation."""
    return [Call(*call_fields(conversation_id, call, None)) for call in calls]


def show_calls(past: Past, stream: str, calls: Iterable[CallRecord]) -> list[Call]:
    """Show calls with their arguments, reading each message at most once for those that are not at hand."""
    conversation_id = stream.partition("/")[2]
    read: dict[int, list[str]] = {}
    shown = []
    for call in calls:
        arguments = call.arguments
        if arguments is None:
            if call.message_version not in read:
                read[call.message_version] = _arguments_at(past, stream, call.message_version)
            arguments = next(iter(read[call.message_version][call.position :]), None)
        shown.append(Call(*call_fields(conversation_id, call, arguments)))
    return shown


def aborted_by(d: Decision) -> list[CallRecord]:
    return [d.changed[event.key] for event in d.events if type(event) is ev.ToolCallAborted]


def show_conversation(conversation_id: str, state: State, lease_until: int) -> ConversationInfo:
    return ConversationInfo(
        conversation_id, state.version, state.epoch, to_datetime(state.created_at), to_datetime(state.updated_at),
        len(state.open_calls), state.turn.id if state.turn else None, to_datetime(lease_until) if state.turn else None,
    )  # fmt: skip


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


def _arguments_at(past: Past, stream: str, version: int) -> list[str]:
    event = past.event_at(stream, version)
    if not isinstance(event, ev.MessageAppended) or event.message is None:
        return []  # erased meanwhile
    entries = get_format(event.format).read(jsonio.loads(event.message))
    return [call.arguments for entry in entries for call in entry.calls]
