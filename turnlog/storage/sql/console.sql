-- What the console reads. Each query stays inside one conversation, the unclosed calls, the unsettled or the settled
-- ones, or the aborts of a time span. Only the search walks conversations: :stride for an id, an index for an owner.

-- How the unclosed call `k` stands: 0 is overdue, 1 in progress, 2 waiting and 3 in the background. Overdue is what
-- domain/repair_scopes.py calls stale.
-- name: console_standing
CASE
    WHEN k.due_at IS NOT NULL AND k.lease IS NOT NULL THEN CASE
        WHEN k.due_at > :now OR k.renewed_at + k.lease > :now THEN CASE WHEN k.state = 'detached' THEN 3 ELSE 1 END
        WHEN k.state = 'detached' AND :now < k.lease + /*sqlite max*//*postgres greatest*/(k.since, k.renewed_at) + k.grace
            THEN 3
        ELSE 0
    END
    WHEN k.state = 'waiting' THEN CASE WHEN k.due_at < :now THEN 0 ELSE 2 END
    WHEN k.state = 'detached' THEN CASE WHEN k.due_at < :now THEN 0 ELSE 3 END
    WHEN k.due_at > :now THEN 1
    WHEN k.turn_id IS NULL THEN CASE WHEN k.since < :cutoff AND COALESCE(k.due_at, 0) < :cutoff THEN 0 ELSE 1 END
    WHEN (
        SELECT c.turn_id = k.turn_id AND c.lease_until > :now FROM turnlog_conversations AS c
        WHERE c.tenant = k.tenant AND c.conversation = k.conversation
    ) THEN 1
    ELSE 0
END

-- name: console_unclosed
FROM turnlog_calls AS k /*sqlite INDEXED BY ix_turnlog_calls_open */ WHERE k.closed_at IS NULL AND k.tenant = :tenant

-- One pass gives both a page of calls and the totals of each standing and tool, which have no conversation.
-- name: console_open_calls
WITH judged AS MATERIALIZED (
    SELECT conversation, version, name, since, console_standing() AS standing console_unclosed()
)
SELECT j.standing, j.name, j.calls, j.since, k.conversation, call_columns(k) FROM (
    SELECT * FROM (
        SELECT standing, name, 1 AS calls, since, conversation, version FROM judged
        WHERE standing BETWEEN :least AND :most AND (:tool = '' OR name = :tool)
        ORDER BY standing, since, conversation, version LIMIT :limit OFFSET :offset
    ) AS page
    UNION ALL
    SELECT standing, name, count(*), min(since), '', 0 FROM judged GROUP BY standing, name
) AS j
LEFT JOIN turnlog_calls AS k ON k.tenant = :tenant AND k.conversation = j.conversation AND k.version = j.version
ORDER BY j.standing, j.since, j.conversation, j.version

-- Each conversation after :after that has something stale, with its overdue calls and whether its turn is dead.
-- name: console_stale_conversations
SELECT conversation, count(*) - count(dead_turn) AS calls, count(dead_turn) AS turns FROM (
    SELECT conversation, CAST(NULL AS TEXT) AS dead_turn console_unclosed()
      AND k.conversation > :after AND console_standing() = 0
    UNION ALL
    SELECT conversation, turn_id FROM turnlog_conversations /*sqlite INDEXED BY ix_turnlog_conversations_turn */
    WHERE turn_id IS NOT NULL AND tenant = :tenant AND conversation > :after AND lease_until <= :now
) AS stale
GROUP BY conversation

-- name: console_backlog
console_stale_conversations() ORDER BY conversation LIMIT :limit

-- name: console_backlog_size
SELECT count(*), CAST(COALESCE(sum(calls), 0) AS bigint), CAST(COALESCE(sum(turns), 0) AS bigint)
FROM (console_stale_conversations()) AS backlog

-- name: console_overdue_among
SELECT conversation, count(*) console_unclosed()
  AND k.conversation IN (SELECT value FROM listed(:ids)) AND console_standing() = 0
GROUP BY conversation

-- name: console_aborted_since
FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_aborted */
WHERE reason IS NOT NULL AND tenant = :tenant AND closed_at >= :start

-- name: console_abort_counts
SELECT (closed_at - :start) / :step, reason, CASE WHEN reason = 'hanging' THEN name ELSE '' END, count(*)
console_aborted_since() AND closed_at < :end
GROUP BY 1, 2, 3

