-- The calls in doubt, which have a partial index of their own, and calls by their idempotency keys.

-- name: gauge_unsettled_calls
SELECT count(*), COALESCE(clock_us() - min(closed_at), 0)
FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_unsettled */ WHERE unsettled = 1

-- name: select_unsettled_tenants
SELECT DISTINCT tenant FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_unsettled */ WHERE unsettled = 1

-- name: select_calls_by_key
SELECT conversation, call_columns() FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_key */
WHERE key_prefix IN (SELECT CAST(value AS BIGINT) FROM listed(:prefixes)) AND tenant = :tenant
