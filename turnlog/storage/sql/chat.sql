-- Owners and parents, chunks, and redaction.

-- The filters of any list of conversations, on the head `c`.
-- name: head_filters
c.conversation >= :first AND c.conversation <= :last AND c.updated_at <= :before
AND ((:state = '' AND :tool = '') OR EXISTS (
    SELECT 1 FROM turnlog_calls AS k
    WHERE k.tenant = c.tenant AND k.conversation = c.conversation AND (:tool = '' OR k.name = :tool)
      AND (:state = '' OR k.state = :state OR (:state = 'open' AND k.state IN ('issued', 'running', 'waiting')))
))

-- Whether the details `d` have the label `value`. Under encryption its keyed form follows it, as both may be in use.
-- name: has_label
(d.labels LIKE '%' || substr(value, 1, 24) || '%' OR (length(value) > 24 AND d.labels LIKE '%' || substr(value, 25) || '%'))

-- COALESCE hides the filters from PostgreSQL's planner, which would take them for rare, and walk the tenant's heads.
-- name: from_details
SELECT d.conversation, c.lease_until, c.snapshot FROM turnlog_details AS d
/*sqlite CROSS */ JOIN turnlog_conversations AS c ON c.tenant = d.tenant AND c.conversation = d.conversation
WHERE d.tenant = :tenant AND COALESCE(
    head_filters() AND (:parent = '' OR d.parent = :parent)
    AND (CAST(:parent_created_at AS BIGINT) = 0 OR d.parent_created_at IN (0, :parent_created_at))
    AND NOT EXISTS (SELECT 1 FROM listed(:labels) WHERE NOT has_label()),
    false
)

-- name: recent_details
AND (d.last_message_at, d.conversation) < (:at, :after)
ORDER BY d.last_message_at DESC, d.conversation DESC LIMIT :limit

-- name: list_by_owner_recent
from_details() AND d.owner = :owner recent_details()

-- name: list_by_parent_recent
from_details() AND d.parent = :parent recent_details()

-- name: list_by_labels_recent
from_details() AND d.conversation BETWEEN :first AND :last recent_details()

-- name: list_by_owner_id
from_details() AND d.owner = :owner AND d.conversation > :after
ORDER BY /*sqlite + */d.conversation LIMIT :limit

-- name: list_by_parent_id
from_details() AND d.parent = :parent AND d.conversation > :after
ORDER BY /*sqlite + */d.conversation LIMIT :limit

-- name: list_by_labels_id
from_details() AND d.conversation BETWEEN :first AND :last AND d.conversation > :after
ORDER BY d.conversation LIMIT :limit

-- No index serves this one, since every append would have to change it.
-- name: list_all_recent
SELECT c.conversation, c.lease_until, c.snapshot FROM turnlog_conversations AS c
WHERE c.tenant = :tenant AND head_filters() AND (c.last_message_at, c.conversation) < (:at, :after)
ORDER BY c.last_message_at DESC, c.conversation DESC LIMIT :limit

-- name: lock_turn
SELECT version, clock_us() FROM turnlog_conversations
WHERE tenant = :tenant AND conversation = :conversation AND turn_id = :turn_id /*postgres FOR UPDATE */

-- The guard of chunks that are stored in one statement. It fails wherever `ChunkQueries.add` has more to do.
-- name: hold_stream
UPDATE turnlog_conversations SET tip = tip
WHERE tenant = :tenant AND conversation = :conversation AND turn_id = :turn_id AND version = :version
  under_key() AND clock_us() BETWEEN :earliest AND :latest AND (count_chunks()) = :after
  AND (:after > 0 OR NOT EXISTS (
      SELECT 1 FROM turnlog_chunks WHERE tenant = :tenant AND conversation = :conversation AND at < :cutoff
  ))

-- name: count_chunks
SELECT COALESCE(max(number), 0) FROM turnlog_chunks
WHERE tenant = :tenant AND conversation = :conversation AND turn = :turn

-- name: chunks_after
FROM turnlog_chunks WHERE tenant = :tenant AND conversation = :conversation AND turn = :turn AND number > :after

-- It ends with the chunk that passes :room bytes.
-- name: select_chunks
SELECT number, data chunks_after() AND number <= (
    SELECT max(number) FROM (
        SELECT number, sum(size) OVER (ORDER BY number) - size AS taken
        FROM (SELECT number, length(data) AS size chunks_after() ORDER BY number LIMIT :limit) AS sized
    ) AS summed WHERE taken < :room
)
ORDER BY number

-- The chunks that were stored while the conversation was at these versions.
-- name: select_chunk_range
SELECT min(number), max(number) chunks_after() AND based_on BETWEEN :since AND :until

-- name: select_old_streams
SELECT tenant, conversation FROM turnlog_chunks /*sqlite INDEXED BY ix_turnlog_chunks_at */
WHERE number = 1 AND at < :cutoff ORDER BY at LIMIT :limit

-- name: select_turn_id
SELECT turn_id FROM turnlog_conversations WHERE tenant = :tenant AND conversation = :conversation

-- name: delete_old_chunks
DELETE FROM turnlog_chunks WHERE tenant = :tenant AND conversation = :conversation AND turn IN (
    SELECT turn FROM turnlog_chunks WHERE tenant = :tenant AND conversation = :conversation AND turn <> :live
    GROUP BY turn HAVING max(at) < :cutoff
)

-- name: overwrite_event
UPDATE turnlog_events SET topic = :topic, state = :state, message = :message
WHERE tenant = :tenant AND conversation = :conversation AND version = :version

-- name: delete_other_attachments
DELETE FROM turnlog_attachments
WHERE tenant = :tenant AND conversation = :conversation AND digest NOT IN (SELECT value FROM listed(:digests))

-- name: select_answers
SELECT key, fingerprint, at, answer FROM turnlog_idempotency WHERE tenant = :tenant AND conversation = :conversation AND key > :after
ORDER BY key LIMIT :limit
