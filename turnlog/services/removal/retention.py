"""What is deleted for its age: idle conversations on request, and always expired ones and idempotency records."""

from __future__ import annotations

import logging
from collections.abc import Callable

from turnlog.domain.commands import DAY
from turnlog.domain.errors import CorruptLog
from turnlog.domain.retention import sharers_prefix
from turnlog.domain.times import micros
from turnlog.services.context import Caller, Context
from turnlog.services.engine import Engine
from turnlog.services.removal.erasure import erase_household
from turnlog.storage.database import NO_LIMIT, Database, Transaction, keys_of
from turnlog.storage.queries.erasure import AnswerQueries, ErasureQueries
from turnlog.storage.queries.families import Families, Member
from turnlog.storage.queries.holds import Holds

logger = logging.getLogger("turnlog.reaper")

_ANSWERS_LAST = micros(DAY)


def purge(
    engine: Engine,
    older_than_seconds: float,
    *,
    tenant: str | None = None,
    dry_run: bool = False,
    on_erase: Callable[[str, str], None] = lambda tenant, conversation_id: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> int:
    """Erase each conversation whose last event is older than this, but for a live turn or a hold. Returns how many.

    A conversation and its children that have no owner go together, once all of them are that old. State that
    several conversations share stays until they all are.
    """
    now = engine.database.now()
    cutoff, erased, families = now - micros(older_than_seconds), 0, Families(engine.database)

    def is_idle(source: Database | Transaction, household: list[Member]) -> bool:
        return not _is_shared(source, household[0], cutoff) and _may_go(source, household, cutoff)

    def erase_if_idle(root: Member, context: Context) -> list[str]:
        if not dry_run:  # it asks under their locks, since someone may have come back meanwhile
            return [receipt.conversation_id for receipt in erase_household(engine, context, is_idle)]
        household = families.household(root, lock=False)
        return [member.id for member in household] if is_idle(engine.database, household) else []

    for root in ErasureQueries(engine.database).idle(tenant, now, cutoff):
        if should_stop():
            break
        context = Context(Caller(keys_of(root.stream)["tenant"], "purge", "admin"), root.id)
        try:
            ids = [] if families.is_dependant(root) else erase_if_idle(root, context)
        except CorruptLog as error:  # it must not keep the others
            logger.warning("The purge leaves %r: %s", root.stream, error.detail)
            continue
        erased += len(ids)
        for id in ids:
            on_erase(context.caller.tenant, id)
    if not dry_run:
        engine.database.scrub()  # even after nothing, so that a purge that was cut short is completed
    return erased


def expire(engine: Engine, root: Member, *, dry_run: bool) -> int:
    """Erase a conversation whose expiry has come, as a purge would. Returns how many went."""
    now = engine.database.now()

    def is_due(source: Database | Transaction, household: list[Member]) -> bool:
        expires_at = household[0].retention.expires_at
        return expires_at is not None and expires_at <= now and _may_go(source, household, NO_LIMIT)

    # It asks without locks first, since every sweep comes back to one that a hold keeps.
    if not is_due(engine.database, household := Families(engine.database).household(root, lock=False)):
        return 0
    context = Context(Caller(keys_of(root.stream)["tenant"], "expiry", "admin"), root.id)
    return len(household if dry_run else erase_household(engine, context, is_due))


def _may_go(source: Database | Transaction, household: list[Member], cutoff: int) -> bool:
    """Say whether none of them has an event since the cutoff, a live turn or a hold."""
    is_old = source.query_all([("select_if_idle", keys_of(one.stream) | {"cutoff": cutoff}) for one in household])
    return all(is_old) and not any(map(Holds(source).over, household))


def _is_shared(source: Database | Transaction, member: Member, cutoff: int) -> bool:
    """Say whether a conversation is kept for others, of which one has had an event since the cutoff."""
    if (prefix := sharers_prefix(member.metadata)) is None:
        return False
    params = {"tenant": keys_of(member.stream)["tenant"], "first": prefix, "last": prefix + "\U0010ffff"}
    return bool(source.query("select_any_in_use", params | {"cutoff": cutoff}))


def expire_answers(engine: Engine, should_stop: Callable[[], bool] = lambda: False) -> None:
    while not should_stop() and AnswerQueries(engine.database).expire(_ANSWERS_LAST):
        pass
