"""The terms that stand for words, and for their beginnings, in the index.

Both databases index the same terms, so a search finds the same on both, and nothing in a query reaches their
syntax. A term is a short digest, so the index never holds a user's text. Two words can share a term, which is why
each hit is checked against its message.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import IntEnum
from hashlib import blake2b

from turnlog.services.search.words import Wanted
from turnlog.storage.queries.search import IndexQuery

# In characters. A longer beginning is looked up by these, and checked in the message. Digests of beginnings give a word
# away letter by letter, and outlast a redaction in the index's pages, so a secret must not fit.
LONGEST_BEGINNING = 5
MOST_BEGINNINGS = 80_000  # in one message. With the terms of its words, they must fit in a `tsvector`, of 1 MB.


class Among(IntEnum):
    """Which of the entries that may have a beginning are looked at."""

    ALL = 0
    WHOLE = 1  # those that have it as a word
    OTHERS = 2


def terms(tenant: str, owner: str | None, words: Iterable[str]) -> list[str]:
    """Each tenant and each owner has terms of its own, so that a search pays for nobody else's messages."""
    return sorted({blake2b(f"{tenant}/{owner or ''}/{word}".encode(), digest_size=4).hexdigest() for word in words})


def owner_term(tenant: str, owner: str | None) -> str:
    return terms(tenant, owner, [""])[0]


def entry_terms(tenant: str, owner: str | None, words: Sequence[str]) -> str:
    """An owner's words are indexed twice: for a search of the tenant, and for one of that owner.

    Beginnings are many more, so they are indexed once, and an owner's search narrows them by the owner's term.
    """
    own = [*terms(tenant, owner, words), owner_term(tenant, owner)] if owner else []
    return " ".join([*terms(tenant, None, words), *own, *_beginning_terms(tenant, _beginnings(words))])


def is_blurred(wanted: Wanted) -> bool:
    """Say whether the index cannot tell the wanted beginning from others."""
    return len(wanted.beginning or "") > LONGEST_BEGINNING


def query_terms(tenant: str, owner: str | None, wanted: Wanted, among: int) -> IndexQuery:
    required = [[term] for term in terms(tenant, owner, wanted.words)]
    if wanted.beginning is None:
        return IndexQuery(required)
    whole, indexed = terms(tenant, owner, [wanted.beginning]), wanted.beginning[:LONGEST_BEGINNING]
    if among == Among.WHOLE:
        return IndexQuery([*required, whole])
    required.append([*terms(tenant, owner, {wanted.beginning, indexed}), *_beginning_terms(tenant, [indexed])])
    required += [[owner_term(tenant, owner)]] if owner else []
    return IndexQuery(required, whole if among == Among.OTHERS else ())


def _beginnings(words: Sequence[str]) -> set[str]:
    """A beginning that is itself one of the words is left out, since a search looks for that word too."""
    found: set[str] = set()
    for word in words:
        if len(found) >= MOST_BEGINNINGS:
            break
        found.update(word[:length] for length in range(1, min(len(word), LONGEST_BEGINNING + 1)))
    return found.difference(words)


def _beginning_terms(tenant: str, beginnings: Iterable[str]) -> list[str]:
    return terms(tenant, None, (f"{beginning}*" for beginning in beginnings))
