"""One command's work in progress: a state, a time, and the events decided so far.

The rules are functions of a `Decision`. What they cannot know from the state, they ask its two ports.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from turnlog.domain import events as ev
from turnlog.domain.conversation import ConversationAggregate, State, TurnRecord
from turnlog.domain.entries import Entry
from turnlog.domain.errors import TurnEnded, TurnInProgress, UnknownTurn, VersionConflict, quoted
from turnlog.domain.tool_calls import CallRecord

_MINTED = re.compile(r"[a-z]+_([0-9]{1,15})_[0-9a-f]{8}")


class Past(Protocol):
    """What a conversation's state has let go of."""

    def call_at(self, stream: str, version: int) -> CallRecord | None: ...

    def calls_with_id(self, stream: str, call_id: str) -> Sequence[CallRecord]: ...

    def event_at(self, stream: str, version: int) -> ev.DomainEvent | None: ...


class Rules(NamedTuple):
    """What is the same for every decision of a store."""

    stale_after: int
    past: Past
    write_output: Callable[[CallRecord, Any, bool], Entry]  # in the call's own format


class Decision(ConversationAggregate):
    def __init__(
        self, rules: Rules, stream: str, state: State, lease_until: int, now: int, actor: str, nonce: int
    ) -> None:
        super().__init__(state)
        self.rules = rules
        self.stream = stream
        self.lease_until = lease_until
        self.now = now
        self.actor = actor
        self.nonce = nonce
        self.events: list[ev.DomainEvent] = []
        self.renews = False  # the commit starts the turn's lease afresh

    def emit(self, event_type: type[ev.E], **fields: Any) -> ev.E:
        event = event_type(self.stream, self.version + 1, self.now, **fields)
        self.record(event)
        return event

    def record(self, event: ev.DomainEvent) -> None:
        self.evolve(event)
        self.events.append(event)

    def mint(self, prefix: str) -> str:
        """Name the next event. The nonce tells it from its twin in an erased conversation of the same id."""
        return f"{prefix}_{self.version + 1}_{self.nonce & 0xFFFFFFFF:08x}"

    def renew(self, turn: TurnRecord) -> None:
        self.renews = True
        self.lease_until = self.now + turn.lease

    @property
    def live_turn(self) -> TurnRecord | None:
        return self.turn if self.now < self.lease_until else None

    def own_turn(self, turn_id: str) -> TurnRecord:
        """Return the caller's turn, unless it is fenced. Expiry alone fences nothing."""
        if self.turn is not None and self.turn.id == turn_id:
            return self.turn
        self.turn_began(turn_id)
        raise TurnEnded(f"Turn {turn_id} has ended, so only its outputs are still taken. Begin a new turn.")

    def turn_began(self, turn_id: str) -> ev.TurnBegan:
        version = minted_version(turn_id)
        event = self.rules.past.event_at(self.stream, version) if version else None
        if not isinstance(event, ev.TurnBegan) or event.turn_id != turn_id:
            raise UnknownTurn(f"This conversation has no turn {quoted(turn_id)}. Use the id that beginning it gave.")
        return event

    def require_floor(self, turn_id: str | None, action: str) -> None:
        """Let the caller act if it is the current turn, or if no turn is live."""
        if turn_id is not None:
            self.own_turn(turn_id)
        elif self.live_turn is not None:
            raise TurnInProgress(f"A turn is live, so {action} needs its turn_id. Send that, or wait for it to end.")

    def require_version(self, expected: int | None) -> None:
        if expected is not None and expected != self.version:
            raise VersionConflict(
                f"The conversation is at version {self.version}, not at expected_version {expected}. Read it again.",
                version=self.version,
            )


def minted_version(name: str) -> int | None:
    """Return the version inside a key or a turn id of ours."""
    match = _MINTED.fullmatch(name)
    return int(match[1]) if match else None
