"""Erasing a conversation."""

from __future__ import annotations

from turnlog.domain import commands as c
from turnlog.domain.results import Receipt
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.storage.queries.erasure import ErasureQueries, outliving


@operation("DELETE", CONVERSATION, "admin", c.Nothing, Receipt)
def erase(engine: Engine, context: Context, command: c.Nothing) -> Receipt:
    """Delete a conversation's events, projections and idempotency records. Its id may then be used again."""
    context.first_answer(engine.log)  # refuses a key that one of the conversation's writes has used
    afterwards = context._replace(conversation_id=outliving(context.conversation_id))
    receipt: Receipt | None = afterwards.first_answer(engine.log) or delete(engine, context)
    engine.database.scrub()
    if receipt is None and (receipt := afterwards.first_answer(engine.log)) is None:
        raise engine.unknown(context)
    return receipt


def delete(engine: Engine, context: Context, *, idle_since: int | None = None) -> Receipt | None:
    """Delete the rows, unless there are none or the conversation has been used since `idle_since`."""
    receipt = ErasureQueries(engine.database).erase(context.stream, context.caller.actor, context.answer, idle_since)
    engine.forget(context.stream)
    return receipt
