"""Reading transcripts, from a cache that catches up with the log instead of starting again."""

from __future__ import annotations

import threading

from turnlog.domain.commands import ReadTranscript
from turnlog.domain.state import Head
from turnlog.formats.base import Rendered
from turnlog.projections.transcript.result import Rendering, Transcript
from turnlog.projections.transcript.timeline import Timeline
from turnlog.projections.transcript.window import window_start
from turnlog.services.cache import Cache
from turnlog.storage.event_log import EventLog

_VIEW_BYTES, _PART_BYTES = 1200, 48  # rough weights of the Python objects


class _View:
    """A conversation as of `head`: its stored messages while they are the transcript, and else its timeline."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.reset()

    def reset(self) -> None:
        self.head = Head()
        self.messages: list[bytes] = []
        self.message_bytes = 0
        self.timeline: Timeline | None = None
        self.renderings: dict[tuple[str, str | None], Rendering] = {}

    @property
    def size(self) -> int:
        folded = self.timeline.size * (1 + len(self.renderings)) if self.timeline else 0
        return _VIEW_BYTES + self.message_bytes + folded


class Transcripts:
    def __init__(self, log: EventLog, cache_bytes: int) -> None:
        self._log = log
        self._views: Cache[_View] = Cache(cache_bytes)

    def read(self, stream: str, head: Head, query: ReadTranscript) -> Transcript | None:
        """Render the conversation as of `head`. Returns None if the log has been erased or replaced since."""
        view = self._views.get(stream) or _View()
        with view.lock:
            try:
                transcript = self._render(stream, view, head, query)
            except BaseException:
                view.reset()
                raise
            if transcript is None:
                view.reset()
            self._views.put(stream, view, view.size)
        return transcript

    def forget(self, stream: str) -> None:
        self._views.drop(stream)

    def _render(self, stream: str, view: _View, head: Head, query: ReadTranscript) -> Transcript | None:
        state = head.state
        if view.head.state.version > state.version:
            # Another thread has read further, or the database was restored. A second look tells which.
            if self._log.holds(stream, view.head):
                return self._render(stream, _View(), head, query)
            view.reset()
        windowed = query.last_turns is not None or query.max_tokens is not None
        verbatim = state.verbatim == query.format and query.profile is None and not windowed and not view.timeline
        if not verbatim and view.timeline is None:
            view.reset()
            view.timeline = Timeline()
        if view.head.tip != head.tip and not self._catch_up(stream, view, head):
            return None
        if view.timeline is None:
            return Transcript(state.version, state.epoch, Rendered(view.messages), exact=False)

        sequence = view.timeline.sequence
        steps = sequence.since(window_start(sequence, query))
        if windowed:
            rendering = Rendering(query.format, query.profile)
        elif (kept := view.renderings.get((query.format, query.profile))) is not None:
            rendering = kept
        else:
            rendering = view.renderings[query.format, query.profile] = Rendering(query.format, query.profile)
        return Transcript(state.version, state.epoch, rendering.catch_up(steps))

    def _catch_up(self, stream: str, view: _View, head: Head) -> bool:
        seen, version = view.head.state.version, head.state.version
        if seen and not self._log.holds(stream, view.head):
            return False
        if view.timeline is None:
            messages = self._log.messages(stream, seen, version)
            view.messages += messages
            view.message_bytes += sum(map(len, messages)) + _PART_BYTES * len(messages)
        else:
            events = self._log.read(stream, seen, version)
            if not self._log.holds(stream, head):  # before the fold, which another log's events would derail
                return False
            for event in events:
                view.timeline.apply(event)
            if not view.timeline.sequence.settle(version) or head.state.epoch != view.head.state.epoch:
                view.renderings.clear()
        view.head = head
        return view.timeline is not None or self._log.holds(stream, head)
