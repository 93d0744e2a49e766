"""Keeping a conversation and its children from any erasure or redaction."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from turnlog.domain import commands as c
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.results import ConversationInfo
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import CONVERSATION, operation
from turnlog.services.operations.reads import read_conversation
from turnlog.services.removal.holds import change_hold, complete_deferred
from turnlog.services.removal.reach import within_reach
from turnlog.services.search.indexer import drop_deleted_terms
from turnlog.storage.database import Transaction
from turnlog.storage.queries.families import Families, Member
from turnlog.storage.queries.holds import Holds, on_hold


class PlaceHold(c.Command):
    reason: Annotated[str, Field(pattern=r"\S", max_length=1000, description="Any reader of the conversation sees it.")]


@operation("POST", CONVERSATION + "/hold", "admin", PlaceHold, ConversationInfo)
def hold(engine: Engine, context: Context, command: PlaceHold) -> ConversationInfo:
    """Keep a conversation and its children from being erased, redacted or purged. It is safe to repeat."""
    change_hold(engine, context, lambda tx, conversation: conversation.hold(command.reason))
    return read_conversation.handler(engine, context, c.Nothing())


@operation("DELETE", CONVERSATION + "/hold", "admin", c.Nothing, ConversationInfo)
def lift_hold(engine: Engine, context: Context, command: c.Nothing) -> ConversationInfo:
    """Lift a conversation's hold, and overwrite the withheld messages that it has kept. It is safe to repeat."""

    def act(tx: Transaction, conversation: ConversationAggregate) -> None:
        member = Member.of(conversation.id, conversation.state)
        if member.retention.held_at is None and (held := Holds(tx).from_others(member)) is not None:
            raise on_hold(member.id, held, "It has no hold of its own to lift.")
        conversation.lift_hold()

    change_hold(engine, context, act)
    for member in within_reach(Families(engine.database), context.stream):
        complete_deferred(engine, member, context.caller.actor)
    drop_deleted_terms(engine.database)
    engine.database.scrub()
    return read_conversation.handler(engine, context, command)
