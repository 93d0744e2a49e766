"""What is deleted for its age: idle conversations on request, and idempotency records always."""

from __future__ import annotations

from collections.abc import Callable

from turnlog.domain.commands import DAY
from turnlog.domain.times import micros
from turnlog.services.context import Caller, Context
from turnlog.services.engine import Engine
from turnlog.services.removal.erasure import erase_household
from turnlog.storage.database import Database, Transaction, keys_of
from turnlog.storage.queries.erasure import AnswerQueries, ErasureQueries
from turnlog.storage.queries.families import Families, Member

_ANSWERS_LAST = micros(DAY)
KEPT_WHILE = "turnlog_kept_while"  # in a conversation's metadata: the start of the ids of those that share it


def purge(
    engine: Engine,
    older_than_seconds: float,
    *,
    tenant: str | None = None,
    dry_run: bool = False,
    on_erase: Callable[[str, str], None] = lambda tenant, conversation_id: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> int:
    """Erase each conversation whose last event is older than this, unless a turn holds it. Returns how many.

    A conversation and its children that have no owner go together, once all of them are that old. State that
    several conversations share stays until they all are.
    """
    now = engine.database.now()
    cutoff, erased, families = now - micros(older_than_seconds), 0, Families(engine.database)

    def is_idle(source: Database | Transaction, household: list[Member]) -> bool:
        is_old = source.query_all([("select_if_idle", keys_of(one.stream) | {"cutoff": cutoff}) for one in household])
        return all(is_old) and not _is_shared(source, household[0], cutoff)

    for root in ErasureQueries(engine.database).idle(tenant, now, cutoff):
        if should_stop():
            break
        if families.is_dependant(root):
            continue
        context = Context(Caller(keys_of(root.stream)["tenant"], "purge", "admin"), root.id)
        if dry_run:
            household = families.household(root, lock=False)
            ids = [member.id for member in household] if is_idle(engine.database, household) else []
        else:  # it asks under their locks, since someone may have come back meanwhile
            ids = [receipt.conversation_id for receipt in erase_household(engine, context, is_idle)]
        erased += len(ids)
        for id in ids:
            on_erase(context.caller.tenant, id)
    if not dry_run:
        engine.database.scrub()  # even after nothing, so that a purge that was cut short is completed
    return erased


def _is_shared(source: Database | Transaction, member: Member, cutoff: int) -> bool:
    """Say whether a conversation is kept for others, of which one has had an event since the cutoff."""
    if not isinstance(prefix := (member.metadata or {}).get(KEPT_WHILE), str) or not prefix.isprintable() or not prefix:
        return False
    params = {"tenant": keys_of(member.stream)["tenant"], "first": prefix, "last": prefix + "\U0010ffff"}
    return bool(source.query("select_any_in_use", params | {"cutoff": cutoff}))


def expire_answers(engine: Engine, should_stop: Callable[[], bool] = lambda: False) -> None:
    while not should_stop() and AnswerQueries(engine.database).expire(_ANSWERS_LAST):
        pass
