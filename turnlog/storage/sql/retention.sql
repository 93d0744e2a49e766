-- Holds, expiries and deferred overwrites. Each list reads a partial index.

-- name: select_any_hold
SELECT 1 FROM turnlog_retention /*sqlite INDEXED BY ix_turnlog_retention_held */
WHERE tenant = :tenant AND held_at IS NOT NULL LIMIT 1

-- name: select_hold
SELECT 1 FROM turnlog_retention WHERE tenant = :tenant AND conversation = :conversation AND held_at IS NOT NULL

-- name: list_on_hold
SELECT r.conversation, c.lease_until, c.snapshot FROM turnlog_retention AS r /*sqlite INDEXED BY ix_turnlog_retention_held */
/*sqlite CROSS */ JOIN turnlog_conversations AS c ON c.tenant = r.tenant AND c.conversation = r.conversation
WHERE r.tenant = :tenant AND r.held_at IS NOT NULL AND (r.held_at, r.conversation) > (:at, :after)
ORDER BY r.held_at, r.conversation LIMIT :limit

-- name: select_expired
SELECT expires_at, tenant, conversation FROM turnlog_retention /*sqlite INDEXED BY ix_turnlog_retention_expiry */
WHERE expires_at IS NOT NULL AND held_at IS NULL AND expires_at <= :now
  AND (expires_at, tenant, conversation) > (:at, :tenant, :conversation) AND (:only = '' OR tenant = :only)
ORDER BY expires_at, tenant, conversation LIMIT :limit

-- name: select_deferred
SELECT tenant, conversation FROM turnlog_retention /*sqlite INDEXED BY ix_turnlog_retention_deferred */
WHERE deferred > 0 AND held_at IS NULL
  AND (tenant, conversation) > (:tenant, :conversation) AND (:only = '' OR tenant = :only)
ORDER BY tenant, conversation LIMIT :limit
