"""The facts that a conversation's log holds.

Class and field names are the stored format, and a field that equals its default is not stored. So a name or
a default never changes without a new `schema` number and an upcaster in `storage.mapper`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar, dataclass_transform

Reason = Literal["hanging", "replaced", "cancelled", "denied", "expired", "budget_exceeded", "invalid_arguments"]
Outcome = Literal["not_run", "unknown"]
Scope = Literal["own_turn", "stale", "interrupt", "user_message", "named", "admin", "rewind", "fork"]
Ending = Literal["ended", "expired", "interrupted", "resumed", "forked"]
Result = Literal["ok", "error", "cancelled"]
FailureKind = Literal[
    "invalid_request", "unavailable", "permission_denied", "timeout", "execution", "external", "resource_limit",
    "internal",
]  # fmt: skip
Disposition = Literal["never", "safe", "exhausted"]
T = TypeVar("T")


@dataclass_transform(frozen_default=True)
def _record(cls: type[T]) -> type[T]:
    """Frozen for the type checker alone. A dataclass that enforces it takes three times as long to make."""
    return dataclass(slots=True)(cls)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def _named_record(cls: type[T]) -> type[T]:
    return dataclass(slots=True, kw_only=True)(cls)


@_record
class DomainEvent:
    """Follows eventsourcing's protocol for domain events."""

    schema: ClassVar[int] = 1

    originator_id: str
    originator_version: int
    at: int


EVENT_TYPES: dict[str, type[DomainEvent]] = {}
E = TypeVar("E", bound=DomainEvent)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def stored(cls: type[E]) -> type[E]:
    """Make a class an event, and name it in the log."""
    made = _named_record(cls)
    EVENT_TYPES[made.__name__] = made
    return made


@_named_record
class WithMessage(DomainEvent):
    """An event that holds a message, as the provider's own JSON."""

    format: str
    message: bytes | None = None
    joins: bool = False
    verbatim: bool = True


@_named_record
class WithOutput(WithMessage):
    """An event whose message is one call's output. A hosted call's has no message of its own."""

    key: str
    is_error: bool = False
    built: bool = False  # turnlog made the message around a bare output


@stored
class MessageAppended(WithMessage):
    role: Literal["system", "user", "model"]
    turn_id: str | None = None
    response_id: str | None = None
    based_on: int | None = None


@stored
class ToolCallIssued(DomainEvent):
    key: str
    call_id: str
    name: str
    format: str
    response_id: str
    message_version: int
    position: int = 0  # among the calls of that message
    state: Literal["issued", "waiting", "detached"] = "issued"
    kind: str = "function"
    echo: str | None = None
    hosted: bool = False
    turn_id: str | None = None
    claims: bool = False
    expires_at: int | None = None


@stored
class ToolCallStarted(DomainEvent):
    key: str
    actor: str
    turn_id: str | None = None


@stored
class ToolCallDetached(WithOutput):
    """An interim output said that the tool goes on in the background."""


@stored
class RetryScheduled(DomainEvent):
    key: str
    attempt: int  # the one that failed
    due_at: int


@stored
class ToolOutputRecorded(WithOutput):
    digest: str | None = None


@stored
class ToolCallAborted(WithOutput):
    reason: Reason
    scope: Scope
    actor: str
    outcome: Outcome
    text: str


@stored
class LateOutputRecorded(WithOutput):
    digest: str
    label: str


@stored
class TurnBegan(DomainEvent):
    turn_id: str
    actor: str
    lease_seconds: float
    claims: bool = False
    resumable_for: float = 0
    resumes: str | None = None
    origin: str | None = None  # the first of a chain of resumed turns
    adopted: tuple[str, ...] = ()


@stored
class TurnEnded(DomainEvent):
    turn_id: str
    reason: Ending
    actor: str


@stored
class Compacted(DomainEvent):
    through: int  # the version of the last step that the summary stands in for
    summary: str
    label: str
    actor: str


@stored
class OutputsShortened(DomainEvent):
    through: int  # the version of the last step whose outputs are cut
    max_characters: int
    actor: str


@stored
class Rewound(DomainEvent):
    to_version: int
    actor: str


@stored
class Forked(DomainEvent):
    """The events before this one are copies of another conversation's."""

    source: str
    actor: str


@stored
class HistoryImported(DomainEvent):
    """The messages after this event are the repaired form of `original`."""

    source: str
    format: str
    digest: str
    original: Any
    findings: tuple[Any, ...] = ()


@stored
class ModelRequestFinished(DomainEvent):
    """One request to a provider. A token count of None is unknown, which is not zero."""

    provider: str
    model: str
    outcome: Result
    attempt: int = 1  # above 1 for a retry
    seconds: float | None = None
    turn_id: str | None = None
    response_id: str | None = None  # of the response that was stored with it
    provider_response_id: str | None = None
    finish_reason: str | None = None
    error: str | None = None
    partial_text: str | None = None  # what had come when the stream broke
    input_tokens: int | None = None  # the cached ones too
    output_tokens: int | None = None  # reasoning too
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    raw_usage: Any = None


@stored
class ToolAttemptFinished(DomainEvent):
    key: str
    name: str
    outcome: Result
    attempt: int = 1
    seconds: float | None = None
    turn_id: str | None = None
    failure: FailureKind | None = None
    disposition: Disposition | None = None
    error: str | None = None


@stored
class EffectPublished(DomainEvent):
    """What a tool declared that its success means, such as `workspace.file.changed`."""

    key: str
    name: str
    data: Any = None


@stored
class RecoveryDecided(DomainEvent):
    scenario: str
    action: Literal["recover", "escalate"]
    attempts: int  # made in this turn, this one included if it recovers
    reason: str
    steps: tuple[str, ...] = ()
    turn_id: str | None = None
