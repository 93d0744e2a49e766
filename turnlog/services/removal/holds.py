"""Placing a hold, and what a removal that meets one does: it stops, or leaves its overwriting for later."""

from __future__ import annotations

from collections.abc import Callable

from turnlog.domain import events as ev
from turnlog.domain.conversation import ConversationAggregate
from turnlog.domain.errors import OnHold, quoted
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.removal.reach import shared_state
from turnlog.services.removal.redaction import DeferredRedaction, MessageRedaction
from turnlog.services.search.indexer import drop_deleted_terms
from turnlog.storage.codec import decode
from turnlog.storage.database import Transaction
from turnlog.storage.event_log import EventLog
from turnlog.storage.overwrite import Redactor, overwrite, rehearse
from turnlog.storage.queries.families import Families, Member
from turnlog.storage.queries.holds import Holds
from turnlog.storage.rebuild import holding


def change_hold(engine: Engine, context: Context, act: Callable[[Transaction, ConversationAggregate], None]) -> None:
    """Place or lift a hold under the locks of what it covers. So a removal's transaction ends before it, or sees it."""
    with engine.database.transaction() as tx, holding(tx, context.stream):
        conversation = engine.app.held(tx, context.stream, context.caller.actor)
        if not conversation.version:
            raise context.unknown()
        _lock_covered(Families(tx), Member.of(context.stream, conversation.state))
        act(tx, conversation)
        engine.app.save_held(tx, conversation)
    engine.note_commit(conversation)


def _lock_covered(families: Families, root: Member) -> None:
    """It goes downwards, as an erasure does, so that neither waits for the other in a circle."""
    found, seen = [root], {root.stream}
    for member in found:
        below = (other for other in families.locked_below(member) if other.is_child_of(member))
        for other in (*below, *map(families.locked, shared_state(families, member))):
            if other is not None and other.stream not in seen:
                seen.add(other.stream)
                found.append(other)


def stopped_by(engine: Engine, hold: OnHold, done: str) -> OnHold:
    """Finish what a removal of several transactions has done before it met a new hold, and say what that is."""
    drop_deleted_terms(engine.database)
    engine.database.scrub()
    return OnHold(
        f"A hold on {quoted(hold.held)} has stopped this request, after it had {done}. Nothing on hold was changed. "
        "Send it again for the rest, once an admin has lifted the hold.",
        held=hold.held,
    )


def defer(
    engine: Engine, tx: Transaction, conversation: ConversationAggregate, change: MessageRedaction, by: Redactor
) -> None:
    """Withhold all that the change would, and put on record what it is still to overwrite."""
    if versions := change.to_defer(rehearse(tx, conversation.id, change)):
        conversation.end_for_redaction(by.turn_id)
        change.record(conversation)
        conversation.emit(ev.OverwriteDeferred, versions=versions, is_partial=change.is_partial, actor=by.actor)
        engine.app.save_held(tx, conversation)


def complete_deferred(engine: Engine, member: Member, actor: str) -> bool:
    """Overwrite what was deferred in one conversation, unless a hold still covers it. The caller scrubs."""

    def is_due(holds: Holds, now: Member) -> bool:
        return now.retention.deferred > 0 and holds.over(now) is None

    if not is_due(Holds(engine.database), member):
        return False
    with engine.database.transaction() as tx, holding(tx, member.stream):
        conversation = engine.app.held(tx, member.stream, actor)
        if not is_due(Holds(tx), Member.of(member.stream, conversation.state)):
            return False
        conversation.emit(ev.OverwriteCompleted, actor=actor)
        overwrite(engine.app, tx, conversation, _deferred_change(EventLog(tx), member.stream), Redactor(actor))
    engine.note_commit(conversation)
    return True


def _deferred_change(log: EventLog, stream: str) -> DeferredRedaction:
    """What stands in a message's place is the newest replacement, since it may have been replaced again meanwhile."""
    deferrals, in_place = list[ev.OverwriteDeferred](), dict[int, int]()
    for event in map(decode, log.all_rows(stream, attachments=False)):
        if isinstance(event, ev.OverwriteDeferred):
            deferrals.append(event)
        elif isinstance(event, ev.OverwriteCompleted):
            deferrals.clear()
        elif isinstance(event, ev.MessagesReplaced):
            in_place |= {one["version"]: event.originator_version for one in event.replacements}
    versions = {version for one in deferrals for version in one.versions}
    partial = {version for one in deferrals if one.is_partial for version in one.versions}
    edits = log.events_at(stream, {in_place[version] for version in versions & in_place.keys()})  # with their files
    newest = {
        one["version"]: one["message"] for e in edits if isinstance(e, ev.MessagesReplaced) for one in e.replacements
    }
    return DeferredRedaction(log.events_at(stream, versions), newest, partial)
