"""A conversation's state, and the fold that makes it.

The state holds no message and no closed call, so its size does not grow with the conversation.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from turnlog.domain import events as ev
from turnlog.domain.times import micros
from turnlog.domain.tool_calls import OPEN, CallRecord, evolve_call, issued

ANY_FORMAT = "*"


class TurnRecord(NamedTuple):
    """The turn that has begun and not ended. Its lease's end is no event, and is kept beside the state."""

    id: str
    origin: str
    lease: int
    claims: bool
    resumable_for: int


class State(NamedTuple):
    """Stored by position: add fields at the end, with a default."""

    version: int = 0
    turn: TurnRecord | None = None
    calls: Mapping[str, CallRecord] = {}  # open or detached, by key, oldest first
    created_at: int = 0
    updated_at: int = 0
    epoch: int = 0
    last_response: str | None = None  # of the newest call
    last_input: int = 0  # the version of the newest input that a reply could overtake
    last_doubt_at: int | None = None  # when a call was last aborted with an unknown outcome
    # The format whose transcript is just the stored messages in log order, if there is one. A read in that
    # format needs no fold. `projections.timeline` gives the same answer the long way; `verify` compares them.
    verbatim: str | None = ANY_FORMAT

    @property
    def open_calls(self) -> list[CallRecord]:
        return [call for call in self.calls.values() if call.state in OPEN]


class ConversationAggregate:
    """The aggregate: a working copy of a state, which events move forward."""

    def __init__(self, state: State) -> None:
        (
            self.version, self.turn, calls, self.created_at, self.updated_at, self.epoch, self.last_response,
            self.last_input, self.last_doubt_at, self.verbatim,
        ) = state  # fmt: skip
        self.calls = dict(calls)
        self.changed: dict[str, CallRecord] = {}  # each call that an event has touched, closed ones too

    @classmethod
    def replay(cls, events: Iterable[ev.DomainEvent]) -> ConversationAggregate:
        conversation = cls(State())
        for event in events:
            conversation.evolve(event)
        return conversation

    @property
    def state(self) -> State:
        return State(
            self.version, self.turn, dict(self.calls), self.created_at, self.updated_at, self.epoch,
            self.last_response, self.last_input, self.last_doubt_at, self.verbatim,
        )  # fmt: skip

    @property
    def open_calls(self) -> list[CallRecord]:
        return [call for call in self.calls.values() if call.state in OPEN]

    def evolve(self, event: ev.DomainEvent) -> None:
        if self.version == 0:
            self.created_at = event.at
        self.version, self.updated_at = event.originator_version, event.at
        match event:
            case ev.MessageAppended():
                overtakes = event.based_on is not None and event.based_on < self.last_input
                self._note_message(event, in_place=not self.calls and not overtakes)
                if event.role != "model" and event.based_on is None:
                    self.last_input = self.version
            case ev.WithOutput():
                self._note_output(event)
            case ev.ToolCallIssued():
                self.put(issued(event))
                self.last_response = event.response_id
                if event.state == "detached":
                    self.verbatim = None
            case ev.ToolCallStarted() | ev.RetryScheduled():
                self.put(evolve_call(self.calls[event.key], event))
            case ev.TurnBegan():
                origin = event.origin or event.turn_id
                self.turn = TurnRecord(
                    event.turn_id, origin, micros(event.lease_seconds), event.claims, micros(event.resumable_for)
                )
                for key in event.adopted:
                    self.put(evolve_call(self.calls[key], event))
            case ev.TurnEnded():
                self.turn = None
            case ev.Compacted() | ev.OutputsShortened() | ev.Rewound():
                self.epoch += 1
                self.verbatim = None

    def put(self, call: CallRecord) -> None:
        self.changed[call.key] = call
        if call.closed_at is None:
            self.calls[call.key] = call
        else:
            self.calls.pop(call.key, None)

    def _note_output(self, event: ev.WithOutput) -> None:
        before = self.calls.get(event.key) or self.changed[event.key]
        after = evolve_call(before, event)
        self.put(after)
        self._note_message(event, in_place=before.state in OPEN and after.closed_at is not None)
        if isinstance(event, ev.ToolCallAborted):
            if before.hosted:
                self.epoch += 1  # the call leaves the message that made it
            elif event.outcome == "unknown":
                self.last_doubt_at = event.at

    def _note_message(self, event: ev.WithMessage, *, in_place: bool) -> None:
        stays = in_place and event.verbatim and self.verbatim in (ANY_FORMAT, event.format)
        self.verbatim = event.format if stays else None
