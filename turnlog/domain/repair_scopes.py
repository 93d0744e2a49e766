"""Who may abort what. This is the one place that says so.

There are two scopes of repair:

- `own_turn`: the request that made the calls may abort them at any age. It knows that it will not answer them.
- `stale`: anyone else (the reaper, an admin, a new turn, a new user message) may abort only what nobody is working
  on. That is a call whose turn or job has let its lease run out, or a call with no lease that is older than
  `stale_after`.

Neither touches a call under someone else's live lease, nor one that waits for a person or runs in the background
until its own `expires_at`. The other ways to close a call are each somebody's explicit act:

- `named`: aborting one call by name. Under a live lease that is for the lease's holder. A person may always deny
  a waiting call.
- `admin`: the same, over a live lease.
- `interrupt`: a new turn that ends the live one aborts that turn's calls, except those that wait.
- `user_message`: a new user message replaces the calls that wait for a person, and the provider's own.
- a stop: it voids the approvals that an agent or a sub-agent waits for, by name.
- an agent that finishes or is given up aborts, as its own, the approved calls that it has not claimed.
- moving on: a run that stores a later message aborts, by name, the calls that it leaves behind.
- `rewind` and `fork`: these close the calls that they cut off or copy.

An abort's outcome is `unknown` unless it is known that the tool did not run.

Every function here only judges. The aggregate turns what they return into events.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from turnlog.domain import events as ev
from turnlog.domain.errors import TurnInProgress
from turnlog.domain.ids import minted_version
from turnlog.domain.state import State
from turnlog.domain.tool_calls import OPEN, CallRecord
from turnlog.domain.turns import TurnRecord

# Begins the id of a response whose tools cannot have run unclaimed.
WATCHED = "watched_"


class Situation(NamedTuple):
    """A conversation at one moment."""

    state: State
    lease_until: int  # of the turn that has not ended
    now: int

    @property
    def live_turn(self) -> TurnRecord | None:
        return self.state.turn if self.now < self.lease_until else None


class Holder(NamedTuple):
    """The leases and claims that a caller can show."""

    turn_id: str | None = None
    claim_id: str | None = None


class Abort(NamedTuple):
    call: CallRecord
    reason: ev.Reason
    scope: ev.Scope
    outcome: ev.Outcome


def own_turn(at: Situation, turn_id: str | None, response_ids: Collection[str] | None) -> list[Abort]:
    """The open calls of these responses, or of the turn if none are listed, at any age."""
    aborts = []
    for call in at.state.open_calls:
        is_own = call.turn_id == turn_id if response_ids is None else call.response_id in response_ids
        if not is_own or is_under_another_lease(at, call, Holder(turn_id)):
            continue
        if at.state.was_stopped(call):
            aborts.append(_abort(call, "stopped", "own_turn"))
        elif call.state != "waiting":
            aborts.append(_abort(call, "hanging" if _is_an_adopted_claim(call) else "cancelled", "own_turn"))
        elif has_expired(call, at.now):
            aborts.append(_abort(call, "expired", "own_turn"))
    return aborts


def stale(
    at: Situation, age: int, *, caller: str | None = None, patient: bool = False, spare: Collection[str] = ()
) -> tuple[TurnRecord | None, list[Abort]]:
    """The turn whose lease has run out, if any, and the calls that nobody is working on.

    The `caller`'s own turn is plainly alive. A `patient` repair, the reaper's, waits while a turn or a job can
    still be resumed.
    """
    turn, dead = at.state.turn, None
    if turn is not None and turn.id != caller and at.now >= at.lease_until + turn.resumable_for * patient:
        turn, dead = None, turn
    aborts = []
    for call in at.state.calls.values():
        if call.key in spare:
            continue
        if dead is not None and at.state.was_stopped(call):
            aborts.append(_abort(call, "stopped", "stale"))
        elif has_expired(call, at.now):
            aborts.append(_abort(call, "expired", "stale"))
        elif _is_abandoned(call, turn, at.now, age, patient):
            aborts.append(_abort(call, "hanging", "stale"))
    return dead, aborts


def named(
    at: Situation, call: CallRecord, reason: ev.Reason, holder: Holder, *, ran: bool | None, overrides: bool
) -> Abort:
    """One call, for a caller that may know whether it `ran`: False if it never did, and True if it may have."""
    scope: ev.Scope = "named"
    if not is_denial(call, reason) and is_under_another_lease(at, call, holder):
        if not overrides:
            lease = "A turn is live, so aborting its call needs its turn_id"
            job = "A job is running this call, so aborting it needs that job's claim_id"
            raise TurnInProgress(f"{lease if call.lease is None else job}. Send that, or wait for it to end.")
        scope = "admin"
    elif ran and reason == "hanging" and call.turn_id == holder.turn_id and _is_an_adopted_claim(call):
        scope = "own_turn"
    abort = _abort(call, reason, scope)
    if ran:
        return abort._replace(outcome="unknown")
    knows = owns(holder, call) and not (call.released and call.turn_id is None)  # an earlier worker may have run it
    return abort._replace(outcome="not_run") if ran is False and knows and not call.may_yet_run(at.now) else abort


def stale_as_of(at: Situation, moment: int, age: int) -> tuple[str | None, set[str]]:
    """The turn and the calls to spare, if a repair is to close only what was already stale at an earlier moment."""
    dead, aborts = stale(at._replace(now=moment), age)
    seen = {abort.call.key for abort in aborts if abort.call.since <= moment}
    turn = at.state.turn
    return turn.id if turn is not None and dead is None else None, at.state.calls.keys() - seen


def operator_reasons(at: Situation, call: CallRecord) -> list[ev.Reason]:
    """The reasons that an operator may give. `hanging` says that the turn stopped, which is false under a lease."""
    if call.state == "waiting":
        return ["denied", "cancelled"]
    is_alive = call.state == "detached" or is_under_another_lease(at, call, Holder())
    return ["cancelled"] if is_alive else ["cancelled", "hanging"]


def left_behind(call: CallRecord, turn_id: str | None) -> Abort | None:
    """How a run ends an open call as it moves on. None if the call is someone else's to answer."""
    untouched = call.response_id.startswith(WATCHED) and not (call.claimed or call.released)
    outcome: ev.Outcome = "not_run" if untouched else "unknown"
    if call.state == "waiting":
        return Abort(call, "replaced", "named", outcome)
    is_own = call.state in OPEN and turn_id is not None and call.turn_id == turn_id
    return Abort(call, "cancelled", "named", outcome) if is_own else None


