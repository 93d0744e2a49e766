-- What needs an answer. Each statement reads only a partial index, so conversations that are at rest cost nothing.

-- name: due_rows
FROM turnlog_agenda AS a /*sqlite INDEXED BY ix_turnlog_agenda_due */ with_head() is_due()

-- name: is_due
WHERE a.due_at <= (SELECT clock_us()) AND (c.turn_id IS NULL OR c.lease_until <= clock_us())
  AND (a.behind_calls = 0 OR first_stale_at() <= clock_us())

-- When the first of the calls outside any turn becomes stale.
-- name: first_stale_at
(
    SELECT min(/*sqlite max*//*postgres greatest*/(
        COALESCE(k.due_at, 0), 1 + CASE WHEN k.lease IS NULL THEN k.since + :stale_after ELSE k.renewed_at + k.lease END
    ))
    FROM turnlog_calls AS k /*sqlite INDEXED BY ix_turnlog_calls_open */
    WHERE k.tenant = a.tenant AND k.conversation = a.conversation AND k.closed_at IS NULL
      AND k.state IN ('issued', 'running') AND k.turn_id IS NULL
)

-- Since when a worker could have taken one of `due_rows` up.
-- name: due_since
/*sqlite max*//*postgres greatest*/(
    a.due_at,
    CASE WHEN c.turn_id IS NULL THEN 0 ELSE c.lease_until END,
    CASE WHEN a.behind_calls = 0 THEN 0 ELSE first_stale_at() END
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

-- name: list_due_anywhere
SELECT a.due_at, a.tenant, a.conversation, c.lease_until, c.snapshot
FROM turnlog_agenda AS a /*sqlite INDEXED BY ix_turnlog_agenda_due_anywhere */ with_head() is_due()
  AND a.agent = :agent AND (a.due_at, a.tenant, a.conversation) > (:at, :after_tenant, :after)
ORDER BY a.due_at, a.tenant, a.conversation LIMIT :limit

-- name: list_given_up
SELECT a.given_up_at, a.conversation, c.lease_until, c.snapshot
FROM turnlog_agenda AS a /*sqlite INDEXED BY ix_turnlog_agenda_given_up */ with_head()
WHERE a.tenant = :tenant AND a.given_up_at IS NOT NULL AND (a.given_up_at, a.conversation) > (:at, :after)
ORDER BY a.given_up_at, a.conversation LIMIT :limit

-- name: given_up_rows
FROM turnlog_agenda AS a /*sqlite INDEXED BY ix_turnlog_agenda_given_up */ WHERE a.given_up_at IS NOT NULL

-- name: give_ups_since
FROM turnlog_activity AS g /*sqlite INDEXED BY ix_turnlog_activity_given_up */
WHERE g.outcome = 'given_up' AND g.at >= :since

-- For the metrics, over all tenants.

-- name: gauge_due
SELECT count(*), clock_us() - min(since) FROM (SELECT due_since() AS since due_rows()) AS due

-- name: gauge_given_up
SELECT count(*) given_up_rows()

-- name: gauge_give_ups
SELECT count(*) give_ups_since()

-- For the console.

-- name: console_due_total
SELECT count(*), min(since) FROM (SELECT due_since() AS since due_rows() AND a.tenant = :tenant) AS due

-- name: console_given_up_total
SELECT count(*), min(a.given_up_at) given_up_rows() AND a.tenant = :tenant

-- name: console_give_ups_total
SELECT count(*), min(g.at) give_ups_since() AND g.tenant = :tenant

-- name: console_due
SELECT due_since() AS since, a.conversation, c.lease_until, c.snapshot due_rows() AND a.tenant = :tenant
ORDER BY since, a.conversation LIMIT :limit OFFSET :offset

-- name: console_given_up
SELECT a.conversation, (
    SELECT max(g.version) FROM turnlog_activity AS g /*sqlite INDEXED BY ix_turnlog_activity_setbacks */
    WHERE g.tenant = a.tenant AND g.conversation = a.conversation AND g.kind = 'agent' AND g.outcome = 'given_up'
) given_up_rows() AND a.tenant = :tenant
ORDER BY a.given_up_at, a.conversation LIMIT :limit OFFSET :offset

-- name: console_give_ups
SELECT g.conversation, g.version give_ups_since() AND g.tenant = :tenant
ORDER BY g.at DESC, g.conversation DESC, g.version DESC LIMIT :limit OFFSET :offset

-- name: console_failed_turns
SELECT conversation, version FROM turnlog_activity /*sqlite INDEXED BY ix_turnlog_activity_setbacks */
WHERE tenant = :tenant AND conversation IN (SELECT value FROM listed(:ids)) AND kind = 'agent' AND outcome = 'error'
  AND turn_id IN (SELECT value FROM listed(:turns))
