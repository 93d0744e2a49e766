"""What a loop may put on record of its requests and its tools' attempts."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from turnlog.domain import events as ev
from turnlog.domain.commands import ReportAttempt, ReportRequest
from turnlog.domain.decision import Decision
from turnlog.domain.errors import AlreadyStarted, Conflict, InvalidRequest, quoted
from turnlog.domain.outputs import claim
from turnlog.domain.repair_scopes import abort
from turnlog.domain.times import micros
from turnlog.domain.tool_calls import CallRecord, next_state


def require_known_turn(d: Decision, turn_id: str | None) -> None:
    """A fenced turn may still report: what it spent was spent."""
    if turn_id is not None and (d.turn is None or d.turn.id != turn_id):
        d.turn_began(turn_id)


def require_claim(d: Decision, call: CallRecord, turn_id: str | None) -> None:
    """Refuse unless the call is running, and is this turn's to run."""
    if turn_id is not None:
        d.own_turn(turn_id)
    next_state(call, ev.ToolCallAborted)
    if not call.claimed:
        raise Conflict(f"Call {call.key} has not been claimed. Start it first.")
    if call.turn_id != turn_id:
        raise AlreadyStarted(f"Call {call.key} was claimed by another worker. Do not run it.")


def abort_cut_off(d: Decision, response_id: str | None, call_ids: Collection[str]) -> None:
    """Abort calls in the commit that issues them, so that no crash can leave them to be run."""
    for call in _named(d, response_id, "cut_off", call_ids):
        abort(d, call, "invalid_arguments", "named", outcome="not_run")


def claim_at_once(d: Decision, response_id: str | None, command: ReportRequest) -> list[CallRecord]:
    return [claim(d, call, command.turn_id) for call in _named(d, response_id, "start", command.start)]


def note_attempt(d: Decision, call: CallRecord, command: ReportAttempt, effect_data: Any) -> None:
    d.emit(
        ev.ToolAttemptFinished, key=call.key, name=call.name, outcome=command.outcome, attempt=command.attempt,
        seconds=command.seconds, turn_id=command.turn_id, failure=command.failure, disposition=command.disposition,
        error=command.error,
    )  # fmt: skip
    if command.retry_in_seconds is not None:
        require_claim(d, call, command.turn_id)
        due_at = d.now + micros(command.retry_in_seconds)
        d.emit(ev.RetryScheduled, key=call.key, attempt=command.attempt, due_at=due_at)
    if command.effect is not None:
        d.emit(ev.EffectPublished, key=call.key, name=command.effect, data=effect_data)


def _named(d: Decision, response_id: str | None, field: str, call_ids: Collection[str]) -> list[CallRecord]:
    named = [c for c in d.changed.values() if c.response_id == response_id and (c.call_id or c.name) in call_ids]
    if unknown := set(call_ids) - {call.call_id or call.name for call in named}:
        raise InvalidRequest(f"{field} lists {quoted(min(unknown))}, but no call in these messages has that id.")
    return named
