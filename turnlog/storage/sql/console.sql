-- What the console reads. None of it walks all conversations: each query stays inside one conversation, the
-- open calls, or the aborts of a time span.

-- One pass gives both the count of each standing (with an empty conversation) and a page of calls.
-- Standing 0 is overdue, 1 in progress and 2 waiting. Overdue is what `repair_stale` would abort.
-- name: console_open_calls
WITH judged AS MATERIALIZED (
    SELECT conversation, version, name, state, since, turn_id, due_at, CASE
        WHEN state = 'waiting' THEN CASE WHEN due_at < :now THEN 0 ELSE 2 END
        WHEN due_at > :now THEN 1
        WHEN due_at IS NOT NULL AND lease IS NOT NULL THEN CASE WHEN renewed_at + lease > :now THEN 1 ELSE 0 END
        WHEN turn_id IS NULL THEN CASE WHEN COALESCE(due_at, since) < :cutoff THEN 0 ELSE 1 END
        WHEN (
            SELECT c.turn_id = k.turn_id AND c.lease_until > :now FROM turnlog_conversations AS c
            WHERE c.tenant = k.tenant AND c.conversation = k.conversation
        ) THEN 1
        ELSE 0
    END AS standing
    FROM turnlog_calls AS k /*sqlite INDEXED BY ix_turnlog_calls_open */
    WHERE closed_at IS NULL AND tenant = :tenant AND state <> 'detached'
)
SELECT * FROM (
    SELECT standing, since, conversation, version, name, state, turn_id, due_at FROM judged
    WHERE standing BETWEEN :least AND :most
    ORDER BY standing, since, conversation, version LIMIT :limit OFFSET :offset
) AS page
UNION ALL
SELECT standing, min(since), '', count(*), '', '', NULL, NULL FROM judged GROUP BY standing
ORDER BY 1, 2, 3, 4

-- name: console_abort_counts
SELECT (closed_at - :start) / :step, reason, CASE WHEN reason = 'hanging' THEN name ELSE '' END, count(*)
FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_aborted */
WHERE reason IS NOT NULL AND tenant = :tenant AND closed_at >= :start AND closed_at < :end
GROUP BY 1, 2, 3

-- name: console_aborted_calls
SELECT conversation, call_columns() FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_aborted */
WHERE reason IS NOT NULL AND tenant = :tenant AND closed_at >= :start AND (:tool = '' OR name = :tool)
ORDER BY closed_at DESC, conversation DESC, version DESC LIMIT :limit OFFSET :offset

-- name: console_newest_conversations
SELECT conversation, lease_until, snapshot FROM turnlog_conversations
/*sqlite INDEXED BY ix_turnlog_conversations_new */
WHERE tenant = :tenant AND (created_at, conversation) < (:created_at, :conversation)
ORDER BY created_at DESC, conversation DESC LIMIT :limit

-- A payload above :most bytes stays in the database, so that a page of huge outputs fits in memory.
-- name: console_events
SELECT version, topic, CASE WHEN length(state) <= :most THEN state END, at,
       CASE WHEN length(message) <= :most THEN message END, length(state) + COALESCE(length(message), 0)
FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation AND version > :after AND version <= :until
ORDER BY version

-- The calls issued on a page of events, and the earlier ones that outlast it.
-- name: console_calls_alive
SELECT call_columns() FROM turnlog_calls
WHERE tenant = :tenant AND conversation = :conversation AND version <= :until
  AND (version > :after OR closed_at IS NULL OR closed_at > :at)
ORDER BY version DESC LIMIT :limit
