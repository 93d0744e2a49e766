"""Beginning, ending and stopping a turn."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from turnlog.domain import answering
from turnlog.domain import commands as c
from turnlog.domain import results as r
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import TurnInProgress, UnknownConversation
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, TURN, R, operation
from turnlog.services.operations.inputs import read_append
from turnlog.services.operations.presenters import (
    open_calls_of,
    report_calls,
)
from turnlog.storage.queries.families import Families


@operation("POST", CONVERSATION + "/turns", "writer", c.BeginTurn, r.TurnResult)
def begin_turn(engine: Engine, context: Context, command: c.BeginTurn) -> r.TurnResult:
    """Run stale repair, and take the conversation's lease."""
    entries = read_append(engine, command.format, command.messages)

    def act(conversation: ConversationAggregate) -> r.TurnResult:
        begun = answering.begin(conversation, command)
        if entries:
            fields = {"format": command.format, "messages": command.messages, "turn_id": begun.turn.turn_id}
            conversation.append(c.checked(c.Append, fields), entries)
        return begun_result(conversation, begun)

    return engine.decide(context, act, creates=command.takes is None)


def pauses(on_busy: str, wait_seconds: float) -> Iterator[float]:
    """Yield the sleeps between tries to begin a turn. The caller sleeps, so that no pooled thread has to."""
    try:
        deadline, pause = time.monotonic() + float(wait_seconds), 0.01
    except (TypeError, ValueError):  # the try that follows refuses it by name
        return
    while on_busy == "wait" and (left := deadline - time.monotonic()) > 0:
        yield min(pause, left)
        pause = min(pause * 1.5, 0.25)


def block_for_turn(begin: Callable[[], R], on_busy: str, wait_seconds: float) -> R:
    for pause in pauses(on_busy, wait_seconds):
        try:
            return begin()
        except TurnInProgress:
            time.sleep(pause)
    return begin()


@operation("POST", TURN + "/end", "writer", c.Nothing, r.TurnResult)
def end_turn(engine: Engine, context: Context, command: c.Nothing) -> r.TurnResult:
    """Run own-turn repair, and give up the lease. Ending a turn twice is harmless."""

    return ending(engine, context, lambda conversation: conversation.end_turn(context.target))


@operation("POST", TURN + "/leave", "writer", c.LeaveTurn, r.TurnResult)
def leave_turn(engine: Engine, context: Context, command: c.LeaveTurn) -> r.TurnResult:
    """Give up the lease at once, and leave the turn's calls open, so that another turn can resume it."""
    return ending(engine, context, lambda conversation: conversation.leave_turn(context.target, command))


def ending(engine: Engine, context: Context, end: Callable[[ConversationAggregate], None]) -> r.TurnResult:
    def act(conversation: ConversationAggregate) -> r.TurnResult:
        version = conversation.version
        end(conversation)
        return _turn_result(conversation, context.target, 0, had_ended=conversation.version == version)

    return engine.decide(context, act)


def begun_result(conversation: ConversationAggregate, begun: answering.Begun) -> r.TurnResult:
    turn, previous = begun.turn, conversation.head.state.last_turn
    more = {"previous_turn_id": previous, "resumes": turn.resumes, "context": begun.context}
    return _turn_result(conversation, turn.turn_id, turn.lease_seconds, **more)


def _turn_result(conversation: ConversationAggregate, turn_id: str, lease_seconds: float, **more: Any) -> r.TurnResult:
    aborted = report_calls(conversation.id, conversation.aborted)
    return r.TurnResult(turn_id, conversation.version, lease_seconds, aborted, open_calls_of(conversation), **more)


@dataclass(frozen=True, slots=True)
class CancelResult:
    turn_id: str | None  # the turn that was asked to stop; None if there was none
    children: list[str]  # the ids of the child conversations whose turns were asked to stop too


@operation("POST", CONVERSATION + "/cancel", "writer", c.Nothing, CancelResult)
def cancel(engine: Engine, context: Context, command: c.Nothing) -> CancelResult:
    """Stop the conversation's turn, and those of its children. Forks go on. The inbox waits for the next input."""

    def stop(conversation_id: str) -> str | None:
        turn = engine.decide(Context(context.caller, conversation_id), ConversationAggregate.cancel)
        return None if turn is None else turn.id

    def stop_all() -> CancelResult:
        result = CancelResult(stop(context.conversation_id), [])
        for child in islice(Families(engine.database).children(context.stream), 1, None):
            with suppress(UnknownConversation):
                if stop(child.id) is not None:
                    result.children.append(child.id)
        return result

    return engine.once(context, stop_all)
