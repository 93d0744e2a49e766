-- Verifying, rebuilding and erasing.

-- name: count_conversations
SELECT count(*) FROM turnlog_conversations

-- Every conversation that any table knows, so that rows without events are found too.
-- name: next_stream
SELECT tenant, conversation FROM (
    SELECT tenant, conversation FROM turnlog_events WHERE (tenant, conversation) > (:tenant, :conversation)
    ORDER BY tenant, conversation LIMIT 1
) AS a UNION SELECT tenant, conversation FROM (
    SELECT tenant, conversation FROM turnlog_conversations WHERE (tenant, conversation) > (:tenant, :conversation)
    ORDER BY tenant, conversation LIMIT 1
) AS b UNION SELECT tenant, conversation FROM (
    SELECT tenant, conversation FROM turnlog_calls WHERE (tenant, conversation) > (:tenant, :conversation)
    ORDER BY tenant, conversation LIMIT 1
) AS c UNION SELECT tenant, conversation FROM (
    SELECT tenant, conversation FROM turnlog_activity WHERE (tenant, conversation) > (:tenant, :conversation)
    ORDER BY tenant, conversation LIMIT 1
) AS d
ORDER BY tenant, conversation LIMIT 1

-- Holds the conversation's writers off until the transaction ends.
-- name: lock_head
SELECT version, tip, created_at, updated_at, turn_id, resumable_for, state, lease_until FROM turnlog_conversations
WHERE tenant = :tenant AND conversation = :conversation /*postgres FOR UPDATE */

-- A lease is no event. Where it was lost with the row, the turn gets a fresh one, as it may well be alive.
-- name: replace_head
INSERT INTO turnlog_conversations
    (tenant, conversation, version, tip, created_at, updated_at, turn_id, lease_until, resumable_for, state)
VALUES (
    :tenant, :conversation, :version, :tip, :created_at, :updated_at, :turn_id,
    COALESCE(clock_us() + :lease, 0), :resumable_for, :state
)
ON CONFLICT (tenant, conversation) DO UPDATE
SET version = excluded.version, tip = excluded.tip, created_at = excluded.created_at, state = excluded.state,
    updated_at = excluded.updated_at, turn_id = excluded.turn_id, resumable_for = excluded.resumable_for,
    lease_until = CASE WHEN turnlog_conversations.turn_id = excluded.turn_id
        THEN turnlog_conversations.lease_until ELSE excluded.lease_until END

-- SQLite would hand out the highest position again once its row is gone, and a feed would skip that event.
-- This row, which belongs to no tenant, keeps the place.
-- name: keep_position
/*sqlite
INSERT OR REPLACE INTO turnlog_events (position, tenant, conversation, version, commit_id, at, topic, state)
SELECT max(position) + 1, '', '', 0, 0, 0, '', x'' FROM turnlog_events
*/
/*postgres SELECT 1 */
