"""Finding all that is a person's, in an order in which a later request can go on from any conversation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from turnlog.domain.errors import Conflict
from turnlog.storage.database import NO_LIMIT, Database
from turnlog.storage.queries.families import Member
from turnlog.storage.queries.owners import Owners


class Part(NamedTuple):
    """A conversation that erasing the person would take whole, or somebody else's fork that it would cut."""

    member: Member
    copied: int = 0  # in such a fork, the last version that came from an erased conversation of the person's


class Borrowed(NamedTuple):
    """How far a log is a copy of conversations that are not the person's."""

    from_others: int = 0
    from_nobody: int = 0  # where only the log can tell, as for those that have no owner or are not in this database


def changed() -> Conflict:
    return Conflict(
        "A conversation of this owner's was erased, redacted or moved during the export. "
        "Discard what you have of it, and export again."
    )


class PersonParts:
    def __init__(self, database: Database, tenant: str, person: str) -> None:
        self._owners, self._person = Owners(database, tenant), person

    def find(self, id: str) -> Part:
        """Read again a part that an earlier request has come to."""
        if (member := self._owners.member(id)) is None or (part := self._part(member)) is None:
            raise changed()
        return part

    def after(self, part: Part | None) -> Iterator[Part]:
        """Yield the rest: by id, and after each conversation those that go with it. Another's fork comes alone."""
        line = [] if part is None else [part.member] if part.copied else self._owners.line(part.member)
        levels = [self._roots(line[0].id if line else "")]
        if part is not None and not part.copied:
            levels += map(self._below, line, [*(member.id for member in line[1:]), ""])
        while levels:
            if (found := next(levels[-1], None)) is None:
                levels.pop()
                continue
            yield found
            if not found.copied:
                levels.append(self._below(found.member, ""))

    def borrowed(self, part: Part) -> Borrowed:
        """Follow the links upwards, through the person's own conversations, to the first that are not theirs."""
        others, nobody, seen = [0], [0], {part.member.id}
        for member, shared in (found := [(part.member, NO_LIMIT)]):
            for link in member.descent.links:
                if not (borrowed := min(shared, link.borrowed)):
                    continue
                if link.kind == "person":
                    others += [borrowed] if link.id != self._person else []
                    continue
                source = self._owners.member(link.id)
                if source is None or not member.links_to(source) or not (whose := self._owners.person_of(source)):
                    nobody.append(borrowed)
                elif whose != self._person:
                    others.append(borrowed)
                elif source.id not in seen:
                    seen.add(source.id)
                    found.append((source, min(shared, link.shared)))
        end = part.copied or NO_LIMIT
        if max(*others, *nobody) >= end:  # the links do not tell if that one copied from the person, or they from it
            return Borrowed(max(version for version in others if version < end), end)
        return Borrowed(max(others), max(nobody))

    def _part(self, member: Member) -> Part | None:
        if self._owners.person_of(member) == self._person:
            return Part(member)
        link = member.link_to_person(self._person)
        return Part(member, link.borrowed) if link and link.borrowed else None

    def _roots(self, after: str) -> Iterator[Part]:
        for member in self._owners.linked_to_person(self._person, after):
            if (part := self._part(member)) and (part.copied or member.person == self._person):
                yield part

    def _below(self, member: Member, after: str) -> Iterator[Part]:
        return map(Part, self._owners.going_with(member, after))
