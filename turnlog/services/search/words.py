"""What a word is, and where a text has the words of a query."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from anyascii import anyascii

MOST_WORDS = 20_000  # different ones, in one message
_BEFORE, _SNIPPET = 60, 200  # characters
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uff66-\uff9f"
_ACCENTS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f"  # and the vowel points of Hebrew and Arabic
_VOWEL_SIGNS = "\u0900-\u0963\u0966-\u0dff"  # India's scripts, whose signs `\w` does not take
_RUN = re.compile(rf"([{_UNSPACED}]+)|(?:[^\W_{_UNSPACED}]|[{_ACCENTS}{_VOWEL_SIGNS}])+")
_ACCENT = re.compile(f"[{_ACCENTS}]")
# Latin letters that are not a plain one with an accent, such as ł, ø and æ. Other scripts keep their own letters.
_LATIN = re.compile("[\u00c0-\u02ff\u1d00-\u1dbf\u1e00-\u1eff\u2c60-\u2c7f\ua720-\ua7ff\uab30-\uab6f]")


class Wanted(NamedTuple):
    """What a text must have: all of these words, and one that begins so."""

    words: frozenset[str]
    beginning: str | None = None

    @classmethod
    def of(cls, query: str, *, prefix: bool) -> Wanted | None:
        """None if the query has no word."""
        if not (words := [word for word, _, _ in _words(query)]):
            return None
        return cls(frozenset(words[:-1]), words[-1]) if prefix else cls(frozenset(words))

    def place_in(self, text: str) -> int | None:
        """Return where the first of the wanted words is, or None unless the text has them all."""
        missing, beginning, first = set(self.words), self.beginning, None
        for word, start, _ in _words(text):
            begins = beginning is not None and word.startswith(beginning)
            if begins or word in missing:
                missing.discard(word)
                beginning = None if begins else beginning
                first = start if first is None else first
                if not missing and beginning is None:
                    return first
        return None

    def spans_in(self, text: str) -> list[tuple[int, int]]:
        """Where each of the wanted words begins and ends."""
        found = _words(text)
        return [(a, b) for word, a, b in found if word in self.words or word.startswith(self.beginning or ())]

    def snippet(self, text: str) -> str | None:
        if (place := self.place_in(text)) is None:
            return None
        begin = max(0, place - _BEFORE)
        passage = " ".join(text[begin : begin + _SNIPPET].split())
        return f"{'…' * (begin > 0)}{passage}{'…' * (begin + _SNIPPET < len(text))}"


def words_in(text: str) -> list[str]:
    """The words that a text can be found by, in its order."""
    return list(islice(dict.fromkeys(word for word, _, _ in _words(text)), MOST_WORDS))


def _words(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield each word with its span. In a script without spaces, each character and each pair counts as one."""
    for match in _RUN.finditer(text):
        run = _folded(match[0])
        if match[1]:
            for index, character in enumerate(run):
                start, pair = match.start() + index, run[index : index + 2]
                yield character, start, start + 1
                yield pair, start, start + len(pair)
        elif run:
            yield run, *match.span()


def _folded(run: str) -> str:
    if run.isascii():
        return run.lower()
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", run).casefold())
    return unicodedata.normalize("NFC", _LATIN.sub(_plain_letters, bare))


def _plain_letters(letter: re.Match[str]) -> str:
    return "".join(filter(str.isalnum, anyascii(letter[0]))).lower()
