-- The calls in doubt, which have a partial index of their own, and calls by their idempotency keys.

-- name: gauge_unsettled_calls
SELECT count(*), COALESCE(clock_us() - min(closed_at), 0)
FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_unsettled */ WHERE unsettled = 1

-- name: select_unsettled_tenants
SELECT DISTINCT tenant FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_unsettled */ WHERE unsettled = 1

-- name: select_calls_by_key
SELECT idempotency_key, conversation, call_columns() FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_key */
WHERE idempotency_key IN (SELECT value FROM listed(:keys)) AND tenant = :tenant

-- name: select_streams_with_calls
SELECT DISTINCT tenant, conversation FROM turnlog_calls
