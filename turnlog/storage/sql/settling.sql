-- The calls in doubt, which have a partial index of their own.

-- name: gauge_unsettled_calls
SELECT count(*), COALESCE(clock_us() - min(closed_at), 0)
FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_unsettled */ WHERE unsettled = 1

-- name: select_unsettled_tenants
SELECT DISTINCT tenant FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_unsettled */ WHERE unsettled = 1
