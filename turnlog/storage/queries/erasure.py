"""Deleting conversations and old idempotency records, and the receipts that erasures leave."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from turnlog.domain import events as ev
from turnlog.domain.results import Receipt
from turnlog.domain.times import to_datetime
from turnlog.projections.base import Row, Table
from turnlog.storage.codec import EventMapper
from turnlog.storage.commit import Answer, event_rows
from turnlog.storage.database import Database, DuplicateRow, Transaction, keys_of, stream_id
from turnlog.storage.queries import Queries
from turnlog.storage.queries.families import Member
from turnlog.storage.queries.search import forget
from turnlog.storage.tables import ANSWERS, ERASURES, erased_tables

BATCH = 500
_AFTER_ANY_TENANT = "\x7f"
_RECEIPT_KEY = ("tenant", "conversation", "receipt_id")


class StoredReceipt(NamedTuple):
    """What a removal leaves under a conversation's id."""

    receipt_id: str
    at: int
    actor: str
    events: int
    kind: str  # `erasure` or `redaction`


def outliving(conversation_id: str) -> str:
    """Where an erasure's own idempotency record is kept: under an id that no conversation can have."""
    return "\t" + conversation_id


def delete(database: Database, tx: Transaction, stream: str, actor: str) -> Receipt:
    """Delete the rows of a conversation that the transaction has locked."""
    keys = keys_of(stream)
    tenant, conversation = keys["tenant"], keys["conversation"]
    [(now,)], [(events, lowest)] = tx.query_all([("select_clock", {}), ("select_versions", keys)])
    receipt = Receipt(secrets.token_hex(12), conversation, to_datetime(now), actor, events)

    # This goes in first: SQLite would hand out the highest position again once its row was gone.
    told = ev.ConversationErased(
        stream, min(lowest, 0) - 1, now, receipt_id=receipt.receipt_id, events=events, actor=actor
    )
    stored = [EventMapper().to_stored_event(told)]
    for table, rows in event_rows(stored, secrets.randbits(62), outbox=database.has_outbox):
        tx.insert(table, tenant, conversation, rows)

    forget(tx, stream)
    tx.drop_key(stream)
    tx.execute("delete_events", keys)
    for table in erased_tables():
        tx.execute(f"delete_{table.name}", keys)
    tx.insert(ERASURES, tenant, conversation, [StoredReceipt(receipt.receipt_id, now, actor, events, "erasure")])
    return receipt


class ErasureQueries(Queries):
    def was_erased(self, stream: str) -> bool:
        return "erasure" in self.removals(stream)

    def removals(self, stream: str) -> set[str]:
        """The kinds of receipt that an id has: `erasure`, `redaction`, both or none."""
        return {kind for (kind,) in self.database.query("select_removal_kinds", keys_of(stream))}

    def receipted_since(self, time: int) -> list[str]:
        """The conversations that were erased or redacted since a time."""
        return [stream_id(*row) for row in self.database.query("select_erased_since", {"since": time})]

    def receipts(self, tenant: str | None) -> Iterator[tuple[str, str, StoredReceipt]]:
        """Yield each receipt of a tenant, or of all, after its tenant and its conversation's id."""
        params, place = {"last_tenant": tenant or _AFTER_ANY_TENANT, "limit": BATCH}, (tenant or "", "", "")
        while rows := self.database.query("select_receipts", params | dict(zip(_RECEIPT_KEY, place, strict=True))):
            yield from ((row[0], row[1], StoredReceipt(*row[2:])) for row in rows)
            place = rows[-1][:3]

    def keep(self, stream: str, receipt: StoredReceipt) -> bool:
        """Store a receipt from another database. Returns False if it is there already."""
        return _insert_once(self.database, ERASURES, stream, receipt)

    def idle(self, tenant: str | None, now: int, cutoff: int) -> Iterator[Member]:
        """Yield each conversation with no event since `cutoff`, and no live turn."""
        params = {"last_tenant": tenant or _AFTER_ANY_TENANT, "now": now, "cutoff": cutoff, "limit": BATCH}
        place = (tenant or "", "")
        while rows := self.database.query("purge_candidates", params | {"tenant": place[0], "conversation": place[1]}):
            yield from (Member.read(stream_id(*row[:2]), row[2]) for row in rows)
            place = rows[-1][:2]


class AnswerQueries(Queries):
    def keep(self, stream: str, answer: Answer) -> bool:
        """Store an answer that no one commit gave. Returns False if its key is taken."""
        return _insert_once(self.database, ANSWERS, stream, answer)

    def renew(self, stream: str, answer: Answer) -> None:
        """Replace a kept answer, for work that goes on after its request."""
        with self.database.transaction() as tx:
            tx.insert(replace(ANSWERS, changing=("answer",)), **keys_of(stream), rows=[answer])

    def expire(self, age: int) -> bool:
        """Delete some of those that are older than this. Returns whether more may be left."""
        with self.database.transaction() as tx:
            return tx.execute("expire_answers", {"age": age, "limit": BATCH}) == BATCH


def _insert_once(database: Database, table: Table, stream: str, row: Row) -> bool:
    try:
        with database.transaction() as tx:
            tx.insert(table, **keys_of(stream), rows=[row])
    except DuplicateRow:
        return False
    return True
