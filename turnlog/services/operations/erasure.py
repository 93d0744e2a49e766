"""Erasing a conversation, or all of a person's."""

from __future__ import annotations

from dataclasses import dataclass

from turnlog.domain import commands as c
from turnlog.domain.errors import OnHold
from turnlog.domain.results import Receipt
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.removal.erasure import erase_household
from turnlog.services.removal.holds import stopped_by
from turnlog.services.removal.people import erase_person
from turnlog.services.search.indexer import drop_deleted_terms
from turnlog.storage.queries.erasure import outliving

LISTED = 1000


@dataclass(frozen=True, slots=True)
class OwnerReceipt:
    """Proof that a person's conversations were erased. Each has a receipt of its own."""

    conversations: int
    events: int
    receipts: list[Receipt]  # the first 1,000
    forks: int = 0  # other people's, which have lost the part that they copied


@operation("DELETE", CONVERSATION, "admin", c.Nothing, Receipt)
def erase(engine: Engine, context: Context, command: c.Nothing) -> Receipt:
    """Delete all that is stored of a conversation, and of its children that have no owner of their own."""
    context.first_answer(engine.log)  # refuses a key that one of the conversation's writes has used
    afterwards = context._replace(conversation_id=outliving(context.conversation_id))
    receipt: Receipt | None = afterwards.first_answer(engine.log) or next(iter(erase_household(engine, context)), None)
    engine.database.scrub()
    if receipt is None and (receipt := afterwards.first_answer(engine.log)) is None:
        raise engine.unknown(context)
    return receipt


@operation("DELETE", "/v1/owners/{owner}", "admin", c.Nothing, OwnerReceipt)
def erase_owner(engine: Engine, context: Context, command: c.Nothing) -> OwnerReceipt:
    """Erase an owner's conversations, and what other people's forks copied of them. It is safe to repeat."""
    listed: list[Receipt] = []
    conversations = events = forks = 0
    try:
        for done in erase_person(engine, context.caller, context.conversation_id):
            if isinstance(done, Receipt):
                conversations, events = conversations + 1, events + done.events
                listed += [done][: LISTED - len(listed)]
            else:
                forks += 1
    except OnHold as error:
        if conversations or forks:
            raise stopped_by(engine, error, f"erased {conversations} conversation(s) and cut {forks} fork(s)") from None
        raise
    drop_deleted_terms(engine.database)
    engine.database.scrub()
    return OwnerReceipt(conversations, events, listed, forks)
