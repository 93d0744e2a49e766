"""A page of one conversation's log, with the calls that live on it. Its cost does not grow with the log's."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, cast

from turnlog.api.console.queries import console_operation
from turnlog.domain import commands as c
from turnlog.domain import events as ev
from turnlog.domain.decision import Decision, minted_version
from turnlog.domain.errors import CorruptLog
from turnlog.domain.repair_scopes import repair_stale
from turnlog.domain.results import ConversationInfo
from turnlog.domain.tool_calls import CallRecord
from turnlog.projections.calls import call_from_row
from turnlog.services.engine import Context, Engine
from turnlog.services.operations.presenters import aborted_by, show_conversation
from turnlog.storage.codec import StoredRow
from turnlog.storage.recorder import keys_of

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
    def act(d: Decision) -> tuple[ConversationInfo, list[CallRecord], set[str]]:
        info, unclosed = show_conversation(context.conversation_id, d.state, d.lease_until), list(d.calls.values())
        repair_stale(d)
        return info, unclosed, {call.key for call in aborted_by(d)}

    info, unclosed, overdue = engine.decide(context, act, dry_run=True)
    wanted = query.until or (query.around + PAGE // 2 if query.around else info.version)
    until = min(max(wanted, PAGE), info.version)
    place = keys_of(context.stream) | {"after": max(0, until - PAGE), "until": until}
    logged = _read(engine, context.stream, place)
    if not logged:
        raise engine.unknown(context)  # erased meanwhile

    rows = engine.database.query("console_calls_alive", place | {"at": logged[-1].at, "limit": 2 * PAGE})
    calls = {call.key: call for call in map(call_from_row, rows)}
    for key in {getattr(entry.event, "key", "") for entry in logged} - calls.keys():
        if (version := minted_version(str(key))) and (call := engine.log.call_at(context.stream, version)):
            calls[call.key] = call
    return Excerpt(info, unclosed, overdue, logged, calls)


def _read(engine: Engine, stream: str, place: dict[str, object]) -> list[Logged]:
    logged, room = [], _LARGE_BYTES_A_PAGE
    rows = engine.database.query("console_events", place | {"most": _SMALL_BYTES})
    for version, topic, state, at, message, size in reversed(rows):  # the newest have first call on the room
        event = None
        with suppress(CorruptLog):
            if _SMALL_BYTES < size <= room:
                room -= size
                event = engine.log.event_at(stream, version)
            elif state is not None:
                row = StoredRow(stream, version, topic, state, at, message)
                event = cast("ev.DomainEvent", engine.log.mapper.to_domain_event(row))
        logged.append(Logged(version, at, topic.partition(".")[0], size, event))
    return logged[::-1]
