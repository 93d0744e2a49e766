-- Usage and health: sums over turnlog_activity.
-- :since is a parameter, since PostgreSQL would plan for a third of the table if it had to work the time out itself.

-- name: token_sums
count(*), count(input_tokens + output_tokens), sum(input_tokens), sum(output_tokens),
sum(cache_read_tokens), sum(cache_write_tokens), sum(reasoning_tokens)

-- name: wanted_requests
a.tenant = :tenant AND a.conversation >= :first AND a.conversation <= :last
AND a.at >= :since AND a.at < :until AND a.kind = 'provider'

-- name: sum_usage
SELECT major, minor, token_sums()
FROM (
    SELECT *,
        CASE WHEN :by = 'model' THEN name ELSE conversation END AS major,
        CASE WHEN :by = 'model' THEN model WHEN :by = 'turn' THEN turn_id ELSE '' END AS minor
    FROM turnlog_activity AS a WHERE wanted_requests()
) AS requests
WHERE (major, minor) > (:major, :minor)
GROUP BY major, minor ORDER BY major, minor LIMIT :limit

-- It joins only rows of one conversation, which Citus keeps together. For a conversation with no owner, `via` is the one
-- from which the caller looks for an owner: its parent, or else itself if it has other links. Those rows come first.
-- name: sum_usage_by_owner
SELECT owner, via, via_created_at, name, model, token_sums()
FROM (
    SELECT a.*, COALESCE(d.owner, '') AS owner,
        CASE WHEN d.owner IS NOT NULL OR d.conversation IS NULL THEN ''
            WHEN d.parent_created_at IS NOT NULL THEN d.parent
            WHEN EXISTS (SELECT 1 FROM turnlog_links AS l WHERE l.tenant = a.tenant AND l.conversation = a.conversation)
            THEN a.conversation ELSE '' END AS via,
        CASE WHEN d.owner IS NULL THEN COALESCE(d.parent_created_at, 0) ELSE 0 END AS via_created_at
    FROM turnlog_activity AS a
    LEFT JOIN turnlog_details AS d ON d.tenant = a.tenant AND d.conversation = a.conversation
    WHERE wanted_requests()
) AS requests
WHERE (owner, via, via_created_at, name, model) > (:owner, :via, :via_created_at, :name, :model)
  AND (via <> '' OR (owner, name, model) > (:after_owner, :after_name, :after_model))
GROUP BY owner, via, via_created_at, name, model ORDER BY owner, via, via_created_at, name, model LIMIT :limit

-- Percentiles are by nearest rank, so each is a latency that was seen, and both databases agree.
-- name: sum_health
SELECT kind, name,
    count(*) FILTER (WHERE kind = 'provider')
        + count(DISTINCT conversation || '/' || call_key) FILTER (WHERE kind = 'tool'),
    count(*) FILTER (WHERE outcome = 'error'),
    count(*) FILTER (WHERE outcome = 'aborted'),
    count(*) FILTER (WHERE attempt > 1),
    min(latency) FILTER (WHERE place * 100 >= timed * 50),
    min(latency) FILTER (WHERE place * 100 >= timed * 95),
    min(latency) FILTER (WHERE place * 100 >= timed * 99)
FROM (
    SELECT kind, name, conversation, call_key, outcome, attempt, latency,
        row_number() OVER (PARTITION BY kind, name ORDER BY latency NULLS LAST) AS place,
        count(latency) OVER (PARTITION BY kind, name) AS timed
    FROM turnlog_activity /*sqlite INDEXED BY ix_turnlog_activity_at */
    WHERE tenant = :tenant AND at >= :since AND kind <> 'agent'
) AS ranked
GROUP BY kind, name ORDER BY kind, name
