"""A page of one conversation's log, with the calls that live on it. Its cost does not grow with the log's."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from turnlog.api.console.queries import console_operation
from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import CorruptLog
from turnlog.domain.ids import minted_version
from turnlog.domain.results import ConversationInfo
from turnlog.domain.tool_calls import CallRecord
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.presenters import show_state
from turnlog.storage.codec import decode
from turnlog.storage.queries.console import ConsoleQueries

PAGE = 200
_SMALL_BYTES = 64 * 1024
_LARGE_BYTES_A_PAGE = 16 * 1024 * 1024


class ReadExcerpt(c.Command):
    until: c.Count | None = None  # the page's last version
    around: c.Count | None = None  # a version that the page must hold


class Logged(NamedTuple):
    version: int
    at: int
    type: str
    size: int
    event: (
        ev.DomainEvent | None
    )  # None if it is too large, or of a later release. A large message alone may be missing too


@dataclass(frozen=True)
class Excerpt:
    info: ConversationInfo
    unclosed: list[CallRecord]
    overdue: set[str]  # the keys of those that stale repair would abort
    logged: list[Logged]
    calls: dict[str, CallRecord]  # by key, as they are now


@console_operation("reader", ReadExcerpt, Excerpt)
def read_excerpt(engine: Engine, context: Context, query: ReadExcerpt) -> Excerpt:
    def act(d: ConversationAggregate) -> tuple[ConversationInfo, list[CallRecord], set[str]]:
        info = show_state(d.id, d.state, d.lease_until)
        d.repair_stale()
        return info, engine.log.unclosed_calls(d.id), {call.key for call in d.aborted}

    info, unclosed, overdue = engine.decide(context, act, dry_run=True)
    wanted = query.until or (query.around + PAGE // 2 if query.around else info.version)
    until = min(max(wanted, PAGE), info.version)
    after = max(0, until - PAGE)
    logged = _read(engine, context.stream, after, until)
    if not logged:
        raise engine.unknown(context)  # erased meanwhile

    alive = ConsoleQueries(engine.database).calls_alive(context.stream, after, until, logged[-1].at, 2 * PAGE)
    calls = {call.key: call for call in alive}
    for key in {getattr(entry.event, "key", "") for entry in logged} - calls.keys():
        if (version := minted_version(str(key))) and (call := engine.log.call_at(context.stream, version)):
            calls[call.key] = call
    return Excerpt(info, unclosed, overdue, logged, calls)


def _read(engine: Engine, stream: str, after: int, until: int) -> list[Logged]:
    logged, room = [], _LARGE_BYTES_A_PAGE
    rows = ConsoleQueries(engine.database).small_events(stream, after, until, _SMALL_BYTES)
    for version, topic, at, size, row in reversed(rows):  # the newest have first call on the room
        event = None
        with suppress(CorruptLog):
            if _SMALL_BYTES < size <= room:
                room -= size
                event = engine.log.event_at(stream, version)
            elif row is not None:
                event = decode(row)
        logged.append(Logged(version, at, topic.partition(".")[0], size, event))
    return logged[::-1]
