"""Passing what is found out about a call in doubt on to the forks that copied it.

A *finding* is a settlement or its correction, a late output, or a reconciler's verdict. Each fork takes it in a commit
of its own, after the source has. That goes by comparing the two, so doing it again completes what a crash left undone.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Protocol, TypeVar

from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.domain.call_lookup import CallRef
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import CorruptLog, NotFound
from turnlog.domain.results import EditResult
from turnlog.domain.tool_calls import CallRecord
from turnlog.formats import get_format
from turnlog.services.context import Context
from turnlog.storage.database import NO_LIMIT, Database
from turnlog.storage.event_log import EventLog
from turnlog.storage.queries.families import Families
from turnlog.storage.queries.lists import ListFilter, ListQueries
from turnlog.storage.queries.messages import MessageQueries

logger = logging.getLogger("turnlog")

R = TypeVar("R")
_PAGE = 500


class Decider(Protocol):
    """What this needs of the engine, which calls it after a commit."""

    database: Database
    log: EventLog

    def decide(self, context: Context, act: Callable[[ConversationAggregate], R]) -> R: ...


def tell_forks(engine: Decider, source: Context, keys: Collection[str] | None) -> None:
    """Pass on what is known of the calls with these keys, or of all."""
    for fork, _ in Families(engine.database).copies(source.stream):
        try:
            tell_fork(engine, source, fork.id, keys)
        except CorruptLog as error:  # it must not keep the others in doubt
            logger.warning("The fork %r is not told what became of its calls: %s", fork.id, error.detail)


def tell_fork(engine: Decider, source: Context, fork_id: str, keys: Collection[str] | None = None) -> EditResult | None:
    """Gives the fork's new version, if it had anything to learn."""
    fork, told = Context(source.caller, fork_id), None
    for copy in (copy for copy in _copies_in_doubt(engine, fork) if keys is None or copy.key in keys):
        original = engine.log.call_at(source.stream, copy.version)
        if original is not None and original.key == copy.key and _may_be_found(original):
            with suppress(NotFound):  # it was erased meanwhile
                told = engine.decide(fork, partial(_take, engine, source, copy.key)) or told
    return told


def _may_be_found(call: CallRecord) -> bool:
    """Most copies have nothing to learn, which this tells without reading an event."""
    return call.settled is not None or call.took_effect or call.outcome == "not_run"


def _copies_in_doubt(engine: Decider, fork: Context) -> Iterator[CallRecord]:
    """Those that are settled too, as they may be corrected."""
    id, where = fork.conversation_id, ListFilter(fork.caller.tenant, NO_LIMIT, _PAGE, outcome="unknown")
    after = 0
    while rows := ListQueries(engine.database).calls(where, (id, after), id):
        yield from (call for _, call in rows if call.inherited and not call.hosted and call.digest is None)
        after = rows[-1].call.version


def _take(engine: Decider, source: Context, key: str, fork: ConversationAggregate) -> EditResult | None:
    copy, head = fork.find_call(CallRef(key)), engine.log.load(source.stream)[0]
    original = engine.log.call_at(source.stream, copy.version)
    finding = engine.log.event_at(source.stream, original.output_version) if original else None
    if not isinstance(finding, ev.WithOutput) or finding.key != key:
        return None
    fork.relies_on = source.stream, head  # or a redaction could pass between this read and the commit
    # Another person's fork learns only whether the tool ran. So does any, where the output is withheld.
    version, output = finding.originator_version, None
    is_withheld = (version, "withheld") in MessageQueries(engine.database).marks(source.stream, [version])
    if finding.message and not is_withheld and fork.state.details.owner == head.state.details.owner:
        output = get_format(finding.format).read_first(jsonio.loads(finding.message))
    fork.take_finding(copy, finding, output)
    return EditResult(fork.version, fork.state.epoch) if fork.events else None
