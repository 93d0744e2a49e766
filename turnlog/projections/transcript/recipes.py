"""Rendered messages, described by the stored bytes that they are made of, so that keeping them takes little room.

Most messages go out as they are stored. Others, such as the one that holds a response's results, are slices of stored
messages with a little text between them. That text is kept in one string, which counts as the message of version 0.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise
from typing import NamedTuple

from turnlog.formats.steps import Stored

Slice = Sequence[int]  # a version, and a start and an end in that message
Recipe = int | list[Slice]  # the version of a whole message, or slices

LONG = 4096  # bytes of a string that is looked for by itself, as a file's is
_LONG_STRING = re.compile(rb'"[^"]{%d,}' % LONG)
_SHORTEST = 32  # bytes of a stored message that are worth a slice
_MOST_SOURCES = 64  # that are tried for one message
_SMALL_GAP = 32  # versions. Reading across so few costs less than asking twice.


class Fed(NamedTuple):
    """The stored messages of one step, and the places in the transcript that it may have written to."""

    places: range
    sources: list[Stored]


@dataclass
class Recipes:
    listed: list[Recipe] = field(default_factory=list)
    text: bytearray = field(default_factory=bytearray)
    _made: list[bytes] = field(default_factory=list)  # what each recipe gives

    def make(self, stored: Mapping[int, bytes]) -> list[bytes]:
        """Put the messages together. `stored` has those that `runs` names."""
        own = bytes(self.text)

        def joined(slices: list[Slice]) -> bytes:
            return b"".join([(stored[version] if version else own)[start:end] for version, start, end in slices])

        self._made = [joined(recipe) if isinstance(recipe, list) else stored[recipe] for recipe in self.listed]
        return self._made.copy()

    def describe(self, messages: list[bytes], fed: Sequence[Fed]) -> None:
        """Catch up with the messages. `fed` has the steps that were rendered since they were last described."""
        whole = {source.json: source.version for step in fed for source in step.sources}
        changed = [at for at, message in enumerate(messages) if at >= len(self._made) or message is not self._made[at]]
        sent = {messages[at] for at in changed}
        near: dict[int, list[list[Stored]]] = {}
        for step in fed:
            if unsent := [source for source in step.sources if source.json not in sent]:
                for at in step.places:
                    near.setdefault(at, []).append(unsent)
        del self.listed[len(messages) :]
        for at in changed:
            sources = [*self._was_at(at), *islice(chain(*near.get(at, ())), _MOST_SOURCES)]
            self.listed[at : at + 1] = [whole.get(messages[at]) or self._in_slices(messages[at], sources)]
        self._made = messages.copy()

    def runs(self) -> list[tuple[int, int]]:
        """The first and last version of each run of stored messages that the recipes need."""
        named = ([recipe] if isinstance(recipe, int) else [piece[0] for piece in recipe] for recipe in self.listed)
        runs: list[tuple[int, int]] = []
        for version in sorted({*chain.from_iterable(named)} - {0}):
            first = runs.pop()[0] if runs and version - runs[-1][1] <= _SMALL_GAP else version
            runs.append((first, version))
        return runs

    def _was_at(self, at: int) -> list[Stored]:
        """A renderer may change a message long after it was fed, as when it takes a cache mark out."""
        recipe = self.listed[at] if at < len(self._made) else None
        return [Stored("", self._made[at], recipe)] if isinstance(recipe, int) else []

    def _in_slices(self, message: bytes, sources: Iterable[Stored]) -> list[Slice]:
        slices: list[Slice] = []
        done = 0
        for at, version, start, end in sorted(_shared_runs(message, sources)):
            if at > done:
                slices.append(self._own(message[done:at]))
            if (after := at + end - start) > done:
                slices.append((version, start + max(0, done - at), end))
                done = after
        return [*slices, self._own(message[done:])] if done < len(message) else slices

    def _own(self, text: bytes) -> Slice:
        self.text += text
        return 0, len(self.text) - len(text), len(self.text)


def _shared_runs(message: bytes, sources: Iterable[Stored]) -> Iterator[tuple[int, int, int, int]]:
    """For each section whose middle is in the message, yield where the whole run around that is, and its slice."""
    after = 0
    for version, offset, text in chain.from_iterable(map(_sections, sources)):
        for length in (len(text) * 7 // 8, len(text) // 3, _SHORTEST):  # a short one can mislead in a text that repeats
            probe = text[(start := max(0, len(text) - length) // 2) : start + max(length, _SHORTEST)]
            # Two outputs may be alike, and some formats put them in another order.
            if (at := message.find(probe, after)) >= 0 or (at := message.find(probe)) >= 0:
                back = _common_length(message[max(0, at - start) : at][::-1], text[:start][::-1])
                forth = _common_length(message[at : at + len(text)], text[start:])
                yield at - back, version, offset + start - back, offset + start + forth
                after = at + forth
                break


def _sections(source: Stored) -> Iterator[tuple[int, int, bytes]]:
    """Cut a message between its long strings, since another format puts other text there."""
    ends = [found.end() for found in _LONG_STRING.finditer(source.json)]
    for start, end in pairwise([0, *ends[:-1], len(source.json)]):
        yield source.version, start, source.json[start:end]


def _common_length(one: bytes, other: bytes) -> int:
    """The length of the beginning that both have."""
    return bisect_left(range(min(len(one), len(other))), True, key=lambda at: one[: at + 1] != other[: at + 1])
