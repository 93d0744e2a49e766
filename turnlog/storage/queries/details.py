"""Conversations by their owner, parent and metadata."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from turnlog.projections.details import labels
from turnlog.storage.queries import Queries
from turnlog.storage.queries.lists import ConversationRow, ListFilter, conversation_rows, full_page


class DetailFilter(NamedTuple):
    owner: str
    parent: str
    parent_created_at: int  # 0 where no conversation has that id
    metadata: Mapping[str, Any]


class DetailQueries(Queries):
    def conversations(
        self, where: ListFilter, details: DetailFilter, ids: tuple[str, str], *, after: str, at: int | None
    ) -> list[ConversationRow]:
        """List by id, or with `at`, the time of the last message of the conversation `after`, newest first."""
        index = "by_owner" if details.owner else "by_parent" if details.parent else "by_labels"
        statement = f"list_{index if any(details) else 'all'}_{'id' if at is None else 'recent'}"
        wanted = details._asdict() | {"labels": json.dumps(labels(details.metadata))}
        bounds = {"first": ids[0], "last": ids[1], "after": after, "at": at}
        return full_page(self.database, statement, where._asdict() | wanted | bounds, conversation_rows)
