"""A turn: one request's hold on a conversation, under a lease that heartbeats renew."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from turnlog.domain import events as ev
from turnlog.domain.times import SECOND, micros

# What is left of a cancelled turn's lease. Its holder hears within a second, and has the rest to store what it has.
TIME_TO_STOP = 5 * SECOND

StreamKind = Literal["text", "reasoning"]


class TurnRecord(NamedTuple):
    """The turn that has begun and not ended. Its lease's end is no event, and is kept beside the state."""

    id: str
    origin: str  # the first of a chain of resumed turns
    lease: int
    claims: bool = False
    resumable_for: int = 0
    cancelled: bool = False

    @property
    def was_left(self) -> bool:
        """Say whether its holder has given the lease back without ending it."""
        return self.lease == 0

    def as_cancelled(self) -> TurnRecord:
        return self._replace(cancelled=True, lease=TIME_TO_STOP, resumable_for=0)


def began(event: ev.TurnBegan) -> TurnRecord:
    origin = event.origin or event.turn_id
    return TurnRecord(event.turn_id, origin, micros(event.lease_seconds), event.claims, micros(event.resumable_for))


def read_stream(chunks: Iterable[object]) -> tuple[bool, list[tuple[StreamKind, str]]]:
    """Say whether some chunks start a response again, and give what they add to it. A chunk is any JSON, and no event.

    A string and `{"type": "text", "text": …}` add to the model's answer, the type "reasoning" adds to its reasoning,
    and `{"type": "reset"}` starts both again.
    """
    restarts = False
    pieces: list[tuple[StreamKind, str]] = []
    for chunk in chunks:
        match chunk:
            case {"type": "reset"}:
                restarts, pieces = True, []
            case str(text) | {"type": "text", "text": str(text)} if text:
                pieces.append(("text", text))
            case {"type": "reasoning", "text": str(text)} if text:
                pieces.append(("reasoning", text))
    return restarts, pieces


def answer_text(chunks: Iterable[object]) -> str:
    """Give the text to keep of what an unfinished turn has streamed."""
    text = "".join(piece for kind, piece in read_stream(chunks)[1] if kind == "text")
    return text if text.strip() else ""
