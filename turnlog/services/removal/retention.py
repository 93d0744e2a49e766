"""What is deleted for its age: idle conversations on request, and idempotency records always."""

from __future__ import annotations

from collections.abc import Callable

from turnlog.domain.commands import DAY
from turnlog.domain.times import micros
from turnlog.services.context import Caller, Context
from turnlog.services.engine import Engine
from turnlog.services.operations.erasure import delete
from turnlog.storage.queries.erasure import AnswerQueries, ErasureQueries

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
    """Erase each conversation whose last event is older than this, unless a turn holds it. Returns how many."""
    now = engine.database.now()
    cutoff, erased = now - micros(older_than_seconds), 0
    for owner, conversation_id in ErasureQueries(engine.database).idle(tenant, now, cutoff):
        if should_stop():
            break
        # Its age is checked again under its lock, since someone may have come back to it meanwhile.
        if dry_run or delete(engine, Context(Caller(owner, "purge", "admin"), conversation_id), idle_since=cutoff):
            erased += 1
            on_erase(owner, conversation_id)
    if not dry_run:
        engine.database.scrub()  # even after nothing, so that a purge that was cut short is completed
    return erased


def expire_answers(engine: Engine, should_stop: Callable[[], bool] = lambda: False) -> None:
    while not should_stop() and AnswerQueries(engine.database).expire(_ANSWERS_LAST):
        pass
