"""Erasing a conversation."""

from __future__ import annotations

import secrets

from turnlog.domain import commands as c
from turnlog.domain.results import Receipt
from turnlog.domain.times import to_datetime
from turnlog.services.engine import Context, Engine, answer_for
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.storage.recorder import keys_of
from turnlog.storage.statements import ANSWERS, ERASED, ERASURES, EVENTS


@operation("DELETE", CONVERSATION, "admin", c.Nothing, Receipt)
def erase(engine: Engine, context: Context, command: c.Nothing) -> Receipt:
    """Delete a conversation's events, projections and idempotency records. Its id may then be used again."""
    engine.first_answer(context)  # refuses a key that one of the conversation's writes has used
    outliving = _outliving(context)
    receipt: Receipt | None = engine.first_answer(outliving) or delete(engine, context)
    engine.database.scrub()
    if receipt is None and (receipt := engine.first_answer(outliving)) is None:
        raise engine.unknown(context)
    return receipt


def delete(engine: Engine, context: Context, *, idle_since: int | None = None) -> Receipt | None:
    """Delete the rows, unless there are none or the conversation has been used since `idle_since`."""
    keys, actor = keys_of(context.stream), context.caller.actor
    with engine.database.transaction() as tx:
        if not tx.query("lock_head" if idle_since is None else "lock_idle_head", keys | {"cutoff": idle_since}):
            return None
        tx.execute("keep_position", {})
        deleted = {table: tx.execute(f"delete_{table.name}", keys) for table in ERASED}
        (now,) = tx.query("select_clock", {})[0]
        receipt = Receipt(secrets.token_hex(12), context.conversation_id, to_datetime(now), actor, deleted[EVENTS])
        tx.insert(ERASURES, keys["tenant"], keys["conversation"], [(receipt.receipt_id, now, actor, receipt.events)])
        if (answer := answer_for(context, receipt, now)) is not None:
            tx.insert(ANSWERS, keys["tenant"], _outliving(context).conversation_id, [answer])
    engine.forget(context.stream)
    return receipt


def _outliving(context: Context) -> Context:
    """Where an erasure's own key is kept: under an id that no conversation can have, so that no erasure drops it."""
    return context._replace(conversation_id="\t" + context.conversation_id)
