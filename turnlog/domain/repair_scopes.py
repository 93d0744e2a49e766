"""Aborting calls: one by name, or many under a repair scope."""

from __future__ import annotations

from collections.abc import Collection

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.decision import Decision
from turnlog.domain.texts import abort_text
from turnlog.domain.tool_calls import CallRecord, next_state


def abort(
    d: Decision,
    call: CallRecord,
    reason: ev.Reason,
    scope: ev.Scope,
    *,
    outcome: ev.Outcome | None = None,
    note: str | None = None,
) -> CallRecord:
    """Close a call with a text that says why, and whether the tool may have run."""
    next_state(call, ev.ToolCallAborted)
    if outcome is None:
        known = not call.claimed and not call.hosted and (call.claims or reason == "denied")
        outcome = "not_run" if known else "unknown"
    text = abort_text(reason, outcome, note)
    entry = None if call.hosted else d.rules.write_output(call, text, True)
    message = None if entry is None else jsonio.dumps(entry.message)
    d.emit(
        ev.ToolCallAborted, key=call.key, format=call.format, message=message, is_error=True, built=True,
        verbatim=is_verbatim(entry is not None and entry.verbatim, message),
        reason=reason, scope=scope, actor=d.actor, outcome=outcome, text=text,
    )  # fmt: skip
    return d.changed[call.key]


def is_verbatim(by_format: bool, message: bytes | None) -> bool:
    """A message that needed exact JSON may hold a lone surrogate, which rendering replaces."""
    return by_format and message is not None and message[:1] != jsonio.EXACT


def abort_named(
    d: Decision,
    call: CallRecord,
    reason: ev.Reason,
    *,
    turn_id: str | None,
    never_ran: bool,
    note: str | None,
    overrides: bool,
) -> CallRecord:
    """Abort one call. Under a live lease that is for the lease's holder, or for an admin who `overrides` it."""
    if call.state == "aborted":
        return call
    next_state(call, ev.ToolCallAborted)
    scope: ev.Scope = "named"
    refusal = call.state == "waiting" and reason == "denied"  # a person's answer, not an intrusion
    if _is_leased_to_another(d, call, turn_id) and not refusal:
        if d.live_turn is None:
            repair_stale(d, spare=(call.key,))
        elif overrides:
            scope = "admin"
        else:
            d.require_floor(turn_id, "aborting its call")
    if call.state == "detached" and not call.hosted:
        drop_hosted_calls(d)  # its abort reaches the model as a new message
    owner = turn_id == call.turn_id
    return abort(d, call, reason, scope, outcome="not_run" if never_ran and owner else None, note=note)


def repair_own_turn(d: Decision, turn_id: str | None, response_ids: Collection[str] | None) -> None:
    """Abort, at any age, the open calls of these responses, or of the turn if none are listed."""
    lapsed = False
    for call in d.open_calls:
        own = call.turn_id == turn_id if response_ids is None else call.response_id in response_ids
        if not own:
            continue
        if call.state == "waiting":
            _expire(d, call, "own_turn")
        elif not _is_leased_to_another(d, call, turn_id):
            abort(d, call, "cancelled", "own_turn")
        elif d.live_turn is None:
            abort(d, call, "cancelled", "own_turn")
            lapsed = True
    if lapsed:
        repair_stale(d)  # the lease has run out, and the first repair ends its turn


def repair_stale(
    d: Decision,
    *,
    older_than: int | None = None,
    caller: str | None = None,
    patient: bool = False,
    spare: Collection[str] = (),
) -> None:
    """End a turn whose lease has run out, and abort the calls that nobody is working on.

    The `caller`'s own turn is plainly alive. A `patient` repair, the reaper's, waits for a resumable turn.
    """
    if (turn := d.turn) is not None and turn.id != caller:
        grace = turn.resumable_for if patient else 0
        if d.now >= d.lease_until + grace:
            d.emit(ev.TurnEnded, turn_id=turn.id, reason="expired", actor=d.actor)
    age = d.rules.stale_after if older_than is None else older_than
    for call in d.open_calls:
        if call.key in spare:
            continue
        if call.state == "waiting":
            _expire(d, call, "stale")
        elif _is_stale(d, call, age):
            abort(d, call, "hanging", "stale")


def interrupt(d: Decision, turn_id: str) -> None:
    """End a live turn for the sake of a new one."""
    d.emit(ev.TurnEnded, turn_id=turn_id, reason="interrupted", actor=d.actor)
    for call in d.open_calls:
        if call.turn_id == turn_id and call.state != "waiting":
            abort(d, call, "replaced", "interrupt")


def drop_hosted_calls(d: Decision) -> None:
    """Give up the provider's own unfinished calls, since no text may stand between one and its result."""
    for call in list(d.calls.values()):
        if call.hosted:
            abort(d, call, "replaced", "user_message")


def has_expired(d: Decision, call: CallRecord) -> bool:
    return call.state == "waiting" and call.expires_at is not None and d.now > call.expires_at


def _expire(d: Decision, call: CallRecord, scope: ev.Scope) -> None:
    if has_expired(d, call):
        abort(d, call, "expired", scope)


def _is_stale(d: Decision, call: CallRecord, age: int) -> bool:
    if call.retry_at is not None and d.now < call.retry_at:
        return False
    if call.turn_id is None:
        return d.now - call.since > age
    return d.turn is None or d.turn.id != call.turn_id


def _is_leased_to_another(d: Decision, call: CallRecord, turn_id: str | None) -> bool:
    return d.turn is not None and call.turn_id == d.turn.id and turn_id != d.turn.id
