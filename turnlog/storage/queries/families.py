"""Finding the conversations below one: its forks and children, and theirs. `domain/descent.py` explains the links."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from turnlog.domain.descent import Descent, Link
from turnlog.domain.errors import CorruptLog, KeyDestroyed, Unavailable, UnknownConversation, quoted
from turnlog.domain.retention import Retention
from turnlog.domain.state import Head, State
from turnlog.projections.details import labels
from turnlog.storage.database import NO_LIMIT, Database, Transaction, keys_of, stream_id
from turnlog.storage.event_log import EventLog, state_in

_MOST_PASSES = 20


class Member(NamedTuple):
    """A conversation of a family."""

    stream: str
    created_at: int = 0  # 0 if its state cannot be read
    owner: str | None = None
    descent: Descent = Descent()
    metadata: Any = None
    retention: Retention = Retention()

    @classmethod
    def of(cls, stream: str, state: State) -> Member:
        return cls(
            stream, state.created_at, state.details.owner, state.descent, state.details.metadata, state.retention
        )

    @classmethod
    def read(cls, stream: str, snapshot: bytes | None) -> Member:
        try:
            return cls.of(stream, state_in(stream, snapshot or b""))
        except CorruptLog:  # it can still be erased
            return cls(stream)

    @property
    def id(self) -> str:
        return self.stream.partition("/")[2]

    @property
    def is_readable(self) -> bool:
        return self.created_at > 0

    @property
    def person(self) -> str | None:
        """The owner whose erasure takes the whole conversation."""
        return self.owner or self.descent.heir_of

    def links_to(self, other: Member) -> list[Link]:
        return self.descent.to(other.id, other.created_at)

    def link_to_person(self, person: str) -> Link | None:
        return next((link for link in self.descent.links if link[:2] == ("person", person)), None)

    def is_child_of(self, other: Member) -> bool:
        return any(link.kind == "parent" for link in self.links_to(other))

    def depends_on(self, other: Member) -> bool:
        """Say whether it is the other's child and has no owner of its own. The two are erased and purged together."""
        return self.owner is None and self.is_child_of(other)

    def goes_with(self, other: Member) -> bool:
        """Say whether it has no person, and would get the other's if that were erased."""
        if self.person is not None or not (links := self.links_to(other)):
            return False
        return self.descent.past(links, other.descent, "anyone", has_owner=False).heir_of is not None


