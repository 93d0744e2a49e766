"""A page of one conversation's log, with the calls that live on it. Its cost does not grow with the log's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import Field

from turnlog.console.clipping import Clip, Clipped, clip, clip_hit, parts_of
from turnlog.console.queries import console_operation
from turnlog.console.queries.events import arguments_in, read_arguments, read_event
from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain.agenda import Agenda
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import CorruptLog, NotFound
from turnlog.domain.ids import minted_version
from turnlog.domain.results import ConversationInfo, Event
from turnlog.domain.state import State
from turnlog.domain.tool_calls import CallRecord
from turnlog.formats.display import find_call
from turnlog.projections.messages.results import WaitingInput
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.presenters import show_event, show_state
from turnlog.services.reads.inbox import read_inbox
from turnlog.services.reads.message_contents import Contents
from turnlog.services.reads.message_tree import MessageTree
from turnlog.services.removal.redaction import REPLACEMENT
from turnlog.services.search.texts import text_at
from turnlog.services.search.words import Wanted
from turnlog.services.sub_agents import CallPlace, caller_of
from turnlog.storage.codec import decode
from turnlog.storage.queries.console import ConsoleQueries
from turnlog.storage.queries.families import Member
from turnlog.storage.queries.holds import Holds
from turnlog.storage.queries.lists import CallRow
from turnlog.storage.queries.transcript_index import TranscriptIndexQueries

PAGE = 200
_SMALL_BYTES = 64 * 1024
_LARGE_BYTES_A_PAGE = 16 * 1024 * 1024


class ReadExcerpt(c.Command):
    until: c.Count | None = None  # the page's last version
    around: c.Count | None = None  # a version that the page must hold
    words: str = Field("", max_length=500)  # that a search has found at that version


class Logged(NamedTuple):
    version: int
    at: int
    type: str
    size: int
    # None if it is too large, or of a later release. A large message alone may be missing too.
    event: ev.DomainEvent | None


@dataclass(frozen=True)
class Excerpt:
    info: ConversationInfo
    unclosed: list[CallRecord]
    overdue: set[str]  # the keys of those that stale repair would abort
    logged: list[Logged]
    calls: dict[str, CallRecord]  # by key, as they are now
    contents: dict[int, Clipped]  # of the messages, by version
    arguments: dict[str, str]  # by key
    rewound: set[int]  # the versions of messages that are not on the live branch
    withheld: set[int]  # and of those that the model no longer reads as they were stored
    in_place: dict[int, Clipped]  # what it reads instead, as far as a page has room
    redacted: dict[int, set[str]]  # by the version of each overwritten event, what stands for its texts
    hit: tuple[int, Clip] | None  # the version and the passage that have the words
    agenda: Agenda
    inbox: list[tuple[WaitingInput, Clipped]]
    caller: CallPlace | None  # the call whose sub-agent this conversation is
    covered_by: str | None  # the id of another conversation, whose hold covers this one

    def is_in_inbox(self, version: int) -> bool:
        return any(entry.version <= version <= entry.version + entry.messages for entry in self.agenda.inbox)


@console_operation("reader", ReadExcerpt, Excerpt)
def read_excerpt(engine: Engine, context: Context, query: ReadExcerpt) -> Excerpt:
    def act(conversation: ConversationAggregate) -> tuple[ConversationInfo, State, set[str]]:
        info = show_state(conversation.id, conversation.state, conversation.lease_until)
        conversation.repair_stale()
        return info, conversation.head.state, {call.key for call in conversation.aborted}

    stream = context.stream
    info, state, overdue = engine.decide(context, act, dry_run=True)
    wanted = query.until or (query.around + PAGE // 2 if query.around else info.version)
    until = min(max(wanted, PAGE), info.version)
    after = max(0, until - PAGE)
    queries = ConsoleQueries(engine.database)
    logged = _read(queries, context, after, until)
    if not logged:
        raise engine.unknown(context)  # erased meanwhile

    mentioned = {str(getattr(entry.event, "key", "")) for entry in logged}
    alive = queries.calls_alive(stream, after, until, logged[-1].at, 2 * PAGE)
    named = queries.calls_at(stream, filter(None, map(minted_version, mentioned)))
    tree = MessageTree(queries, stream, info.version)
    calls = {call.key: call for call in (*alive(), *named())}
    on_page = [call for call in calls.values() if call.key in mentioned]
    contents, arguments = _contents(logged, on_page)
    # A call at the top of a page was made by a message on the page before.
    cut = [CallRow(context.conversation_id, call) for call in on_page if call.message_version <= after < call.version]
    arguments |= {key: text for (_, key), text in read_arguments(engine, context.caller.tenant, cut).items()}

    rewound = _off_branch(tree, {entry.version for entry in logged} | {call.message_version for call in on_page})
    messages = [entry.version for entry in logged if isinstance(entry.event, ev.WithMessage)]
    withheld = {version for version, kind in queries.marks(stream, messages) if kind == "withheld"}
    unclosed = engine.log.unclosed_calls(stream)
    inbox = []
    with suppress(CorruptLog):  # the timeline must still open
        inbox = [(waiting, clip(waiting.parts).without_files()) for waiting in read_inbox(engine.log, stream, state)]
    covered_by = Holds(engine.database).from_others(Member.of(context.stream, state))
    of_agents = state.agenda or Agenda(), inbox, caller_of(state), covered_by
    in_place, redacted = _in_place(queries, stream, withheld), _redacted(engine, stream, after)
    of_texts = contents, arguments, rewound, withheld, in_place, redacted, _hit(queries, stream, query)
    return Excerpt(info, unclosed, overdue, logged, calls, *of_texts, *of_agents)


class ReadEvent(c.Command):
    version: c.Count = 1


@console_operation("reader", ReadEvent, Event)
def read_whole_event(engine: Engine, context: Context, query: ReadEvent) -> Event:
    engine.head(context)
    if (found := read_event(engine, context.stream, query.version)) is None:
        raise NotFound(f"The conversation has no event {query.version}.")
    return show_event(found)


def _contents(logged: list[Logged], calls: list[CallRecord]) -> tuple[dict[int, Clipped], dict[str, str]]:
    """Read each message once, for its own row and for its calls' arguments. Those calls have rows of their own."""
    made_by = defaultdict(list)
    for call in calls:
        made_by[call.message_version].append(call)
    contents: dict[int, Clipped] = {}
    arguments: dict[str, str] = {}
    for entry in logged:
        if parts := parts_of(entry.event):
            made = made_by[entry.version]
            arguments |= arguments_in(parts, made)
            elsewhere = {find_call(parts, call.call_id, call.position) for call in made}
            contents[entry.version] = clip(part for index, part in enumerate(parts) if index not in elsewhere)
    return contents, arguments


