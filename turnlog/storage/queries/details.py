"""Conversations by their owner, parent and metadata."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from turnlog.projections.base import Row
from turnlog.projections.details import labels
from turnlog.storage.queries import Queries
from turnlog.storage.queries.lists import ConversationRow, ListFilter, conversation_rows


class DetailFilter(NamedTuple):
    owner: str
    parent: str
    metadata: Mapping[str, Any]


class DetailQueries(Queries):
    def conversations(
        self, where: ListFilter, details: DetailFilter, ids: tuple[str, str], *, after: str, at: int | None
    ) -> list[ConversationRow]:
        """List by id, or with `at`, the time of the last message of the conversation `after`, newest first."""
        index = "by_owner" if details.owner else "by_parent" if details.parent else "by_labels"
        statement = f"list_{index if any(details) else 'all'}_{'id' if at is None else 'recent'}"
        wanted = {"owner": details.owner, "parent": details.parent, "labels": json.dumps(labels(details.metadata))}
        bounds = {"first": ids[0], "last": ids[1], "after": after, "at": at}
        return conversation_rows(self.database.query(statement, where._asdict() | wanted | bounds))

    def parent_of(self, tenant: str, conversation_id: str) -> str | None:
        rows = self.database.query("select_parent", {"tenant": tenant, "conversation": conversation_id})
        return rows[0][0] if rows else None

    def children(self, tenant: str, conversation_id: str, *, forks: bool) -> list[str]:
        """A fork counts as its source's, whatever parent it has been given since."""
        return [id for id, source in self._below(tenant, conversation_id) if forks or source != conversation_id]

    def forks(self, tenant: str, conversation_id: str) -> list[str]:
        return [id for id, source in self._below(tenant, conversation_id) if source == conversation_id]

    def family(self, tenant: str, conversation_id: str, *, forks: bool) -> Iterator[str]:
        """Yield a conversation and all below it. Each one's children are looked for after it has been yielded."""
        found, seen = [conversation_id], {conversation_id}
        for id in found:
            yield id
            found += [child for child in self.children(tenant, id, forks=forks) if child not in seen]
            seen.update(found[len(seen) :])

    def owned(self, tenant: str, owner: str, limit: int) -> list[str]:
        return [id for (id,) in self.database.query("select_owned", {"tenant": tenant, "owner": owner, "limit": limit})]

    def _below(self, tenant: str, conversation_id: str) -> list[Row]:
        """The id of each child and fork, with that of the conversation that it was forked from."""
        keys = {"tenant": tenant, "conversation": conversation_id}
        (erased_at,) = self.database.query("select_last_erasure", keys)[0]
        return self.database.query("select_children", keys | {"erased_at": erased_at})
