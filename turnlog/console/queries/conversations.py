"""A tenant's conversations: the newest, those whose id holds a text, their owners, and how each one stands."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from turnlog.console.queries import console_operation, stale_as_of
from turnlog.domain import commands as c
from turnlog.domain.results import ConversationInfo
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.cursors import read_cursor, write_cursor
from turnlog.services.operations.presenters import show_conversation
from turnlog.storage.database import NO_LIMIT
from turnlog.storage.queries.console import ConsoleQueries, CreationPlace

STRIDE = 200_000  # conversations that one search for a part of an id looks through


class FindIds(c.Command):
    text: str = ""
    owner: c.Id | None = None
    limit: c.PageSize
    cursor: str | None = None


@dataclass(frozen=True)
class FoundIds:
    ids: list[str]
    next_cursor: str | None


@console_operation("reader", FindIds, FoundIds)
def newest_ids(engine: Engine, context: Context, query: FindIds) -> FoundIds:
    """List the ids that hold each word of a text, newest first. An id that is the whole text leads, at any age."""
    tenant, queries = context.caller.tenant, ConsoleQueries(engine.database)
    before = CreationPlace(*read_cursor(query.cursor, NO_LIMIT, ""))
    pieces, count = _pieces(query.text), query.limit + 1
    if query.owner:
        found = queries.owners_ids(tenant, query.owner, pieces, before, count)
    else:
        found = queries.newest_ids(tenant, pieces, before, count, STRIDE if pieces else count)
    place = found[query.limit - 1] if len(found) > query.limit else None
    if place is None and pieces and not query.owner:
        place = queries.stride_end(tenant, before, STRIDE)
    whole = queries.conversations_among(tenant, [query.text])() if pieces else []
    exact = [info.id for info in map(show_conversation, whole) if query.owner in (None, info.owner)]
    others = [row.conversation for row in found[: query.limit] if row.conversation not in exact]
    return FoundIds(others if query.cursor else exact + others, None if place is None else write_cursor(*place))


class FindOwners(c.Command):
    text: str
    limit: c.PageSize


@dataclass(frozen=True)
class FoundOwners:
    counts: dict[str, int]  # of conversations, by owner
    has_more: bool


@console_operation("reader", FindOwners, FoundOwners)
def find_owners(engine: Engine, context: Context, query: FindOwners) -> FoundOwners:
    """List the owners whose names hold each word of a text."""
    found = ConsoleQueries(engine.database).owners(context.caller.tenant, _pieces(query.text), query.limit + 1)
    return FoundOwners(dict(list(found.items())[: query.limit]), len(found) > query.limit)


def _pieces(text: str) -> list[str]:
    return [word.removeprefix("#") or word for word in text.split()]


class Describe(c.Command):
    ids: list[str]


class ConversationSummary(NamedTuple):
    info: ConversationInfo
    overdue: int  # calls


@dataclass(frozen=True)
class Summaries:
    by_id: dict[str, ConversationSummary]  # in the order asked for, without any that were erased meanwhile


@console_operation("reader", Describe, Summaries)
def describe(engine: Engine, context: Context, query: Describe) -> Summaries:
    if not query.ids:
        return Summaries({})
    queries = ConsoleQueries(engine.database)
    found = queries.conversations_among(context.caller.tenant, query.ids)
    overdue = queries.overdue_among(stale_as_of(engine, context), query.ids)()
    rows = {row.conversation_id: row for row in found()}
    known = [id for id in query.ids if id in rows]
    return Summaries({id: ConversationSummary(show_conversation(rows[id]), overdue.get(id, 0)) for id in known})
