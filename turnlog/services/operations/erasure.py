"""Erasing a conversation, or all of a person's."""

from __future__ import annotations

from dataclasses import dataclass

from turnlog.domain import commands as c
from turnlog.domain.errors import CorruptLog
from turnlog.domain.results import Receipt
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.storage.queries.details import DetailQueries
from turnlog.storage.queries.erasure import ErasureQueries, outliving

LISTED = 1000


@dataclass(frozen=True, slots=True)
class OwnerReceipt:
    """Proof that a person's conversations were erased. Each has a receipt of its own."""

    conversations: int
    events: int
    receipts: list[Receipt]  # the first 1,000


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


@operation("DELETE", "/v1/owners/{owner}", "admin", c.Nothing, OwnerReceipt)
def erase_owner(engine: Engine, context: Context, command: c.Nothing) -> OwnerReceipt:
    """Erase an owner's conversations, with their forks and children. It is safe to repeat."""
    caller, owner, queries = context.caller, context.conversation_id, DetailQueries(engine.database)
    listed: list[Receipt] = []
    conversations = events = 0
    while owned := queries.owned(caller.tenant, owner, 100):
        erased_before = conversations
        for root in owned:
            # Children go first, so that a crash leaves none that a repeat could not find.
            for id in reversed(list(queries.family(caller.tenant, root, forks=True))):
                if (receipt := delete(engine, Context(caller, id))) is not None:
                    conversations, events = conversations + 1, events + receipt.events
                    listed += [receipt][: LISTED - len(listed)]
        if conversations == erased_before and queries.owned(caller.tenant, owner, 100) == owned:
            raise CorruptLog("The index of owners lists conversations that have no row. Run `turnlog rebuild`.")
    engine.database.scrub()
    return OwnerReceipt(conversations, events, listed)


def delete(engine: Engine, context: Context, *, idle_since: int | None = None) -> Receipt | None:
    """Delete the rows, unless there are none or the conversation has been used since `idle_since`."""
    receipt = ErasureQueries(engine.database).erase(context.stream, context.caller.actor, context.answer, idle_since)
    engine.forget(context.stream)
    return receipt
