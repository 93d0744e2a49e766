-- Heartbeats and outages. A renewal is no event: it moves only the lease, and the guard in log.sql notices.
-- A turn that its holder has left has a lease of 0, which nothing renews.

-- name: select_turn_leases
SELECT conversation, turn_id, lease, lease_until - clock_us(), cancelled FROM turnlog_conversations
WHERE tenant = :tenant
  AND conversation /*sqlite IN */ /*postgres = ANY (ARRAY */ (SELECT value FROM listed(:conversations)) /*postgres ) */
  AND turn_id IS NOT NULL AND lease > 0

-- name: select_job_leases
SELECT conversation, claim_id, lease,
    CASE WHEN renewed_at > since THEN renewed_at ELSE since END + lease - clock_us(), 0
FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_open */
WHERE tenant = :tenant
  AND conversation /*sqlite IN */ /*postgres = ANY (ARRAY */ (SELECT value FROM listed(:conversations)) /*postgres ) */
  AND closed_at IS NULL AND lease IS NOT NULL

-- A head that a writer has locked is skipped, so that it holds up no other lease. Nobody can end its turn meanwhile.
-- name: try_lock_head
SELECT 1 FROM turnlog_conversations
WHERE tenant = :tenant AND conversation = :conversation /*postgres FOR UPDATE SKIP LOCKED */

-- name: renew_turn
UPDATE turnlog_conversations SET lease_until = clock_us() + lease
WHERE tenant = :tenant AND conversation = :conversation AND turn_id = :holder AND cancelled = 0 AND lease > 0
  AND EXISTS (try_lock_head())
RETURNING lease

-- name: renew_job
UPDATE turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_open */ SET renewed_at = clock_us()
WHERE tenant = :tenant AND conversation = :conversation AND closed_at IS NULL AND claim_id = :holder
  AND lease IS NOT NULL
RETURNING lease

-- name: count_renewal
UPDATE turnlog_conversations SET renewals = renewals + 1 WHERE tenant = :tenant AND conversation = :conversation

-- The time, the servers' last pulse, when the database started, and whether it is read-only.
-- name: select_pulse
SELECT clock_us(), (SELECT at FROM turnlog_pulse),
    /*sqlite 0 */ /*postgres (date_part('epoch', pg_postmaster_start_time()) * 1000000)::bigint */,
    /*sqlite 0 */ /*postgres current_setting('transaction_read_only') = 'on' */

-- name: write_pulse
INSERT INTO turnlog_pulse (id, at) VALUES (1, :at)
ON CONFLICT (id) DO UPDATE SET at = excluded.at

-- The leases that were running when an outage began each start afresh at its end.
-- name: extend_turns
UPDATE turnlog_conversations /*sqlite INDEXED BY ix_turnlog_conversations_turn */ SET lease_until = :until + lease
WHERE turn_id IS NOT NULL AND lease > 0 AND lease_until >= :since AND lease_until < :until + lease

-- name: select_jobs_to_extend
SELECT DISTINCT tenant, conversation FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_open */
WHERE closed_at IS NULL AND lease IS NOT NULL AND since < :until AND renewed_at < :until
  AND (since + lease >= :since OR renewed_at + lease >= :since)
ORDER BY tenant, conversation

-- name: extend_jobs
UPDATE turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_open */ SET renewed_at = :until
WHERE tenant = :tenant AND conversation = :conversation AND closed_at IS NULL AND lease IS NOT NULL
  AND renewed_at < :until AND (since + lease >= :since OR renewed_at + lease >= :since)
