"""Beginning and ending turns."""

from __future__ import annotations

from turnlog.domain import events as ev
from turnlog.domain.commands import BeginTurn
from turnlog.domain.conversation import TurnRecord
from turnlog.domain.decision import Decision
from turnlog.domain.errors import TurnInProgress
from turnlog.domain.repair_scopes import interrupt, repair_own_turn, repair_stale


def begin_turn(d: Decision, command: BeginTurn) -> TurnRecord:
    """Take the conversation's lease. Waiting is up to the caller, so here `wait` is refused like `reject`."""
    origin, heirs = None, set()
    if command.resume is not None:
        origin, heirs = d.turn_began(command.resume).origin or command.resume, {command.resume}
    if (live := d.live_turn) is not None and command.on_busy != "interrupt":
        raise TurnInProgress(
            f"Turn {live.id} holds this conversation's lease. Try later, or set on_busy to wait or interrupt."
        )

    if d.turn is not None and d.turn.origin == origin:
        # A resumer may have died too, after its caller last heard a turn id.
        heirs.add(d.turn.id)
        d.emit(ev.TurnEnded, turn_id=d.turn.id, reason="resumed", actor=d.actor)
    elif live is not None:
        interrupt(d, live.id)
    adopted = tuple(call.key for call in d.open_calls if call.turn_id in heirs)
    repair_stale(d, spare=adopted)

    began = d.emit(
        ev.TurnBegan, turn_id=d.mint("turn"), actor=d.actor, lease_seconds=command.lease_seconds,
        claims=command.claims, resumable_for=command.resumable_for, resumes=command.resume, origin=origin,
        adopted=adopted,
    )  # fmt: skip
    turn = d.own_turn(began.turn_id)
    d.renew(turn)
    return turn


def end_turn(d: Decision, turn_id: str) -> None:
    """Run own-turn repair and give up the lease. For a turn that has ended, nothing is left to do."""
    if d.turn is None or d.turn.id != turn_id:
        d.turn_began(turn_id)
        return
    repair_own_turn(d, turn_id, None)
    d.emit(ev.TurnEnded, turn_id=turn_id, reason="ended", actor=d.actor)
