"""Stopping a turn from any process."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from turnlog.domain import commands as c
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import UnknownConversation
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.storage.queries.details import DetailQueries


@dataclass(frozen=True, slots=True)
class CancelResult:
    turn_id: str | None  # the turn that was asked to stop; None if there was none
    children: list[str]  # the ids of the child conversations whose turns were asked to stop too


@operation("POST", CONVERSATION + "/cancel", "writer", c.Nothing, CancelResult)
def cancel(engine: Engine, context: Context, command: c.Nothing) -> CancelResult:
    """Stop the conversation's turn, and those of its children. Forks go on."""

    def stop(conversation_id: str) -> str | None:
        turn = engine.decide(Context(context.caller, conversation_id), ConversationAggregate.cancel)
        return None if turn is None else turn.id

    def stop_all() -> CancelResult:
        family = DetailQueries(engine.database).family(context.caller.tenant, context.conversation_id, forks=False)
        result = CancelResult(stop(next(family)), [])
        for child in family:
            with suppress(UnknownConversation):
                if stop(child) is not None:
                    result.children.append(child)
        return result

    return engine.once(context, stop_all)
