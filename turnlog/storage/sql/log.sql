-- The write path. See storage/statements.py for how these files are read.

-- name: insert_head
INSERT INTO turnlog_conversations
    (tenant, conversation, version, tip, created_at, updated_at, turn_id, lease_until, resumable_for, state)
VALUES (
    :tenant, :conversation, :version, :tip, :created_at, :updated_at, :turn_id,
    COALESCE(clock_us() + :lease, 0), :resumable_for, :state
)
ON CONFLICT DO NOTHING

-- Every write passes through this one row. It holds only if the log still ends where the writer thinks,
-- no heartbeat has renewed a lease that the writer saw expired, and the writer's time is the database's.
-- name: advance_head
UPDATE turnlog_conversations
SET version = :version, tip = :tip, updated_at = :updated_at, state = :state
WHERE tenant = :tenant AND conversation = :conversation AND tip = :old_tip AND lease_until <= :lease_limit
  AND clock_us() BETWEEN :earliest AND :latest

-- The same, for a write that begins, renews or ends a turn. Others leave the index of turns alone.
-- name: advance_head_and_turn
UPDATE turnlog_conversations
SET version = :version, tip = :tip, updated_at = :updated_at, state = :state,
    turn_id = :turn_id, lease_until = COALESCE(clock_us() + :lease, 0), resumable_for = :resumable_for
WHERE tenant = :tenant AND conversation = :conversation AND tip = :old_tip AND lease_until <= :lease_limit
  AND clock_us() BETWEEN :earliest AND :latest

-- name: select_head
SELECT clock_us(), c.tip, c.lease_until, c.state
FROM (SELECT 1) AS always
LEFT JOIN turnlog_conversations AS c ON c.tenant = :tenant AND c.conversation = :conversation

-- name: select_clock
SELECT clock_us()

-- name: select_events
SELECT version, topic, state, at, message FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation AND version > :after AND version <= :until
ORDER BY version LIMIT :limit

-- name: select_events_backwards
SELECT version, topic, state, at, message FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation AND version > :after AND version <= :until
ORDER BY version DESC LIMIT :limit

-- name: select_messages
SELECT message FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation AND version > :after AND version <= :until
  AND message IS NOT NULL
ORDER BY version

-- name: select_commit_id
SELECT commit_id FROM turnlog_events WHERE tenant = :tenant AND conversation = :conversation AND version = :version

-- name: select_call
SELECT call_columns() FROM turnlog_calls WHERE tenant = :tenant AND conversation = :conversation AND version = :version

-- name: select_calls_with_id
SELECT call_columns() FROM turnlog_calls WHERE tenant = :tenant AND conversation = :conversation AND call_id = :call_id

-- name: select_answer
SELECT fingerprint, answer FROM turnlog_idempotency WHERE tenant = :tenant AND conversation = :conversation AND key = :key

-- name: expire_answers
DELETE FROM turnlog_idempotency WHERE (tenant, conversation, key) IN (
    SELECT tenant, conversation, key FROM turnlog_idempotency WHERE at < clock_us() - :age LIMIT :limit
)
