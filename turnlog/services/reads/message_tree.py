"""A conversation's messages as a tree, which its rewinds make. Only the part that is asked about is read."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import islice

from turnlog.domain.errors import UnknownMessage, quoted
from turnlog.projections.messages.marks import begins_message, message_version
from turnlog.projections.transcript.branch import Jump, live_ranges
from turnlog.storage.queries.messages import MessageQueries, Outline

MOST_SIBLINGS = 100
_FIRST_JUMPS, _MOST_JUMPS = 8, 1024  # that are read at once


class MessageTree:
    """The tree as of the version `newest`."""

    def __init__(self, queries: MessageQueries, stream: str, newest: int) -> None:
        self.queries = queries
        self.stream = stream
        self.newest = newest
        self._jumps: list[Jump] = []  # newest first: all the rewinds with versions in `_known`
        self._known = range(0)

    def find(self, id: str) -> int:
        """Return the version of the message with this id, on whichever branch it is."""
        version = message_version(id) or 0
        found = self.queries.outlines(self.stream, range(version, min(version, self.newest) + 1), 1)
        if not found or not begins_message(found[0].event):
            raise UnknownMessage(f"This conversation has no message {quoted(id)}. Use an id that `messages` gave.")
        return version

    def live(self, first: int = 1, last: int | None = None) -> Iterator[range]:
        """Yield the live branch's versions from `first` to `last`, newest range first."""
        for span in live_ranges(self.newest, self._jump_at_or_before):
            if within := range(max(span.start, first), span.stop if last is None else min(span.stop, last + 1)):
                yield within
            if span.start <= first:
                return

    def is_live(self, version: int) -> bool:
        return any(self.live(version, version))

    def outlines(self, spans: Iterable[range], batch: int, *, backwards: bool = False) -> Iterator[Outline]:
        """Yield the messages in some ranges, which are given in the order in which they are to be read."""
        for span in spans:
            while found := self.queries.outlines(self.stream, span, batch, backwards=backwards):
                yield from found
                if len(found) < batch:
                    break
                span = range(span.start, found[-1].version) if backwards else range(found[-1].version + 1, span.stop)

    def beginning(self, spans: Iterable[range], *, backwards: bool = False) -> Outline | None:
        """Find the first event in these ranges that begins a message."""
        return next((o for o in self.outlines(spans, 2, backwards=backwards) if begins_message(o.event)), None)

    def children(self, parent: int) -> list[int]:
        """The versions of the messages that have come straight after this one, on any branch. 0 is the start.

        A stretch of the log with no message in it leaves the branch's last message as it is. One such stretch
        follows the parent, and another follows each rewind into one of them. Each ends in a child, or in a rewind.
        """
        found: list[int] = []
        starts = [parent]
        for start in islice(starts, 2 * MOST_SIBLINGS):  # the list grows meanwhile
            rest = range(start + 1, self.newest + 1)
            stop = next((jump.version for jump in self.queries.jumps(self.stream, rest, 1)), rest.stop)
            if child := self.beginning([range(rest.start, stop)]):
                found.append(stop := child.version)
            stretch = range(start, stop)
            into = self.queries.jumps_into(self.stream, stretch, MOST_SIBLINGS)
            starts += [jump.version for jump in into if jump.version <= self.newest and self._reaches(jump)]
        return sorted(found)

    def latest_with(self, version: int) -> int:
        """The newest version at which this message was on the live branch."""
        jumps = self.queries.jumps(self.stream, range(version + 1, self.newest + 1))
        ends = [jump.version - 1 for jump in jumps] + [self.newest]
        holds = [True]  # for the stretch before the first of these rewinds, and then for the one after each
        for jump in jumps:
            source = bisect_left(ends, jump.to_version) if jump.restores else -1
            holds.append(jump.to_version >= version and holds[source])
        return max(end for end, held in zip(ends, holds, strict=True) if held)

    def _reaches(self, jump: Jump) -> bool:
        """A rewind of format 1 does not get to a version that had been abandoned."""
        return (
            jump.restores
            or jump.to_version == 0
            or (MessageTree(self.queries, self.stream, jump.version).is_live(jump.to_version))
        )

    def _jump_at_or_before(self, version: int) -> Jump | None:
        if version not in self._known:
            limit = min(_MOST_JUMPS, max(_FIRST_JUMPS, 2 * len(self._jumps)))
            self._jumps = self.queries.jumps(self.stream, range(1, version + 1), limit, backwards=True)
            self._known = range(self._jumps[-1].version if len(self._jumps) == limit else 0, version + 1)
        index = bisect_left(self._jumps, -version, key=lambda jump: -jump.version)
        return self._jumps[index] if index < len(self._jumps) else None
