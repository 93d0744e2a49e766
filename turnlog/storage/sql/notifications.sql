-- The notification log. See storage/notifications.py.

-- The newest position, and whether commits wait in the outbox.
-- name: select_log_end
/*sqlite SELECT COALESCE(max(position), 0), 0 FROM turnlog_events */
/*postgres SELECT position, (SELECT 1 FROM turnlog_outbox LIMIT 1) IS NOT NULL FROM turnlog_log_end */

-- On SQLite, format 1 may have left a row with no tenant, which only keeps its position from being used again.
-- name: log_stretch
/*sqlite FROM turnlog_events NOT INDEXED */
/*postgres FROM turnlog_log JOIN turnlog_events USING (tenant, conversation, version, commit_id) */
WHERE position > :after AND tenant <> '' AND (:tenant = '' OR tenant = :tenant)
  AND (:any_topic = 1 OR topic IN (SELECT value FROM listed(:topics)))

-- It ends with the event that passes :room bytes. SQLite scans up to only one of two bounds, so it gets the nearer.
-- name: select_log
SELECT position, commit_id, tenant, conversation, version, topic, state, at, message
log_stretch() /*postgres AND position <= :until */ AND position <= (
    SELECT max(position) FROM (
        SELECT position, sum(size) OVER (ORDER BY position) - size AS taken
        FROM (SELECT position, event_size() AS size log_stretch() AND position <= :until ORDER BY position LIMIT :limit) AS sized
    ) AS summed WHERE taken < :room
)
ORDER BY position LIMIT :limit

-- name: select_log_mark
SELECT position, commit_id FROM /*sqlite turnlog_events */ /*postgres turnlog_log */
WHERE position <= :position ORDER BY position DESC LIMIT 1

-- The rest is for PostgreSQL alone.

-- name: lock_log_end
SELECT position FROM turnlog_log_end FOR UPDATE

-- It gives only the rows that it has deleted. On Citus, the last reader's deletions may show a moment after its lock
-- is free, and those rows must not be numbered again.
-- name: select_outbox
WITH taken AS (
    DELETE FROM turnlog_outbox WHERE number = ANY (ARRAY(SELECT number FROM turnlog_outbox ORDER BY number LIMIT :limit))
    RETURNING number, tenant, conversation, first_version, last_version, commit_id
)
SELECT * FROM taken ORDER BY number

-- name: insert_log
INSERT INTO turnlog_log (position, tenant, conversation, version, commit_id)
SELECT * FROM unnest(
    :positions::bigint[], :tenants::text[], :conversations::text[], :versions::bigint[], :commit_ids::bigint[]
)

-- name: update_log_end
UPDATE turnlog_log_end SET position = :position

-- name: delete_log_of_erased
DELETE FROM turnlog_log
WHERE tenant = :tenant AND conversation = :conversation AND position < :position AND version > 0