def passed_over(call: CallRecord) -> Abort | None:
    """How a call ends if a list holds it and goes on without its output. A claim or a turn protects it."""
    return Abort(call, "hanging", "named", "unknown") if call.state == "issued" and call.turn_id is None else None


def interrupted(at: Situation, turn: TurnRecord, reason: ev.Reason = "replaced") -> list[Abort]:
    reason = "stopped" if turn.cancelled else reason
    calls = [call for call in at.state.open_calls if call.turn_id == turn.id]
    return [_abort(call, reason, "interrupt") for call in calls if call.state != "waiting" or turn.cancelled]


def unanswered_approvals(state: State, spare: Collection[str]) -> list[Abort]:
    """The waiting calls, when the user sends a message in place of an answer."""
    waiting = [call for call in state.calls.values() if call.state == "waiting" and call.key not in spare]
    return [_abort(call, "replaced", "user_message") for call in waiting]


def stopped_approvals(state: State) -> list[Abort]:
    """The waiting calls that a stop voids though their turn has ended: an agent's, and any that involve a sub-agent."""
    is_child = state.agenda is not None and state.agenda.works_for is not None
    waiting = [call for call in state.calls.values() if call.state == "waiting" and not state.was_stopped(call)]
    return [_abort(call, "stopped", "named") for call in waiting if is_child or call.agent or call.children]


