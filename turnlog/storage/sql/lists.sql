-- Lists and sweeps. Each reads on from a cursor, in the order of an index.

-- A superset of what is stale: the rules have the last word. Both halves read only a partial index.
-- name: sweep_candidates
SELECT tenant, conversation FROM (
    SELECT DISTINCT tenant, conversation FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_open */
    WHERE closed_at IS NULL AND (tenant, conversation) > (:tenant, :conversation)
      AND (
        (due_at <= :now AND renewed_at + COALESCE(lease, 0) <= :now)
        OR (state IN ('issued', 'running') AND turn_id IS NULL AND since < :cutoff AND lease IS NULL)
      )
    ORDER BY tenant, conversation LIMIT :limit
) AS by_call
UNION
SELECT tenant, conversation FROM (
    SELECT tenant, conversation FROM turnlog_conversations /*sqlite INDEXED BY ix_turnlog_conversations_turn */
    WHERE turn_id IS NOT NULL AND (tenant, conversation) > (:tenant, :conversation)
      AND lease_until + grace * :patient <= :now
    ORDER BY tenant, conversation LIMIT :limit
) AS by_lease
ORDER BY tenant, conversation LIMIT :limit

-- name: select_stride_end
SELECT conversation FROM turnlog_conversations
WHERE tenant = :tenant AND conversation > :first AND conversation <= :last
ORDER BY conversation LIMIT 1 OFFSET :skip

-- name: list_unclosed_calls
SELECT conversation, call_columns() FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_open */
WHERE closed_at IS NULL AND tenant = :tenant AND (conversation, version) > (:conversation, :version)
  AND conversation <= :last AND (state = :state OR (:state = 'open' AND state <> 'detached'))
  AND (:tool = '' OR name = :tool) AND since <= :before
ORDER BY conversation, version LIMIT :limit

-- name: list_aborted_calls
SELECT conversation, call_columns() FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_aborted_by_id */
WHERE reason IS NOT NULL AND tenant = :tenant AND (conversation, version) > (:conversation, :version)
  AND conversation <= :last AND (:tool = '' OR name = :tool) AND (:outcome = '' OR outcome = :outcome)
  AND since <= :before
ORDER BY conversation, version LIMIT :limit

-- name: list_unsettled_calls
SELECT conversation, call_columns() FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_unsettled */
WHERE unsettled = 1 AND tenant = :tenant AND (conversation, version) > (:conversation, :version)
  AND conversation <= :last AND (:tool = '' OR name = :tool) AND (:outcome = '' OR outcome = :outcome)
  AND since <= :before
ORDER BY conversation, version LIMIT :limit

-- name: list_calls
SELECT conversation, call_columns() FROM turnlog_calls
WHERE tenant = :tenant AND (conversation, version) > (:conversation, :version) AND conversation <= :last
  AND (:state = '' OR state = :state) AND (:tool = '' OR name = :tool) AND since <= :before
ORDER BY conversation, version LIMIT :limit

-- name: count_open_calls
SELECT count(*) FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_open */
WHERE closed_at IS NULL AND tenant = :tenant AND state <> 'detached'

-- name: list_conversations
SELECT conversation, lease_until, snapshot FROM turnlog_conversations
WHERE tenant = :tenant AND conversation >= :first AND conversation <= :last AND conversation <> :after
  AND updated_at <= :before
ORDER BY conversation LIMIT :limit

-- name: list_conversations_by_unclosed_call
SELECT conversation, lease_until, snapshot FROM turnlog_conversations
WHERE tenant = :tenant AND conversation IN (
    SELECT DISTINCT conversation FROM turnlog_calls AS k /*sqlite INDEXED BY ix_turnlog_calls_open */
    WHERE tenant = :tenant AND conversation >= :first AND conversation <= :last AND conversation <> :after
      AND closed_at IS NULL AND (state = :state OR (:state = 'open' AND state <> 'detached'))
      AND (:tool = '' OR name = :tool) AND :before >= (
        SELECT updated_at FROM turnlog_conversations WHERE tenant = k.tenant AND conversation = k.conversation
      )
    ORDER BY conversation LIMIT :limit
)
ORDER BY conversation

-- name: list_conversations_by_aborted_call
SELECT conversation, lease_until, snapshot FROM turnlog_conversations
WHERE tenant = :tenant AND conversation IN (
    SELECT DISTINCT conversation FROM turnlog_calls AS k /*sqlite INDEXED BY ix_turnlog_calls_aborted_by_id */
    WHERE tenant = :tenant AND conversation >= :first AND conversation <= :last AND conversation <> :after
      AND reason IS NOT NULL
      AND (:tool = '' OR name = :tool) AND :before >= (
        SELECT updated_at FROM turnlog_conversations WHERE tenant = k.tenant AND conversation = k.conversation
      )
    ORDER BY conversation LIMIT :limit
)
ORDER BY conversation

-- OFFSET keeps PostgreSQL to one probe for each conversation. As a join, it may compare every pair.
-- name: list_conversations_by_call
SELECT conversation, lease_until, snapshot FROM turnlog_conversations AS c
WHERE tenant = :tenant AND conversation >= :first AND conversation <= :last AND conversation <> :after
  AND updated_at <= :before AND EXISTS (
    SELECT 1 FROM turnlog_calls AS k
    WHERE k.tenant = c.tenant AND k.conversation = c.conversation
      AND (:state = '' OR k.state = :state) AND (:tool = '' OR k.name = :tool)
    /*postgres OFFSET 0 */
  )
ORDER BY conversation LIMIT :limit