-- name: console_abort_totals
SELECT name, known, count(*), min(closed_at) console_aborted_since() GROUP BY name, known

-- name: console_aborted_calls
SELECT conversation, call_columns() console_aborted_since()
  AND (:tool = '' OR name = :tool) AND (:outcome = '' OR known = :outcome)
ORDER BY closed_at DESC, conversation DESC, version DESC LIMIT :limit OFFSET :offset

-- name: console_unsettled
FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_unsettled */
WHERE unsettled = 1 AND tenant = :tenant AND conversation BETWEEN :first AND :last

-- name: console_unsettled_totals
SELECT name, 'unknown', count(*), min(closed_at) console_unsettled() GROUP BY name

-- name: console_unsettled_calls
SELECT conversation, call_columns() console_unsettled() AND (:tool = '' OR name = :tool)
ORDER BY closed_at, conversation, version LIMIT :limit OFFSET :offset

-- name: console_unsettled_between
SELECT name, count(*) console_unsettled() AND closed_at BETWEEN :start AND :end GROUP BY name

-- name: console_settled
FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_settled */ WHERE settled_at IS NOT NULL AND tenant = :tenant

-- name: console_settled_totals
SELECT name, known, count(*), min(settled_at) console_settled() GROUP BY name, known

-- name: console_settled_calls
SELECT conversation, call_columns() console_settled()
  AND (:tool = '' OR name = :tool) AND (:outcome = '' OR known = :outcome)
ORDER BY settled_at DESC, conversation DESC, version DESC LIMIT :limit OFFSET :offset

-- name: console_created_before
FROM turnlog_conversations /*sqlite INDEXED BY ix_turnlog_conversations_new */
WHERE tenant = :tenant AND (created_at, conversation) < (:created_at, :conversation)
ORDER BY created_at DESC, conversation DESC

-- name: console_newest_ids
SELECT created_at, conversation FROM (SELECT created_at, conversation console_created_before() LIMIT :stride) AS newest
WHERE conversation /*sqlite LIKE*//*postgres ILIKE*/ :pattern ESCAPE '!'
ORDER BY created_at DESC, conversation DESC LIMIT :limit

-- name: console_owners_ids
SELECT c.created_at, c.conversation FROM turnlog_details AS d /*sqlite INDEXED BY ix_turnlog_details_owner */
/*sqlite CROSS */ JOIN turnlog_conversations AS c ON c.tenant = d.tenant AND c.conversation = d.conversation
WHERE d.tenant = :tenant AND d.owner = :owner AND d.conversation /*sqlite LIKE*//*postgres ILIKE*/ :pattern ESCAPE '!'
  AND (c.created_at, c.conversation) < (:created_at, :conversation)
ORDER BY c.created_at DESC, c.conversation DESC LIMIT :limit

-- The shortest first, so that a whole name leads.
-- name: console_owners
SELECT owner, count(*) FROM turnlog_details /*sqlite INDEXED BY ix_turnlog_details_owner */
WHERE tenant = :tenant AND owner IS NOT NULL AND owner /*sqlite LIKE*//*postgres ILIKE*/ :pattern ESCAPE '!'
GROUP BY owner ORDER BY length(owner), owner LIMIT :limit

-- name: console_stride_end
SELECT created_at, conversation console_created_before() LIMIT 1 OFFSET :stride - 1

-- name: console_conversations_among
SELECT conversation, lease_until, snapshot FROM turnlog_conversations
WHERE tenant = :tenant AND conversation IN (SELECT value FROM listed(:ids))

-- A payload above :most bytes stays in the database, so that a page of huge outputs fits in memory.
-- name: console_events
SELECT version, topic, CASE WHEN length(state) <= :most THEN state END AS state, at,
       CASE WHEN length(message) <= :most THEN message END AS message, length(state) + COALESCE(length(message), 0)
FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation AND version > :after AND version <= :until
ORDER BY version

-- The calls issued on a page of events, and the earlier ones that outlast it.
-- name: console_calls_alive
SELECT call_columns() FROM turnlog_calls
WHERE tenant = :tenant AND conversation = :conversation AND version <= :until
  AND (version > :after OR closed_at IS NULL OR closed_at > :at)
ORDER BY version DESC LIMIT :limit
