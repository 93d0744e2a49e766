"""Events to rows and back.

A topic is an event's name and schema number, such as `TurnBegan.1`, so a class may move. Every read passes
through `UPCASTERS`. eventsourcing's own transcoder is not used: it gives `_type_` keys in a payload a meaning.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from eventsourcing.domain import DomainEventProtocol
from eventsourcing.persistence import JSONTranscoder, Mapper, Notification, StoredEvent

from turnlog.domain import jsonio
from turnlog.domain.errors import CorruptLog, quoted
from turnlog.domain.events import EVENT_TYPES, DomainEvent, Unreadable, new_event
from turnlog.storage.database import UNDECRYPTED, WHY_UNDECRYPTED, require_decrypted

Fields = dict[str, Any]

# From a stored topic, a function that gives the fields of that event's next schema number.
UPCASTERS: dict[str, Callable[[Fields], Fields]] = {}

_COLUMNS = {"originator_id", "originator_version", "at", "message"}


@dataclass(frozen=True)
class StoredRow(StoredEvent):
    """A stored event with two of its fields in columns of their own."""

    at: int
    message: bytes | None


class EventMapper(Mapper[str]):
    def __init__(self) -> None:
        super().__init__(JSONTranscoder())  # which only notifications pass through

    def to_stored_event(self, domain_event: DomainEventProtocol[str]) -> StoredRow:
        event: Any = domain_event
        layout, values = LAYOUTS[type(event)], vars(event)
        state = jsonio.dumps({name: values[name] for name, default in layout.defaults if values[name] != default})
        message = values.get("message")
        return StoredRow(event.originator_id, event.originator_version, layout.topic, state, event.at, message)

    def to_domain_event(self, stored_event: StoredEvent) -> DomainEventProtocol[str]:
        if isinstance(stored_event, StoredRow):
            return decode(stored_event)
        return super().to_domain_event(stored_event)


def decode(row: StoredRow) -> DomainEvent:
    try:
        state = jsonio.loads(row.state)
        if row.message is not None:
            state["message"] = row.message
        # An erasure's row has a version below 0 only to be unique.
        return build_event(row.topic, str(row.originator_id), max(0, row.originator_version), row.at, state)
    except (ValueError, TypeError) as error:
        cause = WHY_UNDECRYPTED if row.state == UNDECRYPTED else f"cannot be read: {error}"
        raise CorruptLog(f"Event {row.originator_version} of {quoted(row.originator_id)} {cause}.") from None


def decode_or_mark(row: StoredRow) -> DomainEvent:
    """For a reader of many conversations, which must get past a damaged one.

    A sound event that only this process cannot read is not marked, since the reader would go past it for good.
    """
    try:
        return decode(row)
    except CorruptLog as error:
        require_decrypted(str(row.originator_id), row.state)
        if row.topic not in UPCASTERS and all(layout.topic != row.topic for layout in LAYOUTS.values()):
            raise
        return Unreadable(str(row.originator_id), max(0, row.originator_version), row.at, detail=error.detail)


def to_notification(position: int, row: StoredRow) -> Notification:
    """Write an event so that eventsourcing's own mapper reads it. `DomainEvent.upcast_v0_v1` unpacks it."""
    if type_name(row.topic) not in EVENT_TYPES:  # the reader is told, as it cannot resolve the topic
        return Notification(row.originator_id, row.originator_version, row.topic, row.state, position)
    event = decode_or_mark(row)
    values = {name: getattr(event, name) for name, _ in LAYOUTS[type(event)].defaults}
    message = getattr(event, "message", None)
    texts = {"fields": jsonio.dumps(values).decode(), "message": message and message.decode()}
    state = jsonio.dumps({"class_version": 0, "at": event.at, **texts})
    return Notification(event.originator_id, event.originator_version, event.TOPIC, state, position)


def type_name(topic: str) -> str:
    """The event's name in a stored topic, such as `TurnBegan.1`, or in eventsourcing's."""
    return topic.removeprefix("turnlog.events:").partition(".")[0]


def build_event(topic: str, stream: str, version: int, at: int, state: Fields) -> DomainEvent:
    """Make today's event from fields of any schema number. Raises `ValueError` or `TypeError`."""
    name, _, number = topic.partition(".")
    while topic in UPCASTERS:
        state, number = UPCASTERS[topic](state), str(int(number) + 1)
        topic = f"{name}.{number}"
    event_type = EVENT_TYPES.get(name)
    if event_type is None or LAYOUTS[event_type].topic != topic:
        raise ValueError(f"its type {quoted(topic)} is unknown to this version of turnlog")
    for field in LAYOUTS[event_type].tuples:
        if field in state:
            state[field] = tuple(state[field])
    return new_event(event_type, stream, version, at, state)


class Layout(NamedTuple):
    topic: str
    defaults: tuple[tuple[str, Any], ...]  # each field of the state, with its default or `MISSING`
    tuples: tuple[str, ...]  # the fields that JSON gives back as lists


def _layout(event_type: type[DomainEvent]) -> Layout:
    defaults = tuple((f.name, f.default) for f in fields(event_type) if f.name not in _COLUMNS)
    tuples = tuple(name for name, default in defaults if default == ())
    return Layout(f"{event_type.__name__}.{event_type.schema}", defaults, tuples)


LAYOUTS = {event_type: _layout(event_type) for event_type in (*EVENT_TYPES.values(), Unreadable)}


def stored_topics(name: str) -> list[str]:
    """Every topic under which events of a type may be stored."""
    if name not in EVENT_TYPES:
        return [name]
    return [LAYOUTS[EVENT_TYPES[name]].topic, *(topic for topic in UPCASTERS if type_name(topic) == name)]
