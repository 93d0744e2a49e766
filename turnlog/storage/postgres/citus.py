"""Spreading the tables over the workers of a Citus cluster, so that all rows of a conversation are on one worker."""

from __future__ import annotations

from turnlog.storage.postgres.compiler import Compiler, Query

_HEADS = "turnlog_conversations"

# turnlog_log stays on the coordinator, beside turnlog_log_end. A transaction over several workers becomes visible on
# each at a moment of its own, so a reader could see a later position before an earlier one.
_UNDISTRIBUTED = rb"""
SELECT c.relname::text FROM pg_class AS c
JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attname = 'conversation'
WHERE c.relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass($1))
  AND c.relkind = 'r' AND c.relname ~ '^turnlog_[a-z_]+$' AND c.relname <> 'turnlog_log'
  AND NOT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = c.oid AND partmethod = 'h')
ORDER BY c.oid <> to_regclass($1), c.relname
"""
_DISTRIBUTE = b"SELECT 1 FROM create_distributed_table($1::regclass, 'conversation', colocate_with => $2)"
# Citus leaves the rows that it has copied on the coordinator, out of sight, where no erasure would reach them.
_DROP_COPIES = b"SELECT 1 FROM truncate_local_data_after_distributing_table($1::regclass)"


def is_distributed(query: Query, sql: Compiler) -> bool:
    find = b"SELECT 1 FROM pg_dist_partition WHERE logicalrelid = to_regclass($1) AND partmethod = 'h'"
    return bool(query(find, [sql.qualify(_HEADS)]))


def allow_changes(query: Query) -> None:
    """Let this transaction mix changes to tables with changes to rows. Citus then uses one connection a worker."""
    query(b"SELECT set_config('citus.multi_shard_modify_mode', 'sequential', true)", [])


def distribute(query: Query, sql: Compiler) -> list[str]:
    """Distribute each table that has rows of conversations, and return those that were not distributed before."""
    tables = [name for (name,) in query(_UNDISTRIBUTED, [sql.qualify(_HEADS)])]
    for name in tables:
        query(_DISTRIBUTE, [sql.qualify(name), "default" if name == _HEADS else sql.qualify(_HEADS)])
        query(_DROP_COPIES, [sql.qualify(name)])
    return tables
