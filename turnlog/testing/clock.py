"""A clock that moves only when it is told to."""

from __future__ import annotations

import math
import time

from turnlog.domain.errors import ConfigurationError


class Clock:
    """Pass it to `connect` as `clock`. `now` is in seconds since 1970, and begins at the real time by default."""

    def __init__(self, now: float | None = None) -> None:
        self.now = float(int(time.time())) if now is None else now

    def __call__(self) -> float:
        return self.now

    def advance(self, seconds: float) -> None:
        if not (isinstance(seconds, int | float) and 0 <= seconds < math.inf):
            raise ConfigurationError("A clock advances by a number of seconds, 0 or more.")
        self.now += seconds
