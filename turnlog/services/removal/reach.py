"""The conversations that a redaction searches."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from turnlog.domain.errors import UnknownConversation
from turnlog.domain.retention import KEPT_WHILE
from turnlog.storage.database import keys_of
from turnlog.storage.queries.families import Families, Member


def within_reach(families: Families, stream: str) -> Iterator[Member]:
    """Yield a conversation and all below it, and then the state that those share with others of the same owner.

    State that several people share is left out, since one person's redaction must not change what the others get.
    """
    seen, shared = set[tuple[str, int]](), set[str]()
    for member in families.descendants(stream):
        seen.add(member[:2])
        yield member
        shared.update(shared_state(families, member))
    for state in sorted(shared):
        with suppress(UnknownConversation):  # it was erased meanwhile
            yield from (member for member in families.descendants(state) if member[:2] not in seen)


def shared_state(families: Families, member: Member) -> list[str]:
    prefixes = [member.id[:end] for end, character in enumerate(member.id, 1) if character == "/"]
    if member.owner is None or not prefixes:
        return []
    return families.owned_with(keys_of(member.stream)["tenant"], member.owner, KEPT_WHILE, prefixes)
