"""Erasing a person: their conversations, and what other people's forks have copied of those."""

from __future__ import annotations

from collections.abc import Iterator

from turnlog.domain.descent import Link
from turnlog.domain.errors import CorruptLog
from turnlog.domain.results import Receipt
from turnlog.services.context import Caller, Context
from turnlog.services.engine import Engine
from turnlog.services.removal.copied_part import CopiedPart, Loss
from turnlog.services.removal.erasure import erase_household, relink
from turnlog.storage.codec import decode
from turnlog.storage.database import NO_LIMIT, Transaction
from turnlog.storage.event_log import EventLog
from turnlog.storage.overwrite import Redactor, overwrite
from turnlog.storage.queries.families import Families, Member
from turnlog.storage.queries.holds import Holds
from turnlog.storage.rebuild import holding

_AT_ONCE = 100


def erase_person(engine: Engine, caller: Caller, person: str) -> Iterator[Receipt | str]:
    """Yield the receipt of each conversation that goes, and the stream of each fork that loses what it copied.

    Each step is one transaction, and leaves a link to the person in whatever has copied from that conversation. So
    the index always has what is left to do, after a crash too, and beside any other fork or erasure.

    Raises `OnHold` before the first step, or at the one that meets a hold which was placed meanwhile.
    """
    families, holds = Families(engine.database), Holds(engine.database)
    if holds.any_in(caller.tenant):
        holds.require_none(_reached(families, caller.tenant, person))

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


def _reached(families: Families, tenant: str, person: str) -> Iterator[Member]:
    """Foresee which conversations the steps will erase or cut, as they hand their links on."""

    def lost_by(member: Member) -> int:
        link = member.link_to_person(person)
        return NO_LIMIT if member.person == person else link.borrowed if link else 0

    # Each comes with the version up to which it loses its events, which is NO_LIMIT if it is erased.
    found = [(member, lost_by(member)) for member in families.of_person(tenant, person, NO_LIMIT)]
    known = dict[str, int]()
    for member, lost in found:
        if lost <= known.get(member.stream, 0):
            continue
        known[member.stream] = lost
        yield member
        for other in families.below(member):
            links = other.links_to(member)
            if lost < NO_LIMIT:
                found.append((other, min(lost, max(link.shared for link in links))))
            elif other.depends_on(member) or other.goes_with(member):
                found.append((other, NO_LIMIT))
            else:
                found.append((other, max(link.borrowed for link in links)))


def _cut(engine: Engine, stream: str, person: str, actor: str) -> bool:
    """Take out of somebody else's fork what it copied from the person."""
    with engine.database.transaction() as tx, holding(tx, stream):
        conversation = engine.app.held(tx, stream, actor)
        fork = Member.of(stream, conversation.state)
        if fork.person == person or (link := fork.link_to_person(person)) is None:
            return False
        Holds(tx).require_none([fork])
        for other in Families(tx).locked_below(fork):
            if copied := min(link.borrowed, max(down.shared for down in other.links_to(fork))):
                relink(engine, tx, other.stream, other.descent.adding([Link("person", person, borrowed=copied)]), actor)
        lost = Loss.of(map(decode, EventLog(tx).all_rows(stream, attachments=False)), link.borrowed, fork.owner)
        overwrite(engine.app, tx, conversation, CopiedPart(person, lost), Redactor(actor))
    engine.note_commit(conversation)
    return True
