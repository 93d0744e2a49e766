"""The life of one tool call.

A call begins `issued`, `waiting` or `detached`, and `LIFECYCLE` says what each event does to it from there:
the next state, or the refusal. Only a late output or a settlement touches a closed call, and neither changes
its state.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, Literal, NamedTuple, Protocol

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.errors import AlreadyAborted, AlreadyAnswered, AlreadyStarted, Conflict
from turnlog.domain.times import micros

CallState = Literal["issued", "running", "waiting", "detached", "answered", "aborted"]
Settled = Literal["ran", "not_run"]
Known = Literal["unknown", "ran", "not_run", "elsewhere"]
OutputStatus = Literal["recorded", "duplicate", "late"]
OPEN = frozenset({"issued", "running", "waiting"})
_WINDING_DOWN = micros(3600)  # how long a tool may go on in a process that has left its turn

# fmt: off
_EVENTS =        (ev.ToolCallStarted, ev.ToolOutputRecorded, ev.ToolCallDetached, ev.ToolCallAborted)
LIFECYCLE: dict[CallState, tuple[CallState | type[Conflict], ...]] = {
    "issued":    ("running",          "answered",            "detached",          "aborted"),
    "waiting":   ("running",          "answered",            "detached",          "aborted"),
    "running":   ("running",          "answered",            "detached",          "aborted"),
    "detached":  ("detached",         "answered",            "detached",          "aborted"),
    "answered":  (AlreadyAnswered,    AlreadyAnswered,       AlreadyAnswered,     AlreadyAnswered),
    "aborted":   (AlreadyAborted,     AlreadyAborted,        AlreadyAborted,      AlreadyAborted),
}
# fmt: on

_WHY: dict[type[Conflict], str] = {
    AlreadyStarted: "was claimed by another worker. Do not run it",
    AlreadyAnswered: "already has another output, which is final",
    AlreadyAborted: "was aborted, which is final. Do not run it",
}


class CallRecord(NamedTuple):
    """All that the rules know of a call. It is stored by field name, and a default is not stored."""

    version: int  # of the event that issued it
    key: str
    call_id: str
    name: str
    state: CallState
    format: str
    response_id: str
    message_version: int
    issued_at: int
    since: int  # issued, or claimed if that is later
    position: int = 0  # among the calls of its message
    kind: str = "function"
    echo: str | None = None
    namespace: str | None = None
    hosted: bool = False
    turn_id: str | None = None  # the turn whose lease covers it
    issued_in: str | None = None
    claims: bool = False  # it cannot run unclaimed
    expires_at: int | None = None
    retry_at: int | None = None

    claimed: bool = False
    claim_id: str | None = None
    released: bool = False  # a claimant gave it back or lost it, so its tool may have begun
    left_at: int | None = None  # when a turn was handed over, or failed, with this call running
    lease: int | None = None  # the length of a job's own lease
    resumable_for: int = 0
    approved: bool = False  # it waited for a person, and was then claimed
    took_effect: bool = False  # its tool published an effect, or its reconciler said that it had run
    may_start: bool = False  # it was approved, and has not been claimed since

    agent: str | None = None  # who is to go on once it has closed, if an agent's turn made or adopted it
    context_version: int = 0  # of the event that holds that turn's context
    children: tuple[str, ...] = ()  # the conversations of its sub-agents

    closed_at: int | None = None
    reason: ev.Reason | None = None
    outcome: ev.Outcome | None = None
    output_version: int = 0  # of the newest event with an output, a notice or an abort for it
    digest: str | None = None  # of its output; of the late one, if it was aborted
    settled: Settled | None = None
    settlement: str | None = None  # the digest of the settlement
    settled_at: int | None = None
    inherited: bool = False  # a fork copied it, and whatever ran did so for the source

    # No event holds these two, so they are no part of the projection.
    renewed_at: int = 0  # the last heartbeat of a job
    arguments: str | None = None  # stored only in the message; kept here while the call is cached

    @property
    def is_held(self) -> bool:
        """Say whether the conversation's state holds it. Any number of plain background calls cost nothing."""
        if self.state == "detached":
            return self.hosted or self.lease is not None or self.expires_at is not None
        return self.closed_at is None

    @property
    def lease_until(self) -> int | None:
        return None if self.lease is None else max(self.since, self.renewed_at) + self.lease

    def may_yet_run(self, now: int) -> bool:
        """Nothing stops a thread, so a tool can outlive a turn that was left, and make a `NotRun` false."""
        return self.left_at is not None and now < self.left_at + _WINDING_DOWN

    @property
    def is_unsettled(self) -> bool:
        """Say whether its tool may have run, and nobody has found out yet."""
        return self.outcome == "unknown" and self.settled is None and not self.hosted and not self.inherited

    @property
    def known(self) -> Known | None:
        """What is known today of an aborted call. The doubt over a fork's copy or a provider's tool is `elsewhere`."""
        if self.settled is None and self.outcome == "unknown" and not self.is_unsettled:
            return "elsewhere"
        return self.settled or self.outcome

    @property
    def can_be_corrected(self) -> bool:
        return self.settled is not None and self.digest is None and not self.inherited

    @property
    def has_run(self) -> bool:
        """Say whether its tool is known to have run."""
        return self.settled == "ran" if self.settled else self.state == "answered" or self.took_effect

    @property
    def stands_approved(self) -> bool:
        """A call that has gone back to waiting needs a new approval."""
        return self.may_start if self.state == "waiting" else self.approved

    @property
    def is_act(self) -> bool:
        """Say whether it is closed, and a model must know of it on every branch. See `acts.py`."""
        if self.closed_at is None or self.settled is not None:
            return self.settled == "ran"
        return self.took_effect or (self.approved and self.outcome != "not_run")


