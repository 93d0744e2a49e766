"""Finding the hold that covers a conversation: its own, an ancestor's, or that of one which shares it as its state.

A hold is placed under the locks of the conversations that it covers. So whoever has locked one can trust the answer
until the transaction ends.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from turnlog.domain.errors import CorruptLog, KeyDestroyed, OnHold, quoted
from turnlog.domain.retention import sharers_prefix
from turnlog.storage.database import NO_LIMIT, Database, Transaction, keys_of, stream_id
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries.families import Families, Member

_PAGE = 500


class Holds:
    """It reads through a database, or inside a transaction."""

    def __init__(self, source: Database | Transaction) -> None:
        self._query = source.query
        self._log = EventLog(source)
        self._families = Families(source)

    def any_in(self, tenant: str) -> bool:
        return bool(self._query("select_any_hold", {"tenant": tenant}))

    def over(self, member: Member) -> str | None:
        """The id of a conversation whose hold covers this one."""
        return member.id if self._is_held(member) else self.from_others(member)

    def from_others(self, member: Member) -> str | None:
        """The same, but for its own hold."""
        return next(
            (one.id for one in self._tied_to(member) if one.stream != member.stream and self._is_held(one)), None
        )

    def require_none(self, members: Iterable[Member]) -> None:
        for member in members:
            if (held := self.over(member)) is not None:
                raise on_hold(member.id, held)

    def _tied_to(self, member: Member) -> Iterator[Member]:
        for above in self._lineage(member):
            yield above
            for sharer in self._sharers(above):
                yield from self._lineage(sharer)

    def _lineage(self, member: Member) -> Iterator[Member]:
        """Yield a conversation, its parent, and so on. Two updates at once may have made a circle."""
        found: Member | None = member
        seen = set[str]()
        while found is not None and found.stream not in seen:
            seen.add(found.stream)
            yield found
            found = self._parent(found)

    def _parent(self, child: Member) -> Member | None:
        link = child.descent.parent
        id = (link and link.id) if child.is_readable else self._families.parent_of(child.stream)
        parent = self._families.member(stream_id(keys_of(child.stream)["tenant"], id)) if id else None
        return parent if parent and (link is None or link.leads_to(parent.id, parent.created_at)) else None

    def _sharers(self, state: Member) -> Iterator[Member]:
        tenant, after = keys_of(state.stream)["tenant"], ""
        if (prefix := sharers_prefix(state.metadata)) is None or not self.any_in(tenant):
            return
        params = {"tenant": tenant, "last": prefix + "\U0010ffff", "before": NO_LIMIT, "limit": _PAGE}
        while rows := self._query("list_conversations", params | {"first": after or prefix, "after": after}):
            yield from (Member.read(stream_id(tenant, id), snapshot) for id, _, snapshot in rows)
            after = rows[-1][0]

    def _is_held(self, member: Member) -> bool:
        """Damage to a conversation's state lifts no hold. A destroyed key shows that the hold was lifted since."""
        if member.is_readable:
            return member.retention.held_at is not None
        try:
            self._log.load(member.stream)
        except CorruptLog as error:
            if isinstance(error, KeyDestroyed):
                return False
        return bool(self._query("select_hold", keys_of(member.stream)))


def on_hold(conversation_id: str, held: str, outcome: str = "Nothing was changed.") -> OnHold:
    how = "is on hold" if held == conversation_id else f"is covered by the hold on {quoted(held)}"
    return OnHold(f"The conversation {quoted(conversation_id)} {how}, until an admin lifts that. {outcome}", held=held)
