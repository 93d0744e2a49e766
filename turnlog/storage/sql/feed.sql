-- The live feeds. services/feeds.py explains how they leave no gap.
-- Each page is read twice: first for its sizes alone, and then `whole`, as far as fits in memory.

-- name: conversation_feed
SELECT length(state) + COALESCE(length(message), 0), version, conversation, commit_id, version, topic,
    CASE WHEN :whole = 1 THEN state END, at, CASE WHEN :whole = 1 THEN message END
FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation AND version > :version
ORDER BY version LIMIT :limit

-- A row that a restore copied holds another server's xid, and no longer its own xmin.
-- name: tenant_feed
SELECT length(state) + COALESCE(length(message), 0),
    /*sqlite position */ /*postgres xid::text::bigint AS place */, conversation, commit_id, version, topic,
    CASE WHEN :whole = 1 THEN state END, at, CASE WHEN :whole = 1 THEN message END
/*sqlite
FROM turnlog_events NOT INDEXED
WHERE tenant = :tenant AND position >= :place AND position < :horizon
  AND (position, conversation, version) > (:place, :conversation, :version)
ORDER BY position
*/
/*postgres
FROM turnlog_events
WHERE tenant = :tenant AND xid >= :place::bigint::text::xid8 AND xid < :horizon::bigint::text::xid8
  AND (xid, conversation, version) > (:place::bigint::text::xid8, :conversation, :version)
  AND (NOT :restored OR xmin = xid(xid))
ORDER BY xid, conversation, version
*/
LIMIT :limit

-- No event can still appear before the horizon. The origin changes when the rows are copied to another database.
-- name: feed_horizon
/*sqlite SELECT COALESCE(max(position), 0) + 1, '', 0 FROM turnlog_events */
/*postgres
SELECT pg_snapshot_xmin(pg_current_snapshot())::text::bigint,
    left(md5(concat_ws('.', system_identifier, xid, xmin)), 12), NOT xmin = xid(xid)
FROM turnlog_origin, pg_control_system()
*/

-- name: select_any_erasure
SELECT 1 FROM turnlog_erasures WHERE tenant = :tenant AND conversation = :conversation LIMIT 1