@dataclass(frozen=True)
class Ran:
    """A reconciler's answer: the tool did run, and this is its output."""

    output: Any


@dataclass(frozen=True)
class NotRun:
    """A reconciler's answer: the tool did not run."""


Verdict = Ran | NotRun | None  # None if the reconciler cannot say


class NamesATool(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def namespace(self) -> str | None: ...


def reconciler_name(call: NamesATool, known: Container[str]) -> str:
    """Give the name that a call's reconciler goes by: `namespace.name` if that is known, and else the bare name."""
    return full if call.namespace and (full := f"{call.namespace}.{call.name}") in known else call.name


def idempotency_key(stream: str, call: CallRecord) -> str:
    """The key for a tool to pass on: the same on every attempt, in every process."""
    return blake2b(jsonio.dumps([stream, call.key, call.name]), digest_size=16).hexdigest()


def digest_of(*values: object) -> str:
    return blake2b(jsonio.dumps(values), digest_size=12).hexdigest()


def next_state(call: CallRecord, event_type: type[ev.DomainEvent]) -> CallState:
    """Look the event up in the lifecycle, and raise the refusal if there is one."""
    cell = LIFECYCLE[call.state][_EVENTS.index(event_type)]
    if not isinstance(cell, str):
        raise refusal(call, cell)
    # A call has one claim. Only a job can be claimed again, once its lease has run out.
    if event_type is ev.ToolCallStarted and call.claimed and call.lease is None:
        raise refusal(call, AlreadyStarted)
    return cell


def require_unclosed(call: CallRecord) -> None:
    next_state(call, ev.ToolCallAborted)


def refusal(call: CallRecord, error: type[Conflict]) -> Conflict:
    return error(f"Call {call.key} {_WHY[error]}.")


def issued(event: ev.ToolCallIssued) -> CallRecord:
    return CallRecord(
        version=event.originator_version,
        key=event.key,
        call_id=event.call_id,
        name=event.name,
        state=event.state,
        format=event.format,
        response_id=event.response_id,
        message_version=event.message_version,
        issued_at=event.at,
        since=event.at,
        position=event.position,
        kind=event.kind,
        echo=event.echo,
        namespace=event.namespace,
        hosted=event.hosted,
        turn_id=event.turn_id,
        issued_in=event.turn_id,
        claims=event.claims,
        expires_at=event.expires_at,
    )


def evolve_call(call: CallRecord, event: ev.DomainEvent) -> CallRecord:
    changes = _changes(call, event)
    if isinstance(event, ev.WithOutput):
        changes["output_version"] = event.originator_version
    return call._replace(**changes)


def _changes(call: CallRecord, event: ev.DomainEvent) -> dict[str, Any]:
    match event:
        case ev.ToolOutputRecorded():
            return {
                "state": next_state(call, type(event)),
                "closed_at": event.at,
                "digest": event.digest,
                "took_effect": call.took_effect or event.reconciled,
            }
        case ev.EffectPublished():
            return {"took_effect": True}
        case ev.ToolCallStarted():
            return {
                "state": next_state(call, type(event)),
                "claimed": True,
                "may_start": False,
                "approved": call.approved or (call.state == "waiting" and not event.unasked),
                "released": call.released or call.claimed,
                "claim_id": event.claim_id,
                "since": event.at,
                "turn_id": event.turn_id,
                "lease": None if event.lease_seconds is None else micros(event.lease_seconds),
                "resumable_for": micros(event.resumable_for),
            }
        case ev.CallApproved():
            require_unclosed(call)
            return {"may_start": True, "expires_at": None}  # a decision that came in time stands
        case ev.ChildCalled():
            return {"children": (*call.children, event.child)}
        case ev.ToolCallReleased():
            require_unclosed(call)
            if event.resumable_for is not None:
                return {"claim_id": None, "since": event.at, "lease": 0, "resumable_for": micros(event.resumable_for)}
            state: CallState = "detached" if call.state == "detached" else "waiting"
            return {
                "state": state,
                "claimed": False,
                "claim_id": None,
                "released": True,
                "lease": None,
                "retry_at": None,
            }
        case ev.ToolCallAborted():
            state = next_state(call, type(event))
            return {"state": state, "closed_at": event.at, "reason": event.reason, "outcome": event.outcome}
        case ev.ToolCallDetached():
            # An approval's deadline is not the background work's.
            expires_at = call.expires_at if call.state == "detached" else None
            return {"state": next_state(call, type(event)), "claims": False, "expires_at": expires_at}
        case ev.RetryScheduled():
            return {"retry_at": event.due_at}
        case ev.LateOutputRecorded():
            if call.state != "aborted" or call.digest is not None:
                raise refusal(call, AlreadyAnswered)
            return {"digest": event.digest, "settled": "ran", "settled_at": event.at}
        case ev.CallSettled():
            if call.state != "aborted" or (call.settled is not None) != event.corrects:
                raise Conflict(f"Call {call.key} is not waiting to be settled.")
            return {"settled": "ran" if event.ran else "not_run", "settlement": event.digest, "settled_at": event.at}
        case ev.TurnBegan():
            adopter = {"agent": event.agent, "context_version": event.context_source} if event.agent else {}
            return {"turn_id": event.turn_id, "claims": call.claims and event.claims, **adopter}
    return {}
