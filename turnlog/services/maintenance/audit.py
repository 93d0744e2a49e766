"""Holding one conversation's log against the promises, without trusting the code that decided it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.errors import TurnlogError
from turnlog.domain.ids import minted_version
from turnlog.domain.state import State


def audit(events: Sequence[ev.DomainEvent]) -> Iterator[str]:
    """Yield each broken promise. It stops at one that leaves the rest of the log without meaning."""
    conversation, inputs = State(), _Inputs()
    for expected, event in enumerate(events, start=1):
        if event.originator_version != expected:
            yield f"event {expected} is missing: the next one is {event.originator_version}"
            return
        where = f"event {expected} ({type(event).__name__})"
        try:
            yield from (f"{where} {fault}" for fault in chain(_faults(conversation, event), inputs.faults(event)))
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
    if inputs.missing:
        yield "the log ends before the last input's messages do"


class _Inputs:
    """Follows what was sent. A turn finds an input's messages and its context by their versions alone."""

    def __init__(self) -> None:
        self.missing = 0  # of the newest input's messages
        self._queued: set[int] = set()  # the versions of the messages that no turn has appended
        self._contexts = {0}  # those of the events that may hold a context

    def faults(self, event: ev.DomainEvent) -> Iterator[str]:
        if isinstance(event, ev.MessageQueued):
            if not self.missing:
                yield "is part of no input"
            self.missing = max(0, self.missing - 1)
            self._queued.add(event.originator_version)
            return
        if self.missing and not isinstance(event, ev.Forked):  # a fork may begin at any version
            yield "comes before the last input has all its messages"
        self.missing = event.messages if isinstance(event, ev.InputSent) and not event.steers else 0
        if isinstance(event, ev.TurnBegan) and event.context_version not in self._contexts:
            yield "takes its context from an event that has none"
        if isinstance(event, ev.InputSent | ev.TurnBegan):
            self._contexts.add(event.originator_version)
        if isinstance(event, ev.MessageAppended) and event.queued_version:
            if event.queued_version not in self._queued:
                yield "takes up a message that was not waiting"
            self._queued.discard(event.queued_version)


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
        case ev.InputWithdrawn() if minted_version(event.input_id) not in _inbox(before):
            yield "withdraws input that is not in the inbox"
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
