"""Erasing a person: their conversations, and what other people's forks have copied of those."""

from __future__ import annotations

from collections.abc import Iterator

from turnlog.domain.descent import Link
from turnlog.domain.errors import CorruptLog
from turnlog.domain.results import Receipt
from turnlog.services.context import Caller, Context
from turnlog.services.engine import Engine
from turnlog.services.removal.copied_part import CopiedPart, lost_spans
from turnlog.services.removal.erasure import erase_household, relink
from turnlog.storage.codec import decode
from turnlog.storage.database import Transaction
from turnlog.storage.event_log import EventLog
from turnlog.storage.overwrite import Redactor, overwrite
from turnlog.storage.queries.families import Families, Member
from turnlog.storage.rebuild import holding

_AT_ONCE = 100


def erase_person(engine: Engine, caller: Caller, person: str) -> Iterator[Receipt | str]:
    """Yield the receipt of each conversation that goes, and the stream of each fork that loses what it copied.

    Each step is one transaction, and leaves a link to the person in whatever has copied from that conversation. So
    the index always has what is left to do, after a crash too, and beside any other fork or erasure.
    """
    families = Families(engine.database)

    def is_theirs(tx: Transaction, household: list[Member]) -> bool:
        return household[0].person == person

    while members := families.of_person(caller.tenant, person, _AT_ONCE):
        is_stuck = True
        for member in members:
            if member.person == person:
                receipts = erase_household(engine, Context(caller, member.id), is_theirs)
                is_stuck &= not receipts
                yield from receipts
            elif member.link_to_person(person) and _cut(engine, member.stream, person, caller.actor):
                is_stuck = False
                yield member.stream
        if is_stuck and families.of_person(caller.tenant, person, _AT_ONCE) == members:
            raise CorruptLog("The index of owners lists conversations that are not theirs. Run `turnlog rebuild`.")


def _cut(engine: Engine, stream: str, person: str, actor: str) -> bool:
    """Take out of somebody else's fork what it copied from the person."""
    with engine.database.transaction() as tx, holding(tx, stream):
        conversation = engine.app.held(tx, stream, actor)
        fork = Member.of(stream, conversation.state)
        if fork.person == person or (link := fork.link_to_person(person)) is None:
            return False
        for other in Families(tx).locked_below(fork):
            if copied := min(link.borrowed, max(down.shared for down in other.links_to(fork))):
                relink(engine, tx, other.stream, other.descent.adding([Link("person", person, borrowed=copied)]), actor)
        events = map(decode, EventLog(tx).all_rows(stream, link.borrowed + 1, attachments=False))
        overwrite(engine.app, tx, conversation, CopiedPart(person, lost_spans(events, fork.owner)), Redactor(actor))
    engine.note_commit(conversation)
    return True
