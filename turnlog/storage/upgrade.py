"""What a migration cannot do in SQL: making projections again, adding events, and completing the rows of calls."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterator
from contextlib import suppress

from turnlog.domain import events as ev
from turnlog.domain.attachments import take_out
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.descent import Link
from turnlog.domain.errors import TurnlogError
from turnlog.domain.state import State
from turnlog.domain.tool_calls import idempotency_key
from turnlog.migrations.format_2 import Restatement
from turnlog.migrations.old_links import OldLinks
from turnlog.migrations.upgrade import may_render_otherwise
from turnlog.projections import PROJECTIONS
from turnlog.projections.base import Projector
from turnlog.projections.calls import call_from_row, key_prefix
from turnlog.storage import rebuild
from turnlog.storage.codec import EventMapper, decode
from turnlog.storage.commit import commit_in
from turnlog.storage.database import Database, Transaction, keys_of, stream_id
from turnlog.storage.event_log import EventLog
from turnlog.storage.rules import rules_for

_LAST_OF_FORMAT_1, _LAST_OF_FORMAT_2 = 3, 10  # migrations
_CALLS_AT_ONCE = 2000
_DAMAGE = (TurnlogError, LookupError, TypeError, ValueError)


def upgrade(database: Database, tx: Transaction, stream: str, *, applied: int) -> int:
    """One damaged log must not stop a migration. Returns how many events were passed over."""

    def was_erased(link: Link, since: int) -> bool:
        return bool(tx.query("select_last_erasure", keys_of(stream) | {"conversation": link.id})[0][0] >= since)

    log, links = EventLog(tx), OldLinks(was_erased)
    epoch = _restate(tx, stream, applied) if applied <= _LAST_OF_FORMAT_2 else None
    state, projector, last, skipped = State(), Projector(PROJECTIONS), None, 0
    for row in log.all_rows(stream):
        try:
            state.evolve(event := decode(row))
            projector.take(event, state)
            links.take(event, state)
            last = event
        except _DAMAGE:
            skipped += 1
        state.version = row.originator_version
    projected = rebuild.Projected() if last is None else rebuild.Projected(state, projector.finish(last, state))
    rebuild.store(tx, stream, projected)
    if last is None or skipped:
        return skipped

    # What is added is dated like the event before it, so that the conversation does not look used.
    head, rules, nonce = log.load(stream)[0], rules_for(log, stale_after=0), secrets.randbits(62) + 1
    conversation = ConversationAggregate(stream, head, rules, head.state.updated_at, "migration", nonce)
    if epoch is not None:  # what a model has answered changes only with the epoch
        conversation.emit(ev.RenderingUpgraded, epoch=0 if epoch == state.epoch + 1 else epoch)
    if applied <= _LAST_OF_FORMAT_2:
        conversation.relink(links.descent)
    if conversation.events:
        commit_in(tx, conversation, outbox=database.has_outbox)
    return 0


def complete_calls(tx: Transaction) -> Iterator[None]:
    """Give each call the columns that follow from the rest of its row, with no replay. Yields once for each call."""
    place = {"tenant": "", "conversation": "", "version": 0}
    while rows := tx.query("select_calls_to_complete", place | {"limit": _CALLS_AT_ONCE}):
        completed = []
        for tenant, id, *row in rows:
            with suppress(*_DAMAGE):  # `verify` names it, and `rebuild` mends it
                call = call_from_row(row)
                prefix = key_prefix(idempotency_key(stream_id(tenant, id), call))
                completed.append((tenant, id, call.version, prefix, call.known))
            yield
        tx.execute("complete_calls", {"calls": json.dumps(completed)})
        place = dict(zip(place, rows[-1], strict=False))


def _restate(tx: Transaction, stream: str, applied: int) -> int | None:
    """Add the facts that old events lack. Gives the conversation's next epoch, if it may now render otherwise."""
    log, restatement, old = EventLog(tx), Restatement(), State()
    try:
        for row in log.all_rows(stream):
            old.evolve(event := decode(row))
            if (restated := restatement.of(event)) != event:
                state = take_out(EventMapper().to_stored_event(restated).state, {})
                tx.execute(
                    "restate_event",
                    keys_of(stream)
                    | {"version": row.originator_version, "topic": row.topic, "at": row.at, "state": state},
                )
    except _DAMAGE:
        return None
    differs = restatement.renders_otherwise or (applied <= _LAST_OF_FORMAT_1 and _may_render_otherwise(log, stream))
    return old.epoch + 1 if differs else None


def _may_render_otherwise(log: EventLog, stream: str) -> bool:
    events = (decode(row) for row in log.all_rows(stream) if row.message is not None)
    return may_render_otherwise((e.format, e.message) for e in events if isinstance(e, ev.WithMessage) and e.message)
