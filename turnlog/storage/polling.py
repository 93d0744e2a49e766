"""What all who follow a log by asking have in common."""

from __future__ import annotations

from turnlog.domain.errors import PositionLost


class Pauses:
    """The seconds to sleep between tries: short while things happen, and longer while nothing does."""

    def __init__(self, shortest: float = 0.02, longest: float = 0.5) -> None:
        self._shortest, self._longest = shortest, longest
        self.reset()

    def reset(self) -> None:
        self._pause = self._shortest

    def next(self) -> float:
        pause, self._pause = self._pause, min(self._pause * 1.5, self._longest)
        return pause


def require_position(position: int, end: int) -> None:
    if position > end:
        raise PositionLost(
            f"The log ends at position {end}, before {position}: the database was replaced, or restored from an older "
            "backup. Read it again from 0."
        )
