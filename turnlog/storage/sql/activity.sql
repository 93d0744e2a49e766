-- Usage and health: sums over turnlog_activity.
-- :since is a parameter, since PostgreSQL would plan for a third of the table if it had to work the time out itself.

-- name: sum_usage
SELECT major, minor, count(*), count(input_tokens + output_tokens), sum(input_tokens), sum(output_tokens),
    sum(cache_read_tokens), sum(cache_write_tokens), sum(reasoning_tokens)
FROM (
    SELECT *,
        CASE WHEN :by = 'model' THEN name ELSE conversation END AS major,
        CASE WHEN :by = 'model' THEN model WHEN :by = 'turn' THEN turn_id ELSE '' END AS minor
    FROM turnlog_activity
    WHERE tenant = :tenant AND conversation >= :first AND conversation <= :last AND at >= :since AND kind = 'provider'
) AS requests
WHERE (major, minor) > (:major, :minor)
GROUP BY major, minor ORDER BY major, minor LIMIT :limit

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
