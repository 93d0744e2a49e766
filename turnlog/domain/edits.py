"""Rewinding and forking: the two edits that must close calls. The log stays whole under both."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from turnlog.domain import events as ev
from turnlog.domain.decision import Decision
from turnlog.domain.errors import ConversationExists, InvalidRequest
from turnlog.domain.repair_scopes import abort


def require_reached(version: int, newest: int) -> None:
    if version > newest:
        raise InvalidRequest(f"The conversation has no version {version}. It is at version {newest}.")


def rewind(d: Decision, to_version: int) -> None:
    """Take the messages after a version out of the transcript. A call that stays keeps its output."""
    require_reached(to_version, d.version)
    if to_version == d.version:
        return
    for call in list(d.calls.values()):
        if call.message_version > to_version:
            abort(d, call, "cancelled", "rewind")
    d.emit(ev.Rewound, to_version=to_version, actor=d.actor)


def restore(d: Decision, events: Iterable[ev.DomainEvent]) -> None:
    """Begin a conversation with events from elsewhere, keeping their versions and times."""
    if d.version:
        raise ConversationExists("The target conversation already exists. Choose another id, or erase it first.")
    for event in events:
        d.record(replace(event, originator_id=d.stream))


def fork(d: Decision, source: str, events: Iterable[ev.DomainEvent]) -> None:
    """Begin a conversation as a copy of another. What was under way belongs to the source, and is closed here."""
    restore(d, events)
    d.emit(ev.Forked, source=source, actor=d.actor)
    if d.turn is not None:
        d.emit(ev.TurnEnded, turn_id=d.turn.id, reason="forked", actor=d.actor)
    for call in d.open_calls:
        abort(d, call, "cancelled", "fork", outcome="unknown")  # the source may yet run it
