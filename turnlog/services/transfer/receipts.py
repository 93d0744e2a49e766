"""Carrying the receipts of removals to another database, so that it knows which ids were erased."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from turnlog.domain import commands as c
from turnlog.domain.limits import check_printable
from turnlog.domain.results import Event
from turnlog.domain.times import from_datetime, to_datetime
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.transfer.event_lines import RECEIPT, write_line
from turnlog.storage.queries.erasure import ErasureQueries, StoredReceipt


class _Receipt(c.Command):
    at: AwareDatetime
    receipt_id: Annotated[str, Field(pattern=r"^[0-9a-f]{1,64}$")]
    actor: str
    events: c.Version
    kind: Literal["erasure", "redaction"]


def export_receipts(engine: Engine, tenant: str | None) -> Iterator[bytes]:
    """Write the receipts of a tenant, or of all tenants, one to a line."""
    for whose, conversation_id, receipt in ErasureQueries(engine.database).receipts(tenant):
        data = receipt._asdict()
        yield write_line(whose, conversation_id, 0, Event(0, RECEIPT, to_datetime(data.pop("at")), data))


def restore_receipt(engine: Engine, context: Context, event: Event) -> bool:
    """Store a receipt, and remove nothing. Returns False if it is there already."""
    given = c.checked(_Receipt, event.data | {"at": event.at})
    actor = check_printable("actor", given.actor)
    receipt = StoredReceipt(given.receipt_id, from_datetime(given.at), actor, given.events, given.kind)
    return ErasureQueries(engine.database).keep(context.stream, receipt)
