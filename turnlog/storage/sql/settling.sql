-- The calls in doubt. Each statement reads only the partial index of them.

-- name: gauge_unsettled_calls
SELECT count(*), COALESCE(clock_us() - min(closed_at), 0)
FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_unsettled */ WHERE unsettled = 1

-- name: select_unsettled_tools
SELECT DISTINCT tenant, name FROM turnlog_calls /*sqlite INDEXED BY ix_turnlog_calls_unsettled */
WHERE unsettled = 1 AND (:tenant = '' OR tenant = :tenant)
