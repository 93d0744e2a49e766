"""The operations behind the console. They have roles and tenants like any other, and no route of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from turnlog.domain.commands import C
from turnlog.domain.errors import CorruptLog
from turnlog.domain.events import DomainEvent
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import Operation, R, operation
from turnlog.storage.codec import decode
from turnlog.storage.queries.console import StaleAsOf
from turnlog.storage.queries.events import EventQueries
from turnlog.storage.queries.keys import KeyRole


def console_operation(
    role: KeyRole, command: type[C], result: type[R]
) -> Callable[[Callable[[Engine, Context, C], R]], Operation[C, R]]:
    return operation("", "", role, command, result, routed=False)


def stale_as_of(engine: Engine, context: Context) -> StaleAsOf:
    """Judge the caller's tenant now, at the server's own age limit."""
    return StaleAsOf(context.caller.tenant, engine.database.now(), engine.rules.stale_after)


def read_among(engine: Engine, tenant: str, places: Sequence[tuple[str, int]]) -> Iterator[tuple[str, DomainEvent]]:
    """Read events of several conversations together, without their attachments. Each has its conversation's id."""
    rows = EventQueries(engine.database).among(tenant, places, attachments=False)
    for (id, _), row in zip(places, rows, strict=True):
        if row is not None:
            with suppress(CorruptLog):  # one damaged event must not hide the rest of a list
                yield id, decode(row)
