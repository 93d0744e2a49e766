-- The write path. See storage/statements.py for how these files are read.

-- name: insert_head
INSERT INTO turnlog_conversations (
    tenant, conversation, version, tip, created_at, updated_at, last_message_at, held_from, snapshot,
    turn_id, lease, lease_until, grace, cancelled
) VALUES (
    :tenant, :conversation, :version, :tip, :created_at, :updated_at, :last_message_at, :held_from, :snapshot,
    :turn_id, :lease, clock_us() + :lease, :grace, :cancelled
)
ON CONFLICT DO NOTHING

-- Every write passes through this one row. It holds only if the log still ends where the writer thinks,
-- no heartbeat has renewed a lease that the writer saw expired, and the writer's time is the database's.
-- name: advance_head
UPDATE turnlog_conversations
SET version = :version, tip = :tip, updated_at = :updated_at, last_message_at = :last_message_at,
    held_from = :held_from, snapshot = :snapshot
WHERE guard()

-- The same, for a write that begins, cancels or ends a turn. Others leave the lease and the index of turns alone.
-- name: advance_head_and_turn
UPDATE turnlog_conversations
SET version = :version, tip = :tip, updated_at = :updated_at, last_message_at = :last_message_at,
    held_from = :held_from, snapshot = :snapshot,
    turn_id = :turn_id, lease = :lease, lease_until = clock_us() + :lease, grace = :grace, cancelled = :cancelled
WHERE guard()

-- The same, for a write that stores only an idempotency record.
-- name: check_head
UPDATE turnlog_conversations SET tip = tip WHERE guard()

-- name: guard
tenant = :tenant AND conversation = :conversation AND tip = :old_tip under_key()
    AND lease_until <= :lease_limit AND renewals <= :renewals_limit AND clock_us() BETWEEN :earliest AND :latest

-- name: under_key
/*encrypted AND substr(snapshot, 1, 12) = :key_mark */

-- One row for each call that the state holds, or a single row if it holds none. The last column says that the id
-- has no conversation, and has never had one erased.
-- name: select_head
SELECT clock_us(), c.tip, c.lease_until, c.renewals, c.snapshot, call_columns(k),
    c.tip IS NULL AND NOT EXISTS (
        SELECT 1 FROM turnlog_erasures WHERE tenant = :tenant AND conversation = :conversation AND kind = 'erasure'
    )
FROM (SELECT 1) AS always
LEFT JOIN turnlog_conversations AS c ON c.tenant = :tenant AND c.conversation = :conversation
LEFT JOIN turnlog_calls AS k /*sqlite INDEXED BY ix_turnlog_calls_open */
    ON k.tenant = :tenant AND k.conversation = :conversation AND k.version >= c.held_from
    AND k.closed_at IS NULL AND k.held = 1

-- The head's tip, if the log agrees with it. Given a join, PostgreSQL may read the whole conversation.
-- name: select_tip
SELECT tip FROM turnlog_conversations AS c WHERE tenant = :tenant AND conversation = :conversation AND tip = (
    SELECT commit_id FROM turnlog_events WHERE tenant = :tenant AND conversation = :conversation AND version = c.version
)

-- A row if the log up to a version is still as it was when that was its end.
-- name: select_unchanged
SELECT 1 FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation AND version = :version AND commit_id = :tip AND NOT EXISTS (
    SELECT 1 FROM turnlog_landmarks
    WHERE tenant = :tenant AND conversation = :conversation AND kind = 'redacted' AND version > :version
)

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

-- The events up to the one that passes a number of bytes. Neither database reads a value to tell its length.
-- name: select_page
SELECT version, topic, state, at, message page_of_events()

-- name: page_of_events
FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation AND version > :after AND version <= (
    SELECT max(version) FROM (
        SELECT version, sum(size) OVER (ORDER BY version) - size AS so_far
        FROM (sizes() ORDER BY version LIMIT :limit) AS sizes
    ) AS summed WHERE so_far < CAST(:room AS BIGINT)
)
ORDER BY version

-- name: select_page_backwards
SELECT version, topic, state, at, message FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation AND version <= :until AND version >= (
    SELECT min(version) FROM (
        SELECT version, sum(size) OVER (ORDER BY version DESC) - size AS so_far
        FROM (sizes() ORDER BY version DESC LIMIT :limit) AS sizes
    ) AS summed WHERE so_far < CAST(:room AS BIGINT)
)
ORDER BY version DESC

-- name: sizes
SELECT version, event_size() AS size FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation AND version > :after AND version <= :until

-- name: select_attachments
SELECT digest, file FROM turnlog_attachments
WHERE tenant = :tenant AND conversation = :conversation AND digest IN (SELECT value FROM listed(:digests))

-- name: select_attachment_digests
SELECT digest FROM turnlog_attachments WHERE tenant = :tenant AND conversation = :conversation

-- One look-up for each version. Given a plain IN, either planner may scan the whole conversation instead.
-- name: select_events_at
SELECT e.version, e.topic, e.state, e.at, e.message
FROM (SELECT DISTINCT CAST(value AS BIGINT) AS version FROM listed(:versions)) AS wanted
CROSS JOIN /*sqlite turnlog_events AS e ON */ /*postgres LATERAL (SELECT * FROM turnlog_events AS e WHERE */
    e.tenant = :tenant AND e.conversation = :conversation AND e.version = wanted.version
    /*postgres LIMIT 1) AS e */
WHERE wanted.version > 0
ORDER BY wanted.version

-- name: select_messages
SELECT version, message FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation AND version BETWEEN :first AND :last AND message IS NOT NULL

-- name: select_commit_id
SELECT commit_id FROM turnlog_events WHERE tenant = :tenant AND conversation = :conversation AND version = :version

-- name: select_call
SELECT call_columns() FROM turnlog_calls WHERE tenant = :tenant AND conversation = :conversation AND version = :version

-- name: select_calls_at
SELECT call_columns() FROM turnlog_calls
WHERE tenant = :tenant AND conversation = :conversation
  AND version /*sqlite IN */ /*postgres = ANY (ARRAY */ (SELECT CAST(value AS BIGINT) FROM listed(:versions)) /*postgres ) */

-- name: select_calls_with_ids
SELECT call_columns() FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_id */
WHERE tenant = :tenant AND conversation = :conversation
  AND call_id /*sqlite IN */ /*postgres = ANY (ARRAY */ (SELECT value FROM listed(:call_ids)) /*postgres ) */

-- name: select_unclosed_calls
SELECT call_columns() FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_open */
WHERE tenant = :tenant AND conversation = :conversation AND closed_at IS NULL
ORDER BY version

-- name: select_chunks_since
SELECT number, data FROM turnlog_chunks
WHERE tenant = :tenant AND conversation = :conversation AND turn = :turn AND based_on >= :after
ORDER BY number

-- name: select_answer
SELECT fingerprint, answer FROM turnlog_idempotency WHERE tenant = :tenant AND conversation = :conversation AND key = :key

-- name: expire_answers
DELETE FROM turnlog_idempotency WHERE (tenant, conversation, key) IN (
    SELECT tenant, conversation, key FROM turnlog_idempotency WHERE at < clock_us() - :age LIMIT :limit
)
