"""Folding the end of a stored log, and reading no further back than it takes.

The fold is given the live events after some version, and from before it only what reaches that far: system text,
the summary, providers' compactions, the calls that later outputs answer, and what notices quote. If that is
too little, it begins again twice as far back.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import dropwhile
from operator import attrgetter
from typing import NamedTuple

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.ids import minted_version
from turnlog.formats import get_format
from turnlog.formats.parts import find_compaction
from turnlog.projections.transcript.branch import Branch
from turnlog.projections.transcript.circumstances import Circumstances
from turnlog.projections.transcript.fold import Fold
from turnlog.projections.transcript.sequence import StepSequence
from turnlog.storage.as_of import AsOf
from turnlog.storage.codec import StoredRow, decode
from turnlog.storage.database import NO_LIMIT, Question
from turnlog.storage.event_log import EventLog, ask_events, ask_page
from turnlog.storage.queries.transcript_index import (
    TranscriptIndexQueries,
    ask_jumps,
    ask_last,
    ask_reaching_out,
    ask_system_text,
)

_PROBE = 8  # events, read before the end of what a summary covers
_LONGEST_RESPONSE = 64  # events
_READ_AHEAD, _READ_AHEAD_BYTES = 8, 256 * 1024  # times a reader's guess, and a bound on that


class FoldedTail(NamedTuple):
    """The steps from `sequence.kept[first]` on are those of a fold of the whole log."""

    sequence: StepSequence
    first: int
    branch: Branch
    circumstances: Circumstances
    is_whole: bool  # it has every step that a transcript shows, or with `covered` every step of the branch

    @classmethod
    def of(cls, fold: Fold, *, covered: bool = False) -> FoldedTail | None:
        foothold, kept = fold.foothold, fold.sequence.kept
        if not fold.after or (foothold is not None and foothold.compacted and not covered):
            return cls(fold.sequence, 0, fold.branch, fold.circumstances, True)
        first = next((index for index, step in enumerate(kept) if step is foothold), None)
        return None if first is None else cls(fold.sequence, first, fold.branch, fold.circumstances, False)


class Need(NamedTuple):
    """How much of a conversation a reader needs."""

    is_met: Callable[[FoldedTail], bool] = lambda tail: False  # the whole of it always does
    events: int | None = None  # a guess at how many that takes, or None for all since the summary
    covered: bool = False  # it needs what a summary covers too
    since: int = 0  # in place of a guess: the version from which on it needs all

    @classmethod
    def of_turns(cls, turns: int, start: Callable[[FoldedTail], int]) -> Need:
        """Ask for some turns, which begin at the index that `start` finds. It gives `first` if it cannot tell."""
        return cls(lambda tail: start(tail) > tail.first, 2 * turns + 4)

    @classmethod
    def of_steps(cls, steps: int, *, covered: bool) -> Need:
        return cls(lambda tail: len(tail.sequence.kept) - tail.first >= steps, 4 * steps, covered)

    @classmethod
    def from_response(cls, version: int) -> Need:
        return cls(
            lambda tail: any(step.version == version for step in tail.sequence.kept[tail.first :]), since=version
        )

    def tail_in(self, fold: Fold) -> FoldedTail | None:
        tail = FoldedTail.of(fold, covered=self.covered)
        return tail if tail is not None and (tail.is_whole or self.is_met(tail)) else None


def opening_questions(stream: str, need: Need, until: int = NO_LIMIT) -> list[Question]:
    """What a `TailReader` asks before it knows anything of the conversation."""
    questions = [ask_jumps(stream, until), ask_last(stream, "summary", until), ask_system_text(stream, until)]
    return [*questions, _ask_newest(stream, need.events, until)] if need.events else questions


def _ask_newest(stream: str, guess: int, until: int) -> Question:
    """A round trip costs more than a few rows, so this asks for enough to go back several times."""
    return ask_page(stream, 0, until, _READ_AHEAD * guess, _READ_AHEAD_BYTES, backwards=True)


class TailReader:
    """Makes one fold of one conversation."""

    def __init__(self, source: AsOf, need: Need) -> None:
        stream, state = source.stream, source.head.state
        self._source, self._need, self._stream, self._state = source, need, stream, state
        self._log, self._index = EventLog(source), TranscriptIndexQueries(source)
        source.expect(opening_questions(stream, need, state.version))
        self._branch = Branch(self._index.jumps(stream, state.version))
        self._summary = self._index.last(stream, "summary", self._branch, state.version)
        self._system_text = self._index.system_text(stream, self._branch, state.version)
        newest = source.query(*_ask_newest(stream, need.events, state.version)) if need.events else []
        self._newest = {row[0]: row for row in newest}  # not yet decoded
        self._after = state.version
        self._events: list[ev.DomainEvent] = []  # those after `_after` that matter
        self._fetched: dict[int, ev.DomainEvent] = {}

    def fold(self) -> Fold:
        need, end = self._need, self._state.version
        covered = self._summary.target if self._summary and not need.covered else 0
        if need.events is None:
            end, count = max(covered, need.since), _PROBE
        else:
            count = need.events
        # The provider's own calls can be given up with no event of theirs, so a fold must have met those still open.
        latest = min((call.message_version - 1 for call in self._state.calls.values() if call.hosted), default=end)
        while True:
            after = min(self._branch.back(end, count), latest)
            if after < covered < end:  # what a summary covers is not shown, however much was asked for
                end, count = covered, _PROBE
                continue
            self._read_back_to(after)
            after, events = self._selection()
            fold = Fold(self._branch, after)
            for event in self._with_quoted(events, after):
                fold.apply(event)
            if need.tail_in(fold):
                return fold
            count *= 2

    def _read_back_to(self, after: int) -> None:
        """It takes two round trips at most, however many branches it steps over."""
        stream, runs = self._stream, list(self._branch.split(after, self._after))
        gaps = [span for span, gap in runs if gap is not None]
        unread = [span for span, gap in runs if gap is None and span.start not in self._newest]
        self._source.expect(ask_events(stream, span.start - 1, span[-1]) for span in unread)
        self._source.expect(ask_reaching_out(stream, span) for span in gaps)
        self._at(self._always_needed(after))
        events = self._at(
            [
                *(version for span in gaps for version in self._index.reaching_out(stream, self._branch, span)),
                *(version for span, gap in runs if gap is None and span.start in self._newest for version in span),
            ]
        )
        for span in unread:
            events += self._log.read(stream, span.start - 1, span[-1])
        self._events[:0] = sorted(events, key=attrgetter("originator_version"))
        self._after = min(self._after, after)

    def _always_needed(self, after: int) -> list[int]:
        """The versions of the system text and of the summary, up to `after`."""
        summary = [self._summary.version] if self._summary else []
        return [version for version in (*self._system_text, *summary) if version <= after]

    def _selection(self) -> tuple[int, list[ev.DomainEvent]]:
        """Return the events to fold, and the version after which none that matters is missing."""
        if not self._after:
            return 0, self._events
        # Beginning at a message spares looking up the calls of a response that the read has cut into.
        events = list(dropwhile(lambda event: not isinstance(event, ev.MessageAppended), self._events))
        after = events[0].originator_version - 1 if events else self._state.version
        return after, self._reaching_past(after, events) + events

    def _reaching_past(self, after: int, events: list[ev.DomainEvent]) -> list[ev.DomainEvent]:
        """Read the events up to `after` that the later ones cannot do without."""
        versions = self._always_needed(after)
        if self._state.last_compaction:
            versions += self._compactions(after)
        calls = self._at(version for event in events if 0 < (version := call_version(event)) <= after)
        for message in {call.message_version for call in calls if isinstance(call, ev.ToolCallIssued)}:
            versions += self._index.changing_calls_of(self._stream, message, after)
        return self._at([*versions, *(call.originator_version for call in calls)])

    def _compactions(self, after: int) -> list[int]:
        """Find each format's compactions up to `after`, back to one that surely stands, and the edits of the others."""
        versions, done = [], set()
        for version, _, format in self._index.compactions(self._stream, self._branch, after):
            if format in done:
                continue
            if self._is_summarised(version):
                break
            edits = self._index.changing_calls_of(self._stream, version, self._state.version)
            versions += [version, *(edit for edit in edits if edit <= after)]
            if not edits and any(map(_has_compaction, self._at([version]))):
                done.add(format)
        return versions

    def _is_summarised(self, version: int) -> bool:
        """A summary names the last response that it covers by its first message."""
        if self._summary is None or version > self._summary.version:
            return False
        if version <= (through := self._summary.target):
            return True
        response = self._at(range(through, min(version, through + _LONGEST_RESPONSE) + 1))
        return all(isinstance(e, ev.ToolCallIssued) or getattr(e, "role", None) == "model" for e in response)

    def _with_quoted(self, events: list[ev.DomainEvent], after: int) -> list[ev.DomainEvent]:
        """Add the messages and outputs that the notices among these events quote, and the edits that replace those."""
        quoted = {version for event in events if isinstance(event, ev.CallLeftBehind) for version in event.quotes}
        if not quoted:
            return events
        older = (version for version in quoted if version <= after)  # the later edits are among the events
        edits = [edit for version in older for edit in self._index.changing_calls_of(self._stream, version, after)]
        found = {event.originator_version: event for event in (*self._at([*quoted, *edits]), *events)}
        return [found[version] for version in sorted(found)]

    def _at(self, versions: Iterable[int]) -> list[ev.DomainEvent]:
        wanted = sorted(set(versions))
        missing = [version for version in wanted if version not in self._fetched]
        at_hand = [StoredRow(self._stream, *self._newest[version]) for version in missing if version in self._newest]
        events = [decode(row) for row in self._log.unmarked(at_hand)]
        if unread := [version for version in missing if version not in self._newest]:
            events += self._log.events_at(self._stream, unread)
        self._fetched |= {event.originator_version: event for event in events}
        return [self._fetched[version] for version in wanted if version in self._fetched]


def _has_compaction(event: ev.DomainEvent) -> bool:
    assert isinstance(event, ev.WithMessage)
    return find_compaction(get_format(event.format).parts(jsonio.loads(event.message or b"{}"))) is not None


def call_version(event: ev.DomainEvent) -> int:
    """Return the version that issued the call of an output, or 0 for any other event."""
    return (minted_version(event.key) or 0) if isinstance(event, ev.WithOutput) else 0
