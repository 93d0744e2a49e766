"""The tables that hold rows of a conversation, besides the projections."""

from __future__ import annotations

from turnlog.projections import PROJECTIONS
from turnlog.projections.base import Table
from turnlog.projections.transcript.saved import RENDERINGS

EVENTS = Table("turnlog_events", ("version", "commit_id", "at", "topic", "state", "message"))
ATTACHMENTS = Table("turnlog_attachments", ("digest", "file"), keeps_first=True)
OUTBOX = Table("turnlog_outbox", ("first_version", "last_version", "commit_id"))  # PostgreSQL only
ANSWERS = Table("turnlog_idempotency", ("key", "fingerprint", "at", "answer"))
CHUNKS = Table("turnlog_chunks", ("turn", "number", "based_on", "at", "data"), key=2, keeps_first=True)
ERASURES = Table("turnlog_erasures", ("receipt_id", "at", "actor", "events", "kind"))
CONVERSATION_KEYS = Table("turnlog_conversation_keys", ("key_id", "wrapped"))


def projected_tables() -> list[Table]:
    return [projection.table for projection in PROJECTIONS]


def erased_tables() -> list[Table]:
    """What an erasure deletes, besides the events."""
    return [*projected_tables(), ATTACHMENTS, ANSWERS, CHUNKS, RENDERINGS]


def insert_sql(table: Table, source: str) -> str:
    insert = f"INSERT INTO {table.name} (tenant, conversation, {', '.join(table.columns)}) {source}"
    key = ", ".join(("tenant", "conversation", *table.columns[: table.key]))
    if table.changing:
        return f"{insert} ON CONFLICT ({key}) DO UPDATE SET {', '.join(f'{c} = excluded.{c}' for c in table.changing)}"
    return f"{insert} ON CONFLICT ({key}) DO NOTHING" if table.keeps_first else insert
