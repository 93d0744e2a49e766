"""A conversation's messages as a tree, which its rewinds make. Only the part that is asked about is read."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from operator import attrgetter

from turnlog.domain.errors import UnknownMessage, quoted
from turnlog.domain.tool_calls import CallRecord
from turnlog.projections.messages.marks import begins_message, message_version
from turnlog.projections.transcript.branch import Jump, live_ranges
from turnlog.storage.database import NO_LIMIT
from turnlog.storage.queries import Later
from turnlog.storage.queries.messages import MessageQueries, Outline

Group = list[Outline]  # the stored messages that people see as one, oldest first
MOST_SIBLINGS = 100
END = NO_LIMIT  # stands for the version of the message that is yet to come
JUMPS_AT_ONCE = 1000  # at first. Each further read takes as many as all before it
_VERSIONS_A_MESSAGE = 64  # a generous guess, by which a read leaves out the ranges that it will hardly get to
_VERSION, _TARGET = attrgetter("version"), attrgetter("to_version")


def ask_for_message(queries: MessageQueries, stream: str, id: str) -> Callable[[int], int]:
    """Given the log's newest version, the result gives the message's own, on whichever branch it is."""
    version = message_version(id) or 0
    found = queries.outlines(stream, [range(version, version + 1)], 1)

    def checked(newest: int) -> int:
        if version > newest or not found() or not begins_message(found()[0].event):
            raise UnknownMessage(f"This conversation has no message {quoted(id)}. Use an id that `messages` gave.")
        return version

    return checked


def ask_for_jumps(queries: MessageQueries, stream: str) -> Later[list[Jump]]:
    """Ask for what a tree starts from. Its newest version must have been asked for before this."""
    return queries.jumps(stream, range(1, NO_LIMIT), JUMPS_AT_ONCE)


class MessageTree:
    """The tree as of the version `newest`. Its live branch is the conversation's, unless `turn_to` picks another."""

    def __init__(
        self, queries: MessageQueries, stream: str, newest: int, jumps: Later[list[Jump]] | None = None
    ) -> None:
        self.queries = queries
        self.stream = stream
        self.newest = newest
        self.tip = newest  # the version at which the live branch ends
        self.calls: dict[int, list[CallRecord]] = {}  # of what `outlines` has given, by the message's version
        self._asked = jumps or ask_for_jumps(queries, stream)
        self._jumps: list[Jump] = []  # oldest first: all the rewinds from the version `_known_from` on
        self._known_from = NO_LIMIT

    def find(self, id: str) -> int:
        return ask_for_message(self.queries, self.stream, id)(self.newest)

    def turn_to(self, version: int) -> None:
        """Read a message's branch from now on, as it was when it was last live."""
        self.tip = self.latest_with(version)

    def live(self, first: int = 1, last: int | None = None) -> Iterator[range]:
        """Yield the live branch's versions from `first` to `last`, newest range first."""
        for span in live_ranges(self.tip, self._jump_at_or_before):
            if within := range(max(span.start, first), span.stop if last is None else min(span.stop, last + 1)):
                yield within
            if span.start <= first:
                return

    def is_live(self, version: int) -> bool:
        return any(self.live(version, version))

    def outlines(
        self, spans: Iterable[range], batch: int, *, backwards: bool = False, with_calls: bool = False
    ) -> Iterator[Outline]:
        """Yield the messages in some ranges, which are given in the order in which they are to be read."""
        spans, some = iter(spans), list[range]()
        while True:
            room = batch * _VERSIONS_A_MESSAGE - sum(map(len, some))
            while room > 0 and (span := next(spans, None)) is not None:
                some.append(span)
                room -= len(span)
            if not (some := [span for span in some if span]):
                return
            found = self.queries.outlines(self.stream, some, batch, backwards=backwards)
            if with_calls:
                made = defaultdict(list)
                for call in self.queries.outlined_calls(self.stream, some, batch, backwards=backwards)():
                    made[call.message_version].append(call)
                self.calls |= made
            yield from found()
            if len(found()) < batch:
                some = []
            elif backwards:
                some = [range(span.start, min(span.stop, found()[-1].version)) for span in some]
            else:
                some = [range(max(span.start, found()[-1].version + 1), span.stop) for span in some]
            batch = max(batch, min(2 * batch, 1000))

    def beginning(self, spans: Iterable[range], *, backwards: bool = False) -> Outline | None:
        """Find the first event in these ranges that begins a message."""
        return next((o for o in self.outlines(spans, 8, backwards=backwards) if begins_message(o.event)), None)

    def siblings(self, line: Sequence[Group], *, is_last: bool) -> Later[dict[int, list[int]]]:
        """For all but the first of some messages that follow each other on the live branch, find the others that have
        stood in their place. An empty group stands for the conversation's start.

        If the line `is_last` on its branch, `END` has those that have stood in the place after it.
        """
        versions = [group[0].version if group else 0 for group in line] + [END] * is_last
        jumps = self._jumps_after(versions[0])
        by_target = sorted(jumps, key=_TARGET)
        parents = {}  # of the messages before which a rewind joins the branch, or has left it
        for group, parent, version in zip(line, versions, versions[1:], strict=False):
            stop = self._stretch(parent).stop
            if stop < min(version, self.newest + 1) or _leading_into(by_target, range(parent, version)):
                parents[version] = parent, max((o.version for o in group if o.version < stop), default=parent)
        if not parents:
            return dict

        # Which rewinds matter shows only in the walk, so all that are likely to are asked about beforehand.
        live, likely = list(self.live(versions[-1]))[::-1], dict[int, None]()
        for jump in jumps:
            target = jump.to_version
            if versions[0] <= target < versions[-1] or (
                target >= versions[-1]
                and target not in live[bisect_right(live, target, key=attrgetter("start")) - 1]
                and (before := _at_or_before(jumps, target))
                and before.version in likely
            ):
                likely[jump.version] = None
        starts = {end for _, end in parents.values()} | set(islice(likely, JUMPS_AT_ONCE))
        firsts = self.queries.firsts(self.stream, map(self._stretch, starts))

        def child_after(start: int) -> Outline | None:
            if start in starts and ((first := firsts().get(start + 1)) is None or begins_message(first.event)):
                return first
            return self.beginning([self._stretch(start)])

        return lambda: {
            version: [child for child in self._children(*parent, by_target, child_after) if child != version]
            for version, parent in parents.items()
        }

    def latest_with(self, version: int) -> int:
        """The newest version at which this message was on the live branch."""
        jumps = self._jumps_after(version)
        ends = [jump.version - 1 for jump in jumps] + [self.newest]
        holds = [True]  # for the stretch before the first of these rewinds, and then for the one after each
        for jump in jumps:
            source = bisect_left(ends, jump.to_version) if jump.restores else -1
            holds.append(jump.to_version >= version and holds[source])
        return max(end for end, held in zip(ends, holds, strict=True) if held)

    def _children(
        self, parent: int, end: int, by_target: list[Jump], child_after: Callable[[int], Outline | None]
    ) -> list[int]:
        """The versions of the messages that have come straight after the one from `parent` to `end`, on any branch.

        A stretch of the log with no message in it leaves the branch's last message as it is. One such stretch
        follows the parent, and another follows each rewind into one of them. Each ends in a child, or in a rewind.
        """
        found: list[int] = []
        starts = [parent]
        for start in islice(starts, 2 * MOST_SIBLINGS):  # the list grows meanwhile
            if child := child_after(max(start, end)):
                found.append(child.version)
            stretch = range(start, child.version if child else self._stretch(start).stop)
            into = _leading_into(by_target, stretch)[-MOST_SIBLINGS:]
            starts += [jump.version for jump in reversed(into) if self._reaches(jump)]
        return sorted(found)

    def _stretch(self, start: int) -> range:
        """The versions after this one, up to the next rewind."""
        self._read_back_to(start)
        index = bisect_right(self._jumps, start, key=_VERSION)
        return range(start + 1, self._jumps[index].version if index < len(self._jumps) else self.newest + 1)

    def _reaches(self, jump: Jump) -> bool:
        """A rewind of format 1 does not get to a version that had been abandoned."""
        if jump.restores or jump.to_version == 0:
            return True
        return any(jump.to_version in span for span in live_ranges(jump.version, partial(_at_or_before, self._jumps)))

    def _jumps_after(self, version: int) -> list[Jump]:
        self._read_back_to(version)
        return self._jumps[bisect_right(self._jumps, version, key=_VERSION) :]

    def _jump_at_or_before(self, version: int) -> Jump | None:
        self._read_back_to(version)
        return _at_or_before(self._jumps, version)

    def _read_back_to(self, version: int) -> None:
        while self._known_from > version:
            limit = max(JUMPS_AT_ONCE, len(self._jumps))
            is_first = self._known_from == NO_LIMIT
            older = (self._asked if is_first else self.queries.jumps(self.stream, range(self._known_from), limit))()
            self._known_from = older[0].version if len(older) == limit else 0
            self._jumps[:0] = [jump for jump in older if jump.version <= self.newest]


def _at_or_before(jumps: list[Jump], version: int) -> Jump | None:
    index = bisect_right(jumps, version, key=_VERSION)
    return jumps[index - 1] if index else None


def _leading_into(by_target: list[Jump], targets: range) -> list[Jump]:
    first, stop = (bisect_left(by_target, bound, key=_TARGET) for bound in (targets.start, targets.stop))
    return by_target[first:stop]
