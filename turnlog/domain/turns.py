"""A turn: one request's hold on a conversation, under a lease that heartbeats renew."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from turnlog.domain import events as ev
from turnlog.domain.times import SECOND, micros

# What is left of a cancelled turn's lease. Its holder hears within a second, and has the rest to store what it has.
TIME_TO_STOP = 5 * SECOND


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


def answer_text(chunks: Iterable[object]) -> str:
    """Give the text to keep of what an unfinished turn has streamed. A chunk is any JSON, and no event.

    A string and `{"type": "text", "text": …}` add to the model's answer, and `{"type": "reset"}` starts it again.
    """
    pieces: list[str] = []
    for chunk in chunks:
        kind = chunk.get("type") if isinstance(chunk, dict) else None
        piece = chunk.get("text") if isinstance(chunk, dict) and kind == "text" else chunk
        if kind == "reset":
            pieces.clear()
        elif isinstance(piece, str):
            pieces.append(piece)
    text = "".join(pieces)
    return text if text.strip() else ""
