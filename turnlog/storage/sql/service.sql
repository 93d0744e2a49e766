-- Keys, the record of sweeps, retention and the gauges.

-- name: insert_key
INSERT INTO turnlog_keys (id, tenant, role, name, created_at, digest)
VALUES (:id, :tenant, :role, :name, clock_us(), :digest)

-- name: select_any_key
SELECT 1 FROM turnlog_keys LIMIT 1

-- name: select_live_key
SELECT id, tenant, role, name, created_at, revoked_at FROM turnlog_keys WHERE digest = :digest AND revoked_at IS NULL

-- name: list_keys
SELECT id, tenant, role, name, created_at, revoked_at FROM turnlog_keys ORDER BY tenant, created_at, id

-- name: revoke_key
UPDATE turnlog_keys SET revoked_at = clock_us() WHERE id = :id AND revoked_at IS NULL

-- name: record_sweep
INSERT INTO turnlog_sweeps AS s (id, at, failed, aborted_total) VALUES (1, clock_us(), :failed, :aborted)
ON CONFLICT (id) DO UPDATE
SET at = excluded.at, failed = excluded.failed, aborted_total = s.aborted_total + excluded.aborted_total

-- name: select_last_sweep
SELECT at, failed, aborted_total FROM turnlog_sweeps

-- name: select_erased_since
SELECT tenant, conversation FROM turnlog_erasures WHERE at >= :since

-- No index holds updated_at, since every append would have to change it.
-- name: purge_candidates
SELECT tenant, conversation, snapshot FROM turnlog_conversations
WHERE (tenant, conversation) > (:tenant, :conversation) AND tenant <= :last_tenant
  AND updated_at < :cutoff AND (turn_id IS NULL OR lease_until + grace <= :now)
ORDER BY tenant, conversation LIMIT :limit

-- name: select_if_idle
SELECT 1 FROM turnlog_conversations
WHERE tenant = :tenant AND conversation = :conversation AND updated_at < :cutoff
  AND (turn_id IS NULL OR lease_until + grace <= clock_us())

-- name: select_any_in_use
SELECT 1 FROM turnlog_conversations
WHERE tenant = :tenant AND conversation >= :first AND conversation < :last AND updated_at >= :cutoff LIMIT 1

-- name: gauge_unclosed_calls
SELECT state, count(*), clock_us() - min(since) FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_open */
WHERE closed_at IS NULL GROUP BY state
