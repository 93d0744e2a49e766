"""A page of hits, from the index's matches.

A page has one hit for each *group* of matches: the newest that passes its check. A group is a conversation, or in a
search that is not grouped, a single match.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from turnlog.services.search.hits import HitChecker, SearchHit
from turnlog.services.search.terms import query_terms
from turnlog.services.search.words import Wanted
from turnlog.storage.database import NO_LIMIT, Database
from turnlog.storage.queries.search import IndexMatch, SearchQueries

_MOST_ROUNDS = 5  # of checks, for one page
_MOST_MATCHES = 10_000  # in one round, and in one answer of the index
_MOST_CHECKS = 500  # at once
_GROWTH = 4

Groups = dict[Hashable, list[IndexMatch]]  # each newest first


class Place(NamedTuple):
    """Where a page begins."""

    before: IndexMatch
    # The recency that the first page began under. A grouped page reads the matches again from there, to learn which
    # conversations the earlier pages had. So one that gets a newer hit meanwhile keeps its place.
    top: int = NO_LIMIT


class Search:
    def __init__(self, database: Database, tenant: str, wanted: Wanted, owner: str | None, *, group: bool) -> None:
        self._tenant, self._terms, self._group = tenant, query_terms(tenant, owner, wanted), group
        self._index = SearchQueries(database)
        self._checker = HitChecker(database, tenant, wanted, owner)

    def page(self, place: Place, limit: int) -> tuple[list[SearchHit], Place | None]:
        """Return hits, and the place to go on from if there may be more."""
        last, top = place
        matches = self._matches(IndexMatch(top, "", 0) if self._group else last, limit + 1)
        passed: Groups = defaultdict(list)  # by earlier pages. These are checked only if their group comes up again.
        done: set[Hashable] = set()
        found: list[tuple[IndexMatch, SearchHit]] = []
        for _ in range(_MOST_ROUNDS):
            groups: Groups = {}
            new = taken = 0
            has_more = False
            for match in matches:
                top, key = match.recency + 1 if top == NO_LIMIT else top, self._key(match)
                if match >= place.before:
                    passed[key].append(match)
                elif key not in done:
                    if key not in groups:
                        new += key not in passed
                        groups[key] = passed.pop(key, [])
                    groups[key].append(last := match)
                    taken += 1
                    if has_more := new > limit or taken == _MOST_MATCHES:
                        break
            for match, hit in self._newest_hits(groups):
                done.add(self._key(match))
                found += [(match, hit)] if match < place.before else []
            if len(found) >= limit or not has_more:
                break
        if len(found) > limit:
            last, has_more = found[limit - 1][0], True
        return [hit for _, hit in found[:limit]], Place(last, top) if has_more else None

    def _key(self, match: IndexMatch) -> Hashable:
        return match.conversation if self._group else match

    def _matches(self, before: IndexMatch, count: int) -> Iterator[IndexMatch]:
        while True:
            yield from (matches := self._index.matches(self._tenant, self._terms, before, count))
            if len(matches) < count:
                return
            before, count = matches[-1], min(count * _GROWTH, _MOST_MATCHES)

    def _newest_hits(self, groups: Groups) -> list[tuple[IndexMatch, SearchHit]]:
        """Check the first match of each group, and then ever more of those groups that have no hit yet."""
        found: dict[Hashable, tuple[IndexMatch, SearchHit]] = {}
        start, end = 0, 1
        while due := [match for key, matches in groups.items() if key not in found for match in matches[start:end]]:
            for some in (due[at : at + _MOST_CHECKS] for at in range(0, len(due), _MOST_CHECKS)):
                for match, hit in zip(some, self._checker.hits(some), strict=True):
                    if hit:
                        found.setdefault(self._key(match), (match, hit))
            start, end = end, end * _GROWTH
        return sorted(found.values(), key=lambda pair: pair[0], reverse=True)
