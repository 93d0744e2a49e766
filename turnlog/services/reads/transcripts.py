"""Reading transcripts, from a cache that catches up with the log instead of starting again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from turnlog.domain.commands import ReadTranscript
from turnlog.domain.errors import CorruptLog, quoted
from turnlog.formats import get_format
from turnlog.projections.transcript.result import Rendering, Transcript
from turnlog.projections.transcript.window import window_start
from turnlog.services.cache import Cache
from turnlog.services.reads.saver import Saver
from turnlog.services.reads.tail_reader import FoldedTail, Need
from turnlog.services.reads.view import Target, View
from turnlog.storage.as_of import AsOf, LogChanged
from turnlog.storage.database import Database, Question, keys_of

T = TypeVar("T")
Admit = Callable[[AsOf], None]  # sees the head before anything is folded, and raises to refuse the read

_OVERSIZE = 8  # times the cache's size: the limit for the one view that is kept although it does not fit
_TRIES = 10
_WAIT_SECONDS = 5.0  # for another thread's read of the same conversation. Then a read does without the cache.


class Transcripts:
    """Each read loads the head. With what this process holds, that and all that is new take one round trip."""

    def __init__(self, database: Database, cache_bytes: int) -> None:
        self.saver = Saver(database)
        self._database = database
        self._cache_bytes = cache_bytes
        self._views: Cache[View] = Cache(cache_bytes)
        self._oversize: Cache[View] = Cache(1)
        self._forgotten = 0  # counts the calls of `forget`

    def read(self, stream: str, query: ReadTranscript, admit: Admit) -> Transcript:
        target = query.format, query.profile

        def whole(source: AsOf, view: View) -> Transcript:
            rendered, state = view.whole(source, target, self.saver.save), source.head.state
            return Transcript(state.version, state.epoch + rendered.batches, rendered)

        def start(tail: FoldedTail) -> int:
            return window_start(tail.sequence, query, tail.first)

        def window(source: AsOf, tail: FoldedTail) -> Transcript:
            rendered, state = Rendering(*target).catch_up(tail.sequence, start(tail)), source.head.state
            return Transcript(state.version, state.epoch + rendered.batches, rendered)

        if query.profile is not None:
            get_format(query.format).renderer(query.profile)  # it refuses an unknown profile before anything is read
        if query.last_turns is None and query.max_tokens is None:
            return self._read(stream, Need(), target, (), admit, whole)
        return self.use_tail(stream, Need.of_turns(query.last_turns or 1, start), admit, window)

    def use_tail(
        self,
        stream: str,
        need: Need,
        admit: Admit,
        use: Callable[[AsOf, FoldedTail], T],
        expected: Sequence[Question] = (),
    ) -> T:
        """Call `use` with as much of the conversation's end as it needs. It must neither change nor keep the steps.

        `expected` has what `admit` and `use` will ask the source.
        """
        return self._read(
            stream, need, None, expected, admit, lambda source, view: use(source, view.tail(source, need))
        )

    def forget(self, stream: str) -> None:
        self._forgotten += 1
        self._drop(stream)

    def _read(
        self,
        stream: str,
        need: Need,
        whole: Target | None,
        expected: Sequence[Question],
        admit: Admit,
        use: Callable[[AsOf, View], T],
    ) -> T:
        def load(view: View) -> AsOf:
            source = AsOf(self._database, stream, [*view.questions(stream, need, whole), *expected])
            admit(source)
            return source

        for _ in range(_TRIES):
            forgotten = self._forgotten
            cached = self._views.get(stream) or self._oversize.get(stream) or View()
            with suppress(LogChanged):
                source = load(cached)  # before the lock, so that readers wait for the database side by side
                with self._holding(stream, cached, forgotten) as view:
                    if view.version > source.head.state.version:  # another thread has read further
                        source = load(view)
                    try:
                        return use(source, view)
                    except BaseException:  # it may be half way to the head
                        view.clear()
                        raise
        name = quoted(keys_of(stream)["conversation"])
        raise CorruptLog(f"The state of {name} does not match its log. Run `turnlog verify`.")

    @contextmanager
    def _holding(self, stream: str, view: View, forgotten: int) -> Iterator[View]:
        if not view.lock.acquire(timeout=_WAIT_SECONDS):
            yield View()
            return
        try:
            yield view
        finally:
            try:
                self._keep(stream, view)
                if self._forgotten != forgotten:  # this read may hold text that was erased or redacted meanwhile
                    self._drop(stream)
            finally:
                view.lock.release()

    def _keep(self, stream: str, view: View) -> None:
        size = view.size
        self._views.put(stream, view, size)
        if self._cache_bytes < size <= _OVERSIZE * self._cache_bytes:
            self._oversize.put(stream, view, 1)
        else:
            self._oversize.drop(stream)

    def _drop(self, stream: str) -> None:
        self._views.drop(stream)
        self._oversize.drop(stream)
