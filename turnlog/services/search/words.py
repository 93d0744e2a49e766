"""What a word is, and the term that stands for it in the index.

Both databases index the same terms, so a search finds the same on both, and nothing in a query reaches their
syntax. A term is a short digest, so the index never holds a user's text. Two words can share a term, which is why
each hit is checked against its message.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import islice

MOST_WORDS = 20_000  # different ones, in one message
_BEFORE, _SNIPPET = 60, 200  # characters
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uff66-\uff9f"
_ACCENTS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f"  # and the vowel points of Hebrew and Arabic
_VOWEL_SIGNS = "\u0900-\u0963\u0966-\u0dff"  # India's scripts, whose signs `\w` does not take
_RUN = re.compile(rf"([{_UNSPACED}]+)|(?:[^\W_{_UNSPACED}]|[{_ACCENTS}{_VOWEL_SIGNS}])+")
_ACCENT = re.compile(f"[{_ACCENTS}]")


def words_in(text: str) -> set[str]:
    """The words that a text can be found by."""
    return set(islice(dict.fromkeys(word for word, _ in _words(text)), MOST_WORDS))


def terms(tenant: str, owner: str | None, words: Iterable[str]) -> list[str]:
    """Each tenant and each owner has terms of its own, so that a search pays for nobody else's messages."""
    return sorted({blake2b(f"{tenant}/{owner or ''}/{word}".encode(), digest_size=4).hexdigest() for word in words})


def snippet(text: str, wanted: set[str]) -> str | None:
    """Return the passage around the first of the wanted words, or None unless the text has them all."""
    missing, first = set(wanted), None
    for word, start in _words(text):
        if word in missing:
            missing.remove(word)
            first = start if first is None else first
            if not missing:
                begin = max(0, first - _BEFORE)
                passage = " ".join(text[begin : begin + _SNIPPET].split())
                return f"{'…' * (begin > 0)}{passage}{'…' * (begin + _SNIPPET < len(text))}"
    return None


def _words(text: str) -> Iterator[tuple[str, int]]:
    """Yield each word with its place. In a script without spaces, each character and each pair counts as one."""
    for match in _RUN.finditer(text):
        run = _folded(match[0])
        if match[1]:
            for index, character in enumerate(run):
                yield character, match.start() + index
                yield run[index : index + 2], match.start() + index
        elif run:
            yield run, match.start()


def _folded(run: str) -> str:
    if run.isascii():
        return run.lower()
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", run).casefold()))
