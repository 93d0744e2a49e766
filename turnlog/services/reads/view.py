"""What one process holds of one conversation: a fold of the log's end, and the whole transcripts that were read."""

from __future__ import annotations

import threading
from collections.abc import Callable

from turnlog.domain import events as ev
from turnlog.domain.state import Head
from turnlog.formats.base import Rendered
from turnlog.projections.transcript.fold import Fold
from turnlog.projections.transcript.saved import WholeRendering
from turnlog.services.reads.tail_reader import FoldedTail, Need, TailReader, call_version, opening_questions
from turnlog.storage.as_of import AsOf
from turnlog.storage.database import Question, Write
from turnlog.storage.event_log import EventLog, ask_commit_id, ask_events, ask_messages
from turnlog.storage.queries.renderings import ask_saved, plan_save, saved_renderings

Target = tuple[str, str | None]  # a format and a profile

_VIEW_BYTES = 1200  # a rough weight of the Python objects
_SLACK_EVENTS, _SLACK_BYTES = 256, 1024 * 1024  # how far a fold may fall behind, and outgrow what was read of it
# After one of these, what a fold holds is void, mostly of no more use, or without what a notice quotes.
_FRESH_START = (ev.Rewound, ev.Redacted, ev.Compacted, ev.CallLeftBehind)


class View:
    """For the thread that has its lock. Any may ask for its `questions`, which are only a guess."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.clear()

    def clear(self) -> None:
        self._head = Head()
        self._fold: Fold | None = None
        self._first_size = 0  # of the fold, when it was read
        self._renderings: dict[Target, WholeRendering] = {}

    @property
    def version(self) -> int:
        return self._head.state.version

    @property
    def size(self) -> int:
        rendered = sum(rendering.size for rendering in self._renderings.values())
        return _VIEW_BYTES + (self._fold.size if self._fold else 0) + rendered

    def questions(self, stream: str, need: Need, whole: Target | None) -> list[Question]:
        """What a read is likely to ask, besides the head."""
        saved = [] if whole is None or whole in self._renderings else ask_saved(stream, *whole)
        if self._fold is None:
            return opening_questions(stream, need) + saved
        seen = self.version
        return [ask_commit_id(stream, seen), ask_events(stream, seen, limit=_SLACK_EVENTS), *saved]

    def tail(self, source: AsOf, need: Need) -> FoldedTail:
        """Bring the fold up to the source's head, or read one anew."""
        if self._fold is None or not self._catch_up(source, self._fold) or not (tail := need.tail_in(self._fold)):
            self.clear()
            self._fold = TailReader(source, need).fold()
            self._first_size, tail = self._fold.size, need.tail_in(self._fold)
            assert tail is not None
        self._settle(source.head, self._fold)
        return tail

    def whole(self, source: AsOf, target: Target, save: Callable[[Write], None]) -> Rendered:
        """Render the steps that neither this process nor a saved rendering has."""
        if self._fold is not None and not self._catch_up(source, self._fold):
            self.clear()
        tail = None if self._fold is None else FoldedTail.of(self._fold)
        rendering = self._renderings.get(target)
        if rendering is None or tail is None or tail.first > (rendering.fed or 0):
            rendering, tail = self._resume(source, target)
            self._renderings[target] = rendering
        rendered, saved = rendering.advance(tail.sequence, source.head.state.version)
        if saved is not None:
            save(plan_save(source.stream, source.head, saved))
        return rendered

    def _resume(self, source: AsOf, target: Target) -> tuple[WholeRendering, FoldedTail]:
        stream, version = source.stream, source.head.state.version
        source.expect(ask_saved(stream, *target, version))
        if self._fold is None:
            source.expect(opening_questions(stream, Need(), version))
        for saved in saved_renderings(source, stream, *target, version):
            source.expect(ask_messages(stream, saved.needed))
            rendering, tail = WholeRendering(*target), self.tail(source, Need.from_response(saved.cut))
            if rendering.resume(saved, EventLog(source).messages(stream, saved.needed), tail.sequence):
                return rendering, tail
        return WholeRendering(*target), self.tail(source, Need())

    def _catch_up(self, source: AsOf, fold: Fold) -> bool:
        """Says False if the fold had better be read anew."""
        log, seen, version = EventLog(source), self.version, source.head.state.version
        if self._head.tip == source.head.tip:
            return True
        is_outgrown = not self._renderings and fold.size > 2 * self._first_size + _SLACK_BYTES
        if is_outgrown or not 0 < version - seen <= _SLACK_EVENTS:
            return False
        source.expect([ask_events(source.stream, seen, version, _SLACK_EVENTS)])
        if not log.holds(source.stream, self._head):
            return False
        for event in log.read(source.stream, seen, version, _SLACK_EVENTS):
            if isinstance(event, _FRESH_START):
                return False
            if isinstance(event, ev.WithOutput) and call_version(event) <= fold.after and not fold.knows(event.key):
                return False
            fold.apply(event)
        self._settle(source.head, fold)
        return True

    def _settle(self, head: Head, fold: Fold) -> None:
        """The fold tells of changes to the steps that it has. An edit of an earlier step raises the epoch."""
        if not fold.sequence.settle(head.state.version) or head.state.epoch != self._head.state.epoch:
            self._renderings.clear()
        self._head = head
