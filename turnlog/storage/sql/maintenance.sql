-- Migrating, verifying, rebuilding and erasing.

-- name: select_migrations
SELECT number FROM turnlog_migrations

-- name: insert_migration
INSERT INTO turnlog_migrations VALUES (:number, :name)

-- It locks nothing, but a standby or a read-only primary refuses it.
-- name: check_writable
SELECT 1 FROM turnlog_migrations WHERE number < 0 /*postgres FOR UPDATE */

-- name: count_conversations
SELECT count(*) FROM turnlog_conversations

-- name: lock_head
SELECT version, tip FROM turnlog_conversations
WHERE tenant = :tenant AND conversation = :conversation /*postgres FOR UPDATE */

-- A lease is no event. Where it was lost with the row, the turn gets a fresh one, as it may well be alive.
-- name: replace_head
INSERT INTO turnlog_conversations AS c (
    tenant, conversation, version, tip, created_at, updated_at, last_message_at, held_from, snapshot,
    turn_id, lease, lease_until, grace, cancelled
) VALUES (
    :tenant, :conversation, :version, :tip, :created_at, :updated_at, :last_message_at, :held_from, :snapshot,
    :turn_id, :lease, clock_us() + :lease, :grace, :cancelled
)
ON CONFLICT (tenant, conversation) DO UPDATE
SET version = excluded.version, tip = excluded.tip, created_at = excluded.created_at,
    updated_at = excluded.updated_at, last_message_at = excluded.last_message_at, held_from = excluded.held_from,
    snapshot = excluded.snapshot, turn_id = excluded.turn_id, lease = excluded.lease, grace = excluded.grace,
    cancelled = excluded.cancelled,
    lease_until = CASE WHEN c.turn_id = excluded.turn_id THEN c.lease_until ELSE excluded.lease_until END

-- The rows below version 0 tell of earlier erasures, and stay.
-- name: delete_events
DELETE FROM turnlog_events WHERE tenant = :tenant AND conversation = :conversation AND version > 0

-- name: select_versions
SELECT count(*) FILTER (WHERE version > 0), COALESCE(min(version), 0) FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation

-- name: select_removal_kinds
SELECT DISTINCT kind FROM turnlog_erasures WHERE tenant = :tenant AND conversation = :conversation

-- name: postpone_turn
UPDATE turnlog_conversations SET lease_until = lease_until + :held
WHERE tenant = :tenant AND conversation = :conversation AND turn_id IS NOT NULL AND lease_until > :since

-- name: postpone_jobs
UPDATE turnlog_calls SET renewed_at = CASE WHEN renewed_at > since THEN renewed_at ELSE since END + :held
WHERE tenant = :tenant AND conversation = :conversation AND closed_at IS NULL
  AND (since + lease > :since OR renewed_at + lease > :since)