class Families:
    """It reads through a database, or inside a transaction."""

    def __init__(self, source: Database | Transaction) -> None:
        self._query = source.query
        self._log = EventLog(source)

    def member(self, stream: str) -> Member | None:
        try:
            state = self._log.load(stream)[0].state
        except CorruptLog:  # it can still be erased
            return Member(stream)
        return Member.of(stream, state) if state.version else None

    def locked(self, stream: str) -> Member | None:
        """Read a conversation, and hold its writers off until the transaction ends."""
        try:
            rows = self._query("lock_snapshot", keys_of(stream))
        except KeyDestroyed:  # it can still be erased
            return Member(stream)
        return Member.read(stream, rows[0][0]) if rows else None

    def exists(self, member: Member) -> bool:
        return (now := self.member(member.stream)) is not None and now.created_at == member.created_at

    def descendants(self, stream: str) -> Iterator[Member]:
        """Yield a conversation and all below it. What is below each is looked for after it has been yielded."""
        return (member for member, _ in self._walk(stream, lambda link: NO_LIMIT))

    def children(self, stream: str) -> Iterator[Member]:
        """The same, but for forks and what is below those."""
        return (member for member, _ in self._walk(stream, lambda link: int(link.kind == "parent")))

    def copies(self, stream: str) -> Iterator[tuple[Member, int]]:
        """Yield each fork, and each fork of those, with the first version that it does not share with the source."""
        found = self._walk(stream, lambda link: link.shared)
        return ((member, shared + 1) for member, shared in found if member.stream != stream)

    def household(self, root: Member, *, lock: bool) -> list[Member]:
        """List a conversation, and then those that depend on it. For `lock`, the caller has locked the first."""
        found, seen = [root], {root.stream}
        for member in found:
            for other in self.locked_below(member) if lock else self.below(member):
                if other.depends_on(member) and other.stream not in seen:
                    seen.add(other.stream)
                    found.append(other)
        return found

    def is_dependant(self, member: Member) -> bool:
        """Say whether it is part of another conversation's household."""
        seen = {member.stream}
        while member.owner is None and (link := member.descent.parent) is not None:
            parent = self.member(stream_id(keys_of(member.stream)["tenant"], link.id))
            if parent is None or not member.depends_on(parent):
                break
            if parent.stream in seen:  # two updates at once have made a circle
                return False
            seen.add((member := parent).stream)
        return len(seen) > 1

    def locked_below(self, member: Member) -> Iterator[Member]:
        """Lock and yield those that link to a conversation which the transaction has locked, so none can be added."""
        seen = {member.stream}
        # While this waits for a lock, that conversation may be erased, and so hand on the ones below it.
        while streams := [other.stream for other in self.below(member) if other.stream not in seen]:
            seen.update(streams)
            for stream in streams:
                if (other := self.locked(stream)) is not None and other.links_to(member):
                    yield other

    def of_person(self, tenant: str, person: str, limit: int) -> list[Member]:
        """Some of the conversations that a person owns, or that hold a copy of an erased one of theirs."""
        rows = self._query("select_of_person", {"tenant": tenant, "person": person, "limit": limit})
        return [Member.read(stream_id(tenant, id), snapshot) for id, snapshot in rows]

    def owned_with(self, tenant: str, owner: str, key: str, values: list[str]) -> list[str]:
        """An owner's conversations that have any of these values under a key of their metadata."""
        wanted = json.dumps([label for value in values for label in labels({key: value})])
        rows = self._query("select_owned_with_any_label", {"tenant": tenant, "owner": owner, "labels": wanted})
        return [stream_id(tenant, id) for (id,) in rows]

    def parent_of(self, stream: str) -> str | None:
        """The id that it names as its parent, unless that conversation has been erased."""
        rows = self._query("select_parent", keys_of(stream))
        return rows[0][0] if rows else None

    def is_unedited(self, stream: str, head: Head) -> bool:
        """Say whether what was read up to this head still stands, and hold off removals until the transaction ends."""
        self._query("lock_head_against_removal", keys_of(stream))
        if not self._log.holds(stream, head):
            return False
        now, then = self._log.load(stream)[0].state, head.state
        return (now.epoch, now.retention.deferred) == (then.epoch, then.retention.deferred)

    def below(self, member: Member) -> list[Member]:
        """List those that link to a conversation."""
        keys = keys_of(member.stream)
        rows = ((stream_id(keys["tenant"], id), snapshot) for id, snapshot in self._query("select_below", keys))
        found = (Member.of(stream, state_in(stream, snapshot)) for stream, snapshot in rows)
        return [other for other in found if other.links_to(member)]

    def _walk(self, stream: str, width: Callable[[Link], int]) -> Iterator[tuple[Member, int]]:
        """Follow the links whose width is not 0. Each conversation comes once, with the least width on its way."""
        root, yielded = self.member(stream), set[tuple[str, int]]()
        for passes in range(_MOST_PASSES):
            if root is None or (passes and not self.exists(root)):
                raise UnknownConversation(f"There is no conversation {quoted(keys_of(stream)['conversation'])}.")
            found, seen, is_whole = [(root, NO_LIMIT)], {stream}, True
            for member, least in found:
                if member[:2] not in yielded:
                    yielded.add(member[:2])
                    yield member, least
                for other in self.below(member):
                    if other.stream not in seen and (widest := max(map(width, other.links_to(member)))):
                        seen.add(other.stream)
                        found.append((other, min(least, widest)))
                is_whole &= self.exists(member)  # if not, those below it now link to one that the walk has passed
            if is_whole:
                return
        raise Unavailable("Conversations of this family kept being erased meanwhile. Send the request again.")
