"""Events to rows and back.

A topic is an event's name and schema number, such as `TurnBegan.1`, so a class may move. Every read passes
through `UPCASTERS`. eventsourcing's own transcoder is not used: it gives `_type_` keys in a payload a meaning.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import MISSING, fields
from typing import Any, NamedTuple
from uuid import UUID

from eventsourcing.domain import DomainEventProtocol
from eventsourcing.persistence import Mapper, StoredEvent

from turnlog.domain import jsonio
from turnlog.domain.errors import CorruptLog, quoted
from turnlog.domain.events import EVENT_TYPES, DomainEvent

Fields = dict[str, Any]

# From a stored topic, a function that gives the fields of that event's next schema number.
UPCASTERS: dict[str, Callable[[Fields], Fields]] = {}

_COLUMNS = {"originator_id", "originator_version", "at", "message"}


class StoredRow(StoredEvent):
    """A stored event with two of its fields in columns of their own."""

    at: int
    message: bytes | None

    # Its parent is frozen, and so would set each field through a slow call.
    __setattr__, __delattr__ = object.__setattr__, object.__delattr__

    def __init__(self: Any, stream: UUID | str, version: int, topic: str, state: bytes, at: int, message: bytes | None):
        self.originator_id, self.originator_version, self.topic = stream, version, topic
        self.state, self.at, self.message = state, at, message


class EventMapper(Mapper[str]):
    def __init__(self) -> None:
        pass

    def to_stored_event(self, domain_event: DomainEventProtocol[str]) -> StoredRow:
        event: Any = domain_event
        layout = LAYOUTS[type(event)]
        state, message = jsonio.dumps(layout.state_of(event)), getattr(event, "message", None)
        return StoredRow(event.originator_id, event.originator_version, layout.topic, state, event.at, message)

    def to_domain_event(self, stored_event: StoredEvent) -> DomainEvent:
        row = stored_event
        try:
            if not isinstance(row, StoredRow):
                raise ValueError("it has no time")
            state = jsonio.loads(row.state)
            if row.message is not None:
                state["message"] = row.message
            return build_event(row.topic, str(row.originator_id), row.originator_version, row.at, state)
        except (ValueError, TypeError) as error:
            raise CorruptLog(
                f"Event {row.originator_version} of {quoted(row.originator_id)} cannot be read: {error}."
            ) from None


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
    return event_type(stream, version, at, **state)


class Layout(NamedTuple):
    topic: str
    defaults: tuple[tuple[str, Any], ...]  # each field of the state, with its default or `MISSING`
    tuples: tuple[str, ...]  # the fields that JSON gives back as lists
    state_of: Callable[[DomainEvent], Fields]  # the fields that differ from their defaults


def _layout(event_type: type[DomainEvent]) -> Layout:
    defaults = tuple((f.name, f.default) for f in fields(event_type) if f.name not in _COLUMNS)
    tuples = tuple(name for name, default in defaults if default == ())
    return Layout(f"{event_type.__name__}.{event_type.schema}", defaults, tuples, _state_reader(defaults))


def _state_reader(defaults: tuple[tuple[str, Any], ...]) -> Callable[[DomainEvent], Fields]:
    """Spell the function out, as `dataclasses` does for `__init__`. A loop over the fields is three times slower."""
    lines = ["def state_of(event):", " state = {}"]
    for name, default in defaults:
        condition = (
            "" if default is MISSING else f"if event.{name} {'is not' if default is None else '!='} {default!r}:"
        )
        lines.append(f" {condition}state[{name!r}] = event.{name}")
    scope: dict[str, Any] = {}
    exec("\n".join([*lines, " return state"]), scope)
    return scope["state_of"]  # type: ignore[no-any-return]


LAYOUTS = {event_type: _layout(event_type) for event_type in EVENT_TYPES.values()}
