"""The life of one tool call.

A call begins `issued`, `waiting` or `detached`, and `LIFECYCLE` says what each event does to it from there:
the next state, or the refusal. Only a late output touches a closed call, and it leaves the state alone.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from turnlog.domain import events as ev
from turnlog.domain.errors import AlreadyAborted, AlreadyAnswered, AlreadyStarted, Conflict

CallState = Literal["issued", "running", "waiting", "detached", "answered", "aborted"]
OPEN = frozenset({"issued", "running", "waiting"})

# fmt: off
_EVENTS =        (ev.ToolCallStarted, ev.ToolOutputRecorded, ev.ToolCallDetached, ev.ToolCallAborted)
LIFECYCLE: dict[CallState, tuple[CallState | type[Conflict], ...]] = {
    "issued":    ("running",          "answered",            "detached",          "aborted"),
    "waiting":   ("running",          "answered",            "detached",          "aborted"),
    "running":   (AlreadyStarted,     "answered",            "detached",          "aborted"),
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
    """All that the rules know of a call. Projections store it by position: add fields before `arguments`."""

    version: int
    call_id: str
    name: str
    state: CallState
    turn_id: str | None  # the turn whose lease covers it
    reason: ev.Reason | None
    since: int  # issued, or claimed if that is later
    closed_at: int | None
    key: str
    format: str
    response_id: str
    message_version: int
    position: int
    kind: str
    echo: str | None
    hosted: bool
    issued_at: int
    issued_in: str | None
    claims: bool  # it cannot run unclaimed
    expires_at: int | None
    claimed: bool = False
    retry_at: int | None = None
    outcome: ev.Outcome | None = None
    digest: str | None = None  # of its output; of the late one, if it was aborted
    arguments: str | None = None  # stored only in the message; held here while the call is cached


_PLACES = {name: place for place, name in enumerate(CallRecord._fields)}


def changed(call: CallRecord, **fields: object) -> CallRecord:
    """`_replace`, in a quarter of the time."""
    values: list[object] = list(call)
    for name, value in fields.items():
        values[_PLACES[name]] = value
    return tuple.__new__(CallRecord, values)


def next_state(call: CallRecord, event_type: type[ev.DomainEvent]) -> CallState:
    """Look the event up in the lifecycle, and raise the refusal if there is one."""
    cell = LIFECYCLE[call.state][_EVENTS.index(event_type)]
    if call.claimed and event_type is ev.ToolCallStarted and cell == "detached":
        cell = AlreadyStarted
    if isinstance(cell, str):
        return cell
    raise refusal(call, cell)


def refusal(call: CallRecord, error: type[Conflict]) -> Conflict:
    return error(f"Call {call.key} {_WHY[error]}.")


def issued(event: ev.ToolCallIssued, arguments: str | None = None) -> CallRecord:
    e = event
    return CallRecord(
        e.originator_version, e.call_id, e.name, e.state, e.turn_id, None, e.at, None, e.key, e.format,
        e.response_id, e.message_version, e.position, e.kind, e.echo, e.hosted, e.at, e.turn_id, e.claims,
        e.expires_at, arguments=arguments,
    )  # fmt: skip


def evolve_call(call: CallRecord, event: ev.DomainEvent) -> CallRecord:
    match event:
        case ev.ToolOutputRecorded():
            return changed(call, state=next_state(call, type(event)), closed_at=event.at, digest=event.digest)
        case ev.ToolCallStarted():
            state = next_state(call, type(event))
            return changed(call, state=state, claimed=True, since=event.at, turn_id=event.turn_id)
        case ev.ToolCallAborted():
            state = next_state(call, type(event))
            return changed(call, state=state, closed_at=event.at, reason=event.reason, outcome=event.outcome)
        case ev.ToolCallDetached():
            return changed(call, state=next_state(call, type(event)), claims=False)
        case ev.RetryScheduled():
            return changed(call, retry_at=event.due_at)
        case ev.LateOutputRecorded():
            if call.state != "aborted" or call.digest is not None:
                raise refusal(call, AlreadyAnswered)
            return changed(call, digest=event.digest)
        case ev.TurnBegan():
            return changed(call, turn_id=event.turn_id, claims=call.claims and event.claims)
    return call
