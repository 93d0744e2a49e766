"""The index only names candidates: each hit is read from the log, and checked there."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from datetime import datetime

from turnlog.domain import events as ev
from turnlog.domain.errors import CorruptLog
from turnlog.domain.ids import minted_version
from turnlog.domain.times import to_datetime
from turnlog.formats.display import find_call
from turnlog.projections.messages.marks import begins_message, message_id
from turnlog.projections.messages.results import ShownRole
from turnlog.projections.transcript.branch import Branch
from turnlog.services.reads.message_contents import Contents
from turnlog.services.reads.message_pages import role_of
from turnlog.services.reads.message_tree import MessageTree
from turnlog.services.search.texts import text_at
from turnlog.services.search.words import Wanted
from turnlog.storage.database import Database, stream_id
from turnlog.storage.event_log import PAGE_BYTES, fitting
from turnlog.storage.queries.messages import MessageQueries
from turnlog.storage.queries.search import TITLE, Candidate, IndexMatch, SearchQueries

_ITEMS_BACK = 8  # that are read at once, to find where a response of several begins
_BYTES_A_MISS = 4000

# It yields after it has noted questions, and before it takes their answers.
Check = Generator[None, None, "SearchHit | None"]


@dataclass(frozen=True, slots=True)
class SearchHit:
    conversation_id: str
    owner: str | None
    title: str | None
    message_id: str | None  # None if the words are in the title. For a tool's output, the message that made the call
    role: ShownRole | None  # "tool" for an output
    created_at: datetime
    snippet: str  # plain text
    version: int | None = None  # of the event that has the words. None for a title


@dataclass(frozen=True, slots=True)
class SearchPage:
    hits: list[SearchHit]  # newest first
    next_cursor: str | None
    behind: bool  # the index has not reached the end of the log, so hits may be missing


class HitChecker:
    def __init__(self, database: Database, tenant: str, wanted: Wanted, owner: str | None) -> None:
        self._tenant, self._wanted, self._owner = tenant, wanted, owner
        self._messages = MessageQueries(database)
        self._index = SearchQueries(database)
        self.misses = 0  # the checks that found nothing. A long message counts as several.

    def hits(self, matches: list[IndexMatch], most_misses: int) -> Iterator[SearchHit | None]:
        """Check as many matches at once as fit in memory. They go in step, so that they share their round trips."""
        candidates = self._index.candidates(self._tenant, matches)
        while matches and self.misses < most_misses:
            found = [candidates.get(match[1:]) for match in matches]
            count = fitting(sizes := [candidate.size if candidate else 0 for candidate in found], PAGE_BYTES)
            checks = {n: self._check(matches[n], one) for n, one in enumerate(found[:count]) if one}
            hits: list[SearchHit | None] = [None] * count
            while checks:
                for n, check in list(checks.items()):
                    try:
                        next(check)
                    except StopIteration as end:
                        hits[n] = end.value
                        del checks[n]
                    except CorruptLog:  # one damaged conversation must not hide the others
                        del checks[n]
            self.misses += sum(1 + sizes[n] // _BYTES_A_MISS for n, hit in enumerate(hits) if hit is None)
            yield from hits
            matches = matches[count:]

    def _check(self, match: IndexMatch, candidate: Candidate) -> Check:
        stream, (state, has_rewinds, _, plain) = stream_id(self._tenant, match.conversation), candidate
        owner, title = state.details.owner, state.details.title
        if self._owner not in (None, owner):
            return None
        if match.version == TITLE:
            passage, at = self._wanted.snippet(title or ""), to_datetime(state.created_at)
            return SearchHit(match.conversation, owner, title, None, None, at, passage) if passage else None

        queries, version = self._messages, match.version
        if plain:
            contents = Contents({version: plain})
        else:
            asked = queries.marked_events(stream, [[version]])
            yield
            contents = Contents(asked().events)
        if not (passage := self._wanted.snippet(text_at(contents, version))):
            return None
        event, call = contents.events[version], None
        if isinstance(event, ev.WithOutput):
            calls = queries.calls_at(stream, [minted_version(event.key) or 0])
            yield
            call = next(iter(calls()), None)
            if call is None or call.output_version != version:  # a page has only the newest output
                return None
            version = call.message_version

        jumps = queries.jumps(stream, range(version, state.version + 1)) if has_rewinds else list
        before = [range(1, version + 1)]
        outlines = list if begins_message(event) else queries.outlines(stream, before, _ITEMS_BACK, backwards=True)
        yield
        if version not in Branch(jumps()):
            return None
        if call and outlines() and outlines()[0].withheld_by:  # and has it only in the call's own part
            asked = queries.marked_events(stream, [[version]])
            yield
            shown = Contents(asked().events).displayed(version)
            if shown is None or find_call(shown.parts, call.call_id, call.position) is None:
                return None
        if outlines():
            start = next((outline for outline in outlines() if begins_message(outline.event)), None)
            start = start or MessageTree(queries, stream, state.version).beginning(before, backwards=True)
            version = start.version if start else version
        role = role_of(event, ()) if isinstance(event, ev.MessageAppended) else "tool"
        at = to_datetime(event.at)
        return SearchHit(match.conversation, owner, title, message_id(version), role, at, passage, match.version)
