"""Whether a tool that failed is tried again, and when."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

from turnlog.domain.commands import DAY
from turnlog.domain.errors import ConfigurationError, quoted
from turnlog.domain.events import Disposition, FailureKind


@dataclass(frozen=True, slots=True)
class Retry:
    """A tool's policy. `safe`: running it twice does no harm. `idempotent`: none, as long as it passes its key on."""

    policy: Literal["never", "safe", "idempotent"] = "never"
    _: KW_ONLY
    max_attempts: int = 3  # the first try counts
    base_seconds: float = 0.5
    cap_seconds: float = 30
    jitter: bool = True

    def __post_init__(self) -> None:
        if self.policy not in ("never", "safe", "idempotent"):
            raise ConfigurationError(f"A retry policy is never, safe or idempotent, not {quoted(self.policy)}.")
        if self.max_attempts < 1 or not (self.base_seconds >= 0 and 0 <= self.cap_seconds <= 30 * DAY):
            raise ConfigurationError("max_attempts must be 1 or more, and the delays from 0 up to 30 days.")


@dataclass(frozen=True, slots=True)
class Failure:
    kind: FailureKind
    message: str
    disposition: Disposition = "never"
    retry_after: float | None = None  # a hint, in seconds
    attempts: int | None = None  # once exhausted


def allowed_attempts(retry: Retry, idempotency_key: str | None) -> int:
    if retry.policy == "never" or (retry.policy == "idempotent" and not idempotency_key):
        return 1
    return retry.max_attempts


def backoff(attempt: int, base: float, cap: float) -> float:
    return min(base * 2.0 ** min(attempt - 1, 64), cap)


def after_failure(
    retry: Retry, failure: Failure, attempt: int, idempotency_key: str | None, chance: float
) -> float | Failure:
    """Return the seconds to sleep before the next attempt, or the failure that is final. `chance` is in [0, 1]."""
    if retry.policy == "never" or failure.disposition != "safe":
        return failure
    hint = failure.retry_after
    # A hint is never cut short: asking again too early is what the other side has asked us not to do.
    if attempt >= allowed_attempts(retry, idempotency_key) or (hint is not None and hint > retry.cap_seconds):
        return replace(failure, disposition="exhausted", attempts=attempt)
    if hint is not None:
        return hint
    delay = backoff(attempt, retry.base_seconds, retry.cap_seconds)
    return delay * (1 - chance / 2) if retry.jitter else delay
