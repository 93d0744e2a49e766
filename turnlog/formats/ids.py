"""Call ids as a target takes them. A new id depends only on the calls before it, so it never changes."""

from __future__ import annotations

import re
from collections import Counter
from hashlib import blake2b
from typing import Literal, NamedTuple

_NOT_PLAIN = re.compile(r"[^a-zA-Z0-9_-]")
STORABLE = "[^\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]"


class IdRule(NamedTuple):
    legal: re.Pattern[str]
    unique: bool  # in the whole request, and not only in one response
    shape: str = "call_{digest:.24}"  # of a new id
    cleans: bool = False  # an id with forbidden characters stays recognisable


class Ids:
    def __init__(self, rule: IdRule) -> None:
        self._rule = rule
        self._taken: set[str] = set()
        self._tries: Counter[str] = Counter()
        self._count = 0

    def begin_response(self) -> None:
        if not self._rule.unique:
            self._taken.clear()

    def assign(
        self, call_id: str, name: str, *, longest: int = 200
    ) -> tuple[str, Literal["empty_id", "illegal_id", "reused_id"] | None]:
        """Return the id to send, and the fault if that is another one. On a collision the later call gives way."""
        legal = self._rule.legal.fullmatch(call_id) is not None and len(call_id) <= longest
        self._count += 1
        if legal and call_id not in self._taken:
            if call_id:
                self._taken.add(call_id)
            return call_id, None
        new = _NOT_PLAIN.sub("_", call_id) if self._rule.cleans else ""
        while not new or new in self._taken or not self._rule.legal.fullmatch(new):
            tries = self._tries[call_id] = self._tries[call_id] + 1
            digest = blake2b(f"{tries} {call_id}".encode(errors="surrogatepass"), digest_size=12).hexdigest()
            self._count += new in self._taken and "{number}" in self._rule.shape
            new = self._rule.shape.format(digest=digest, name=legal_name(name), number=self._count - 1)
        self._taken.add(new)
        return new, "reused_id" if legal else "illegal_id" if call_id else "empty_id"


def legal_name(name: str, longest: int = 64) -> str:
    return _NOT_PLAIN.sub("_", name[:longest]) or "unnamed"
