"""Finding conversations and messages by their words."""

from __future__ import annotations

import logging

from pydantic import Field

from turnlog.domain import commands as c
from turnlog.domain.errors import Unavailable
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import operation
from turnlog.services.operations.cursors import read_cursor, write_cursor
from turnlog.services.search.hits import SearchPage
from turnlog.services.search.indexer import Indexer
from turnlog.services.search.paging import Search, SearchPlace
from turnlog.services.search.words import Wanted
from turnlog.storage.queries.search import IndexMatch, SearchQueries

logger = logging.getLogger("turnlog.search")


class SearchWords(c.Command):
    query: str = Field(min_length=1, max_length=500, description="Words, all of which a message must have.")
    owner: c.Id | None = Field(None, description="Only this owner's conversations.")
    prefix: bool = Field(False, description="The last word may be the beginning of a longer one.")
    group: bool = Field(False, description="Only the newest hit of each conversation.")
    limit: int = Field(20, ge=1, le=100)
    cursor: str | None = None
    wait_seconds: float = Field(1, ge=0, le=10, description="How long to spend on what is not indexed yet.")


@operation("GET", "/v1/search", "reader", SearchWords, SearchPage)
def search(engine: Engine, context: Context, query: SearchWords) -> SearchPage:
    """Find messages and titles by their words, newest first. A tenant's first search begins its index."""
    tenant, place = context.caller.tenant, _read_place(query)
    try:
        behind = not Indexer(engine.database, tenant).catch_up(query.wait_seconds)
    except Unavailable as error:  # a database that takes no writes can still be searched
        if SearchQueries(engine.database).place(tenant) is None:
            raise
        logger.warning("The search index cannot be brought up to date: %s", error.detail)
        behind = True
    if (wanted := Wanted.of(query.query, prefix=query.prefix)) is None:
        return SearchPage([], None, behind)
    finder = Search(engine.database, tenant, wanted, query.owner, group=query.group)
    hits, end = finder.page(place, query.limit)
    return SearchPage(hits, write_cursor(*_parts(end, query)) if end else None, behind)


def _parts(place: SearchPlace, query: SearchWords) -> tuple[object, ...]:
    return *place.before, int(place.among), *place.parted, *([place.shown] if query.group else [])


def _read_place(query: SearchWords) -> SearchPlace:
    parts = read_cursor(query.cursor, *_parts(SearchPlace(), query))
    return SearchPlace(IndexMatch(*parts[:3]), parts[3], IndexMatch(*parts[4:7]), *parts[7:])
