-- How often an id has been erased, which tells a conversation from its namesakes, and how long those were.
-- name: count_erasures
SELECT count(*), COALESCE(max(events), 0) FROM turnlog_erasures
WHERE tenant = :tenant AND conversation = :conversation AND kind = 'erasure'

-- name: select_newest_calls
SELECT call_columns() FROM turnlog_calls WHERE tenant = :tenant AND conversation = :conversation
ORDER BY version DESC LIMIT :limit
