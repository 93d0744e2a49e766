"""What a caller gets back. Each class is an HTTP answer too, field for field."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from turnlog.domain import jsonio
from turnlog.domain.errors import Conflict
from turnlog.domain.events import Outcome, Reason
from turnlog.domain.tool_calls import CallState, Settled


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call. `key` is turnlog's name for it; `call_id` is the provider's, and may be empty or reused."""

    key: str
    call_id: str
    conversation_id: str
    name: str
    state: CallState
    arguments: str | None  # as the model wrote them; None in a repair's report
    response_id: str
    turn_id: str | None
    issued_at: datetime
    started_at: datetime | None
    expires_at: datetime | None
    closed_at: datetime | None
    reason: Reason | None
    outcome: Outcome | None
    idempotency_key: str = field(default="", kw_only=True)  # what its tool is given, to pass on to what it calls
    settled: Settled | None = field(default=None, kw_only=True)  # what was found out after its abort
    namespace: str | None = field(default=None, kw_only=True)  # the group of tools that its name is from
    approved: bool = field(default=False, kw_only=True)  # for a waiting call: it needs no decision any more
    children: list[str] = field(default_factory=list, kw_only=True, hash=False)  # its sub-agents' conversations
    tenant: str = field(default="", kw_only=True)  # for a reconciler or a queue that serves several

    def parse_arguments(self) -> Any:
        """Read the arguments as JSON. Raises `MalformedJson` if they were cut off."""
        return jsonio.parse(self.arguments or "{}")


# This error is here and not in `errors.py`, because it holds calls.
class CallsOpen(Conflict, code="calls_open"):
    """The transcript waits for calls that have no output yet."""

    @property
    def calls(self) -> Sequence[Call]:
        return tuple(self.fields["calls"])


@dataclass(frozen=True, slots=True)
class StartedCall(Call):
    """A call that this caller alone may run. Pass `idempotency_key` to whatever the tool calls."""

    idempotency_key: str = field()
    claim_id: str | None = field(default=None, kw_only=True)  # shows who the claimant is, where no turn does


@dataclass(frozen=True, slots=True)
class AbortedCall(Call):
    resumable: bool  # this abort closed the last open call of its response


@dataclass(frozen=True, slots=True)
class AppendResult:
    version: int
    open_calls: list[Call]
    response_id: str | None  # of the model response in the append, if it had one
    outputs: list[Literal["recorded", "duplicate", "late"]]  # one for each output in the append
    aborted: list[Call]  # by the repair that a user message runs
    detached: list[Call] = field(default_factory=list, kw_only=True)  # the background calls that the append issued
    message_ids: list[str] = field(default_factory=list, kw_only=True)  # as `messages()` will show them


@dataclass(frozen=True, slots=True)
class OutputResult:
    status: Literal["recorded", "duplicate", "late"]
    key: str
    version: int
    resumable: bool  # this output closed the last open call of its response


@dataclass(frozen=True, slots=True)
class RepairResult:
    version: int
    aborted: list[Call]
    left_open: list[Call]


@dataclass(frozen=True, slots=True)
class SweepResult:
    """A repair of many conversations. The lists are capped, and the totals are not."""

    aborted: list[Call]
    left_open: list[Call]
    aborted_total: int
    left_open_total: int
    turns_ended: int
    failed: int  # conversations that could not be repaired
    dry_run: bool


@dataclass(frozen=True, slots=True)
class TurnResult:
    turn_id: str
    version: int
    lease_seconds: float
    aborted: list[Call]
    open_calls: list[Call]
    previous_turn_id: str | None = field(default=None, kw_only=True)  # of a turn that begins: the one before it
    had_ended: bool = field(default=False, kw_only=True)  # of a turn that is ended: it was over before this request
    resumes: str | None = field(default=None, kw_only=True)  # of a turn that begins: the one that it goes on from
    context: Any = field(default=None, kw_only=True, hash=False)  # of a turn that begins: its own, or that one's


@dataclass(frozen=True, slots=True)
class HeartbeatResult:
    turn_id: str
    lease_seconds: float
    cancelled: bool = False  # the turn was asked to stop, and its lease is no longer renewed