def _in_place(queries: ConsoleQueries, stream: str, withheld: set[int]) -> dict[int, Clipped]:
    versions, found = sorted(withheld, reverse=True), {}
    with suppress(CorruptLog):
        if versions:
            events, count = queries.marked_events(stream, [[one] for one in versions], _LARGE_BYTES_A_PAGE)()
            contents = Contents(events)
            for version in versions[:count]:
                found[version] = clip(shown.parts if (shown := contents.displayed(version)) else [])
    return found


def _redacted(engine: Engine, stream: str, after: int) -> dict[int, set[str]]:
    versions = [version for version in TranscriptIndexQueries(engine.database).redactions(stream) if version > after]
    found = defaultdict(set)
    with suppress(CorruptLog):
        for event in engine.log.events_at(stream, versions) if versions else ():
            if isinstance(event, ev.Redacted):
                for version in event.versions:
                    found[version].add(event.replacement or REPLACEMENT)
    return dict(found)


def _hit(queries: ConsoleQueries, stream: str, query: ReadExcerpt) -> tuple[int, Clip] | None:
    """Read the event as the search did, since its row may hold only a part of it."""
    version, wanted = query.around, Wanted.of(query.words, prefix=True)
    with suppress(CorruptLog):
        if (
            version
            and wanted
            and (passage := clip_hit(text_at(Contents.read(queries, stream, [version]), version), wanted))
        ):
            return version, passage
    return None


def _off_branch(tree: MessageTree, versions: Collection[int]) -> set[int]:
    live = list(tree.live(min(versions), max(versions)))
    return {version for version in versions if not any(version in span for span in live)}


def _read(queries: ConsoleQueries, context: Context, after: int, until: int) -> list[Logged]:
    found = queries.small_events(context.stream, after, until, _SMALL_BYTES)
    large, room = [], _LARGE_BYTES_A_PAGE
    for sized in reversed(found):  # the newest have first call on the room
        if _SMALL_BYTES < sized.size <= room:
            room -= sized.size
            large.append(sized.version)
    rows = queries.among(context.caller.tenant, [(context.conversation_id, at) for at in large], attachments=False)
    whole = dict(zip(large, rows, strict=True))
    logged = []
    for version, topic, at, size, small in found:
        event = None
        with suppress(CorruptLog):
            if (row := whole.get(version, small)) is not None:
                event = decode(row)
        logged.append(Logged(version, at, topic.partition(".")[0], size, event))
    return logged
