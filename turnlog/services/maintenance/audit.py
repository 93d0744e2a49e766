"""Holding one conversation's log against the promises, without trusting the code that decided it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.errors import TurnlogError
from turnlog.domain.state import State


def audit(events: Sequence[ev.DomainEvent]) -> Iterator[str]:
    """Yield each broken promise. It stops at one that leaves the rest of the log without meaning."""
    conversation = State()
    for expected, event in enumerate(events, start=1):
        if event.originator_version != expected:
            yield f"event {expected} is missing: the next one is {event.originator_version}"
            return
        where = f"event {expected} ({type(event).__name__})"
        try:
            yield from (f"{where} {fault}" for fault in _faults(conversation, event))
            conversation.evolve(event)
        except TurnlogError as error:
            yield f"{where} breaks the call's lifecycle: {error.detail}"
            return
        except KeyError:
            yield f"{where} names a call that is not open"
            return
        except (TypeError, ValueError, OverflowError):
            yield f"{where} holds a field of the wrong type"
            return


def _faults(before: State, event: ev.DomainEvent) -> Iterator[str]:
    current = before.turn.id if before.turn else None
    if isinstance(event, ev.WithMessage) and event.message is not None:
        try:
            jsonio.parse(event.message)
        except TurnlogError:
            yield "holds a message that is not JSON"
    match event:
        case ev.TurnBegan() if current is not None:
            yield f"begins a turn while {current} has not ended"
        case ev.TurnBegan() if event.takes and list(event.takes) != _inbox(before)[: len(event.takes)]:
            yield "takes input that is not the first in the inbox"
        case ev.TurnEnded() | ev.TurnLeft() | ev.MessageAppended() | ev.ToolCallStarted() if event.turn_id not in (
            None,
            current,
        ):
            yield f"comes from the fenced turn {event.turn_id}"
        case ev.ToolCallIssued() if event.key in before.calls or event.key in before.recalled:
            yield f"issues the key {event.key} again"
        case ev.ToolCallAborted() if call := before.calls.get(event.key) or before.recalled.get(event.key):
            routine = event.scope in ("stale", "own_turn", "interrupt")
            expired = call.expires_at is not None and event.at > call.expires_at
            stopped = event.reason == "stopped"
            if routine and call.state == "waiting" and not (expired or stopped or call.may_start):
                yield "aborts a call that was waiting for a person"
            if routine and call.claimed and event.outcome == "not_run" and not event.reconciled:
                yield "says that a claimed call was not run"
            if routine and call.state == "detached" and not expired and call.lease is None:
                yield "aborts a detached call"
            if event.scope == "stale" and call.lease is not None and event.at < call.since + call.lease:
                yield "aborts a job whose lease cannot have run out"
            if event.scope == "stale" and not expired and current is not None and call.turn_id == current:
                yield "aborts a call under a lease that had not ended"
            if event.scope == "stale" and call.retry_at is not None and event.at < call.retry_at and not stopped:
                yield "aborts a call before its retry was due"


def _inbox(state: State) -> list[int]:
    return [entry.version for entry in state.agenda.inbox] if state.agenda else []