@dataclass(frozen=True, slots=True)
class LeftCall(Call):
    """A finished call that has left the transcript."""

    is_act: bool  # it was approved, published an effect, or was settled or reconciled as having run


@dataclass(frozen=True, slots=True)
class EditResult:
    version: int
    epoch: int
    # What a rewind or a switch has taken out of the transcript, oldest first.
    left_behind: list[LeftCall] = field(default_factory=list, kw_only=True, hash=False)


@dataclass(frozen=True, slots=True)
class Hold:
    reason: str
    actor: str
    placed_at: datetime


@dataclass(frozen=True, slots=True)
class ConversationInfo:
    id: str
    version: int
    epoch: int
    created_at: datetime
    updated_at: datetime
    open_calls: int
    turn_id: str | None  # the turn that has not ended, whether or not its lease has run out
    lease_expires_at: datetime | None
    owner: str | None = None
    title: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)
    parent: str | None = None
    last_message_at: datetime | None = None
    inbox: int = 0  # how many inputs wait
    stopped: bool = False  # a stop or an import keeps workers away until the next input is sent
    agent: str | None = None  # who is at work, or is to answer next
    answer_due_at: datetime | None = None  # from when a worker may take it up, unless a heartbeat comes first
    deaths: int = 0  # how many of that agent's turns in a row have been found dead, with no progress between
    given_up_at: datetime | None = None  # until a response or a stop follows
    hold: Hold | None = None  # its own. A parent's covers it too
    expires_at: datetime | None = None  # when the reaper is to erase it


@dataclass(frozen=True, slots=True)
class Receipt:
    """Proof of an erasure. It holds nothing of the conversation's content."""

    receipt_id: str
    conversation_id: str
    erased_at: datetime
    actor: str
    events: int
    children: int = 0  # that were erased with it. Each has a receipt of its own


@dataclass(frozen=True, slots=True)
class Event:
    version: int
    type: str
    at: datetime
    data: dict[str, Any]


@dataclass(frozen=True, slots=True)
class EventPage:
    events: list[Event]
    next_cursor: str | None


@dataclass(frozen=True, slots=True)
class FeedEvent(Event):
    conversation_id: str


@dataclass(frozen=True, slots=True)
class LogEvent(FeedEvent):
    """An event at its place in the notification log."""

    position: int


@dataclass(frozen=True, slots=True)
class LogPage:
    events: list[LogEvent]
    position: int  # how far the log has been read; pass it as `after` to go on


@dataclass(frozen=True, slots=True)
class CallPage:
    calls: list[Call]
    next_cursor: str | None


@dataclass(frozen=True, slots=True)
class ConversationPage:
    conversations: list[ConversationInfo]
    next_cursor: str | None


@dataclass(frozen=True, slots=True)
class RequestResult(AppendResult):
    started: list[StartedCall]  # claimed in this commit; they are among `open_calls` too
    unread: bool = field(default=False, kw_only=True)  # a user's message has come that the response was not based on


@dataclass(frozen=True, slots=True)
class ReportResult:
    version: int
    status: Literal["recorded", "duplicate", "late"] = "recorded"  # of the output, if the report had one


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens, counted alike for every provider. None is unknown, which is not zero."""

    input_tokens: int | None = None  # those read from or written to a cache too
    output_tokens: int | None = None  # reasoning too
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


@dataclass(frozen=True, slots=True)
class UsageRow:
    """The sum over one group of requests. What the rows are not grouped by is None."""

    conversation_id: str | None
    turn_id: str | None
    provider: str | None
    model: str | None
    requests: int
    unknown_requests: int  # those without usage, which the sums leave out
    usage: Usage
    owner: str | None = None  # by owner, it is None for the conversations that are nobody's


@dataclass(frozen=True, slots=True)
class UsagePage:
    rows: list[UsageRow]
    next_cursor: str | None


@dataclass(frozen=True, slots=True)
class HealthRow:
    """One tool or provider. Errors and latencies are those of single attempts."""

    name: str
    calls: int  # a tool's calls, however often each was tried; a provider's requests
    errors: int
    aborts: int
    retries: int
    p50_seconds: float | None
    p95_seconds: float | None
    p99_seconds: float | None


@dataclass(frozen=True, slots=True)
class Health:
    tools: list[HealthRow]
    providers: list[HealthRow]
