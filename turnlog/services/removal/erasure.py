"""Erasing a conversation together with the children that have no owner of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.descent import Descent
from turnlog.domain.results import Receipt
from turnlog.domain.times import from_datetime
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.sub_agents import CallPlace, abort_caller, caller_of
from turnlog.storage.database import Transaction, stream_id
from turnlog.storage.queries.erasure import delete, outliving
from turnlog.storage.queries.families import Families, Member
from turnlog.storage.queries.holds import Holds
from turnlog.storage.rebuild import holding
from turnlog.storage.tables import ANSWERS

Check = Callable[[Transaction, list[Member]], bool]


def erase_household(engine: Engine, context: Context, may_go: Check | None = None) -> list[Receipt]:
    """Erase all in one transaction, unless `may_go` objects under their locks. The conversation's receipt is first.

    Raises `OnHold` if a hold covers any of them.
    """
    actor, receipts, touched = context.caller.actor, list[Receipt](), dict[str, Member]()
    with engine.database.transaction() as tx, ExitStack() as locks:
        families, parent = Families(tx), None
        if (above := families.parent_of(context.stream)) is not None:  # its call may be aborted, and locks go downwards
            locks.enter_context(holding(tx, stream_id(context.caller.tenant, above)))
        if (root := families.locked(context.stream)) is None:
            return []
        household = families.household(root, lock=True)
        if may_go is not None and not may_go(tx, household):
            return []
        Holds(tx).require_none(household)
        if root.descent.parent and (caller := caller_of(engine.app.held(tx, root.stream, actor).state)):
            parent = _abort_caller(engine, tx, context, caller)
        for member in reversed(household):
            member = touched.setdefault(member.stream, member)  # one that went before may have handed it links
            touched |= {heir.stream: heir for heir in _hand_on_links(engine, tx, member, actor)}
            receipts.insert(0, delete(engine.database, tx, member.stream, actor))
        receipts[0] = replace(receipts[0], children=len(receipts) - 1)
        if (answer := context.answer(receipts[0], from_datetime(receipts[0].erased_at))) is not None:
            tx.insert(ANSWERS, context.caller.tenant, outliving(context.conversation_id), [answer])
    for stream in touched:
        engine.forget(stream)
    if parent is not None:
        engine.note_commit(parent)
    return receipts


def _abort_caller(engine: Engine, tx: Transaction, erased: Context, caller: CallPlace) -> ConversationAggregate | None:
    stream = stream_id(erased.caller.tenant, caller.conversation_id)
    if (member := Families(tx).locked(stream)) is None or not member.is_readable:
        return None
    abort_caller(parent := engine.app.held(tx, stream, erased.caller.actor), caller)
    engine.app.save_held(tx, parent)
    return parent


def _hand_on_links(engine: Engine, tx: Transaction, erased: Member, actor: str) -> Iterator[Member]:
    """Give a conversation's links to those that link to it, and yield those as they now are."""
    for other in Families(tx).locked_below(erased):
        has_owner = other.owner is not None
        descent = other.descent.past(other.links_to(erased), erased.descent, erased.owner, has_owner=has_owner)
        heir = other._replace(descent=descent.without(descent.to(other.id)))
        relink(engine, tx, heir.stream, heir.descent, actor)
        yield heir


def relink(engine: Engine, tx: Transaction, stream: str, descent: Descent, actor: str) -> None:
    conversation = engine.app.held(tx, stream, actor)
    conversation.relink(descent)
    engine.app.save_held(tx, conversation)
