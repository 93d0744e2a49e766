"""Whose a conversation is, worked out as an erasure would, but with nothing erased."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from turnlog.storage.database import Database, stream_id
from turnlog.storage.event_log import state_in
from turnlog.storage.queries.families import Member

_AT_ONCE = 100


class Owners:
    """It keeps the conversations that it reads by id, so make one for each bounded piece of work."""

    def __init__(self, database: Database, tenant: str) -> None:
        self._database, self._tenant = database, tenant
        self._known: dict[str, Member | None] = {}

    def load(self, ids: Iterable[str]) -> None:
        """Read conversations, and those above them as far as an owner, with one statement for each generation."""
        while wanted := set(ids) - self._known.keys():
            found = [Member.read(*row) for row in self._snapshots("select_snapshots", ids=json.dumps(list(wanted)))]
            self._known |= dict.fromkeys(wanted) | {member.id: member for member in found}
            ids = [id for member in found if member.person is None for id in _ids_above(member)]

    def member(self, id: str) -> Member | None:
        self.load([id])
        return self._known[id]

    def above(self, member: Member) -> list[Member]:
        self.load(ids := _ids_above(member))
        return [other for id in ids if (other := self._known[id]) and member.links_to(other)]

    def line(self, member: Member) -> list[Member]:
        """List the nearest conversation that has a person and would take this one with it, and those down to this."""
        below: dict[str, Member | None] = {member.id: None}
        for lower in (found := [member]):
            if lower.person is not None:
                line = [lower]
                while (next_one := below[line[-1].id]) is not None:
                    line.append(next_one)
                return line
            for upper in self.above(lower):
                if upper.id not in below and lower.goes_with(upper):
                    below[upper.id] = lower
                    found.append(upper)
        return []

    def person_of(self, member: Member) -> str | None:
        return line[0].person if (line := self.line(member)) else None

    def linked_to_person(self, person: str, after: str) -> Iterator[Member]:
        """Yield by id those that a person owns, or that may hold something of an erased conversation of theirs."""
        return self._paged("select_of_person_after", after, person=person)

    def going_with(self, member: Member, after: str) -> Iterator[Member]:
        """Yield by id those whose `line` has this conversation just before them."""
        for other in self._paged("select_below_after", after, conversation=member.id):
            has_no_choice = len(_ids_above(other)) == 1
            if other.goes_with(member) and (has_no_choice or member.id in [one.id for one in self.line(other)[-2:]]):
                yield other

    def _paged(self, statement: str, after: str, **params: str) -> Iterator[Member]:
        while True:
            rows = self._snapshots(statement, after=after, limit=_AT_ONCE, **params)
            yield from (found := [Member.of(stream, state_in(stream, snapshot)) for stream, snapshot in rows])
            if len(found) < _AT_ONCE:
                return
            after = found[-1].id

    def _snapshots(self, statement: str, **params: str | int) -> list[tuple[str, bytes]]:
        rows = self._database.query(statement, {"tenant": self._tenant, **params})
        return [(stream_id(self._tenant, id), snapshot or b"") for id, snapshot in rows]


def _ids_above(member: Member) -> list[str]:
    return list(dict.fromkeys(link.id for link in member.descent.links if link.kind != "person"))
