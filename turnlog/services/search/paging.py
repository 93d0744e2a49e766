"""A page of hits, from the index's matches.

A page has one hit for each *group* of matches: the newest that passes its check. A group is a conversation, or in a
search that is not grouped, a single match. A page that has used up its share of work ends early, with a place.
"""

from __future__ import annotations

from base64 import b64encode
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from itertools import chain, islice, tee
from typing import NamedTuple

from turnlog.services.search.hits import HitChecker, SearchHit
from turnlog.services.search.terms import Among, is_blurred, query_terms
from turnlog.services.search.words import Wanted
from turnlog.storage.database import NO_LIMIT, Database
from turnlog.storage.queries.search import IndexMatch, SearchQueries

_MOST_MATCHES, _MATCHES_AT_ONCE = 50_000, 10_000
_MOST_MISSES, _CHECKS_AT_ONCE = 1000, 250
_MOST_SHOWN = 400  # conversations that a cursor remembers. It must fit in a URL.
_TAG = 8  # characters for each of them
_GROWTH = 4

_NEWEST = IndexMatch(NO_LIMIT, "", 0)


class SearchPlace(NamedTuple):
    """Where a page begins."""

    before: IndexMatch = _NEWEST
    among: int = Among.ALL
    parted: IndexMatch = _NEWEST  # where the whole words went ahead, and so where the others begin
    shown: str = ""  # the tags of the conversations that earlier grouped pages had


class Search:
    def __init__(self, database: Database, tenant: str, wanted: Wanted, owner: str | None, *, group: bool) -> None:
        self._tenant, self._wanted, self._owner, self._group = tenant, wanted, owner, group
        self._database, self._index = database, SearchQueries(database)

    def page(self, place: SearchPlace, limit: int) -> tuple[list[SearchHit], SearchPlace | None]:
        """Return hits, and the place to go on from if there may be more."""
        hits, end = self._scan(place, limit)
        if end and len(hits) < limit and end.among == Among.ALL and is_blurred(self._wanted):
            # Too many words begin alike, as order numbers do. They must not hide the one that was typed in full.
            more, end = self._scan(end._replace(among=Among.WHOLE, parted=end.before), limit - len(hits))
            hits += more
        return hits, end

    def _scan(self, place: SearchPlace, limit: int) -> tuple[list[SearchHit], SearchPlace | None]:
        checker = HitChecker(self._database, self._tenant, self._wanted, self._owner)
        matches: Iterator[IndexMatch] = islice(self._matches(place, limit + 1), _MOST_MATCHES)
        shown: set[Hashable] = {place.shown[at : at + _TAG] for at in range(0, len(place.shown), _TAG)}
        answered = set(shown)  # also the groups whose hit is known, and lies further on
        checked: dict[IndexMatch, SearchHit | None] = {}
        hits, last, passed, depth = list[SearchHit](), place.before, 0, 1

        def going_on(start: SearchPlace) -> tuple[list[SearchHit], SearchPlace]:
            tags = place.shown + "".join(_tag(hit.conversation_id) for hit in hits if self._group)
            return hits, start._replace(shown=tags[-_MOST_SHOWN * _TAG :])

        while match := next(matches, None):
            if (key := self._key(match)) not in shown:
                if match not in checked and len(hits) < limit and checker.misses < _MOST_MISSES:
                    matches, ahead = tee(matches)
                    unchecked = (one for one in chain([match], ahead) if one not in checked)
                    due = list(islice(self._firsts(unchecked, answered, depth), _batch(limit, depth)))
                    for one, hit in zip(due, checker.hits(due, _MOST_MISSES), strict=False):
                        checked[one] = hit
                        answered.update([self._key(one)] if hit else [])
                    depth *= _GROWTH
                if match not in checked or (checked[match] and len(hits) == limit):
                    return going_on(place._replace(before=last))
                if hit := checked[match]:
                    hits.append(hit)
                    shown.add(key)
            last, passed = match, passed + 1
        if passed == _MOST_MATCHES:
            return going_on(place._replace(before=last))
        return going_on(SearchPlace(place.parted, Among.OTHERS)) if place.among == Among.WHOLE else (hits, None)

    def _firsts(self, matches: Iterable[IndexMatch], answered: set[Hashable], depth: int) -> Iterator[IndexMatch]:
        """The first few matches of each group that has no hit yet."""
        taken = Counter[Hashable]()
        for match in matches:
            if (key := self._key(match)) not in answered and taken[key] < depth:
                taken[key] += 1
                yield match

    def _key(self, match: IndexMatch) -> Hashable:
        return _tag(match.conversation) if self._group else match

    def _matches(self, place: SearchPlace, count: int) -> Iterator[IndexMatch]:
        terms, before = query_terms(self._tenant, self._owner, self._wanted, place.among), place.before
        while True:
            yield from (matches := self._index.matches(self._tenant, terms, before, count))
            if len(matches) < count:
                return
            before, count = matches[-1], min(count * _GROWTH, _MATCHES_AT_ONCE)


def _batch(limit: int, depth: int) -> int:
    return min((limit + 1) * depth, _CHECKS_AT_ONCE)


@lru_cache(1024)
def _tag(conversation_id: str) -> str:
    return b64encode(blake2b(conversation_id.encode(), digest_size=_TAG * 3 // 4).digest()).decode()