def unused_approvals(state: State) -> list[Abort]:
    """The approved calls that an agent has left unclaimed, if no other decision will bring it back to them."""
    waiting = [call for call in state.calls.values() if call.state == "waiting"]
    if not all(call.may_start for call in waiting) or (state.agenda and state.agenda.has_a_run_to_resume):
        return []
    return [_abort(call, "cancelled", "own_turn") for call in waiting if call.agent]


def hosted(state: State) -> list[Abort]:
    """The provider's own unfinished calls, since no text may stand between one and its result."""
    return [_abort(call, "replaced", "user_message") for call in state.calls.values() if call.hosted]


def rewound(calls: Iterable[CallRecord]) -> list[Abort]:
    return [_abort(call, "cancelled", "rewind") for call in calls]


def forked(state: State) -> list[Abort]:
    """What was under way belongs to the source, which may yet run it."""
    background = [call for call in state.recalled.values() if call.state == "detached"]  # the state holds none
    held = [call for call in state.calls.values() if call.state != "detached" or not call.hosted]
    under_way = sorted(held + background)
    return [Abort(call, "cancelled", "fork", "unknown") for call in under_way]


def cut_off(calls: Iterable[CallRecord]) -> list[Abort]:
    """Calls with broken arguments, in the commit that issues them, so that nobody can have run them."""
    return [Abort(call, "invalid_arguments", "named", "not_run") for call in calls]


def asks_a_reconciler(scope: ev.Scope, reason: ev.Reason) -> bool:
    """Say whether an abort is of a call whose worker is gone, so that its tool's reconciler is asked first."""
    return scope == "stale" or (scope, reason) == ("own_turn", "hanging")


def is_denial(call: CallRecord, reason: ev.Reason) -> bool:
    """A person's answer to a waiting call is no intrusion on any lease."""
    return call.state == "waiting" and reason == "denied"


def is_under_another_lease(at: Situation, call: CallRecord, holder: Holder) -> bool:
    if (until := call.lease_until) is not None:
        return at.now < until and holder.claim_id != call.claim_id
    live = at.live_turn
    return live is not None and call.turn_id == live.id and holder.turn_id != live.id


def owns(holder: Holder, call: CallRecord) -> bool:
    """Say whether the holder is the one who would run the call. Having no turn proves nothing about a claim."""
    if call.claimed and call.turn_id is None:
        return holder.claim_id is not None and holder.claim_id == call.claim_id
    return holder.turn_id == call.turn_id


def has_expired(call: CallRecord, now: int) -> bool:
    has_deadline = call.state in ("waiting", "detached") and call.lease is None  # a job goes by its lease instead
    return has_deadline and call.expires_at is not None and now > call.expires_at


def _is_an_adopted_claim(call: CallRecord) -> bool:
    """Say whether a turn has taken the call over from the one that claimed it."""
    claimed_at = minted_version(call.claim_id or "")
    return claimed_at is not None and claimed_at < (minted_version(call.turn_id or "") or 0)


def _is_abandoned(call: CallRecord, turn: TurnRecord | None, now: int, age: int, patient: bool) -> bool:
    if call.retry_at is not None and now < call.retry_at:
        return False
    if (until := call.lease_until) is not None:
        # A background job blocks nobody, so nobody has a reason to hurry its redelivery.
        return now >= until + call.resumable_for * (patient or call.state == "detached")
    if call.state in ("waiting", "detached"):
        return False
    if call.turn_id is None:
        return now - max(call.since, call.retry_at or 0) > age
    return turn is None or turn.id != call.turn_id


def _abort(call: CallRecord, reason: ev.Reason, scope: ev.Scope) -> Abort:
    untouched = not (call.claimed or call.released or call.hosted)
    needed_a_claim = call.claims or call.state == "waiting" or reason == "denied"
    return Abort(call, reason, scope, "not_run" if untouched and needed_a_claim else "unknown")
