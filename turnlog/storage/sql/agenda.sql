-- What needs an answer. Each statement reads only a partial index, so conversations that are at rest cost nothing.

-- name: due_rows
FROM turnlog_agenda AS a /*sqlite INDEXED BY ix_turnlog_agenda_due */ with_head()
WHERE a.due_at <= (SELECT clock_us()) AND (c.turn_id IS NULL OR c.lease_until <= clock_us()) AND (
    a.behind_calls = 0 OR EXISTS (
        SELECT 1 FROM turnlog_calls AS k /*sqlite INDEXED BY ix_turnlog_calls_open */
        WHERE k.tenant = a.tenant AND k.conversation = a.conversation AND k.closed_at IS NULL
          AND k.state IN ('issued', 'running') AND k.turn_id IS NULL AND COALESCE(k.due_at, 0) <= clock_us()
          AND CASE WHEN k.lease IS NULL THEN k.since + :stale_after ELSE k.renewed_at + k.lease END < clock_us()
        /*postgres OFFSET 0 */
    )
)

-- One look-up for each row. Given a plain join, PostgreSQL may read all heads.
-- name: with_head
CROSS JOIN /*sqlite turnlog_conversations AS c ON */ /*postgres LATERAL (SELECT * FROM turnlog_conversations AS c WHERE */
    c.tenant = a.tenant AND c.conversation = a.conversation /*postgres LIMIT 1) AS c */

-- name: list_due_for_agent
SELECT a.due_at, a.conversation, c.lease_until, c.snapshot due_rows()
  AND a.tenant = :tenant AND a.agent = :agent AND (a.due_at, a.conversation) > (:at, :after)
ORDER BY a.due_at, a.conversation LIMIT :limit

-- name: list_due
SELECT a.due_at, a.conversation, c.lease_until, c.snapshot due_rows()
  AND a.tenant = :tenant AND (a.due_at, a.conversation) > (:at, :after)
ORDER BY a.due_at, a.conversation LIMIT :limit

-- name: list_given_up
SELECT a.given_up_at, a.conversation, c.lease_until, c.snapshot
FROM turnlog_agenda AS a /*sqlite INDEXED BY ix_turnlog_agenda_given_up */ with_head()
WHERE a.tenant = :tenant AND a.given_up_at IS NOT NULL AND (a.given_up_at, a.conversation) > (:at, :after)
ORDER BY a.given_up_at, a.conversation LIMIT :limit
