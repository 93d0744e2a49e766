-- The search index. See services/search/indexer.py.

-- name: select_search_place
SELECT reached, round FROM turnlog_search_progress WHERE tenant = :tenant AND conversation = ''

-- name: select_search_progress
SELECT c.conversation, c.tip, c.snapshot, p.reached, p.owner FROM turnlog_conversations AS c
LEFT JOIN turnlog_search_progress AS p ON p.tenant = c.tenant AND p.conversation = c.conversation
WHERE c.tenant = :tenant
  AND c.conversation /*sqlite IN */ /*postgres = ANY (ARRAY */ (SELECT value FROM listed(:conversations)) /*postgres ) */

-- name: select_searching_tenants
SELECT tenant FROM turnlog_search_progress WHERE conversation = '' ORDER BY reached

-- name: start_search
INSERT INTO turnlog_search_progress VALUES (:tenant, '', 0, '', 0) ON CONFLICT DO NOTHING

-- A process without a key must not index an encrypted store: its terms could be checked, and would match no search.
-- name: claim_search_round
UPDATE turnlog_search_progress SET round = round + 1 WHERE tenant = :tenant AND conversation = '' AND round = :round
  AND (/*encrypted 1 = 1 OR */ NOT EXISTS (SELECT 1 FROM turnlog_encryption))

-- Each item of :progress is [conversation, reached, owner].
-- name: put_search_progress
INSERT INTO turnlog_search_progress (tenant, conversation, reached, owner, round)
/*sqlite
SELECT :tenant, json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]'), 0
FROM json_each(:progress) WHERE true
*/
/*postgres
SELECT CAST(:tenant AS text), value->>0, (value->>1)::bigint, value->>2, 0
FROM json_array_elements(CAST(:progress AS text)::json)
*/
ON CONFLICT (tenant, conversation) DO UPDATE SET reached = excluded.reached, owner = excluded.owner

-- This lock and the next exclude each other, and the first lets appends through.
-- name: share_head_for_search
SELECT tip FROM turnlog_conversations WHERE tenant = :tenant AND conversation = :conversation
/*postgres FOR KEY SHARE SKIP LOCKED */

-- name: select_rewrite_since
SELECT 1 FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation AND version > :version
  AND (topic LIKE 'Redacted._' OR topic LIKE 'MessagesReplaced._')
LIMIT 1

-- name: delete_search_progress
DELETE FROM turnlog_search_progress WHERE tenant = :tenant AND conversation = :conversation

-- name: delete_search_entries
DELETE FROM turnlog_search_entries WHERE tenant = :tenant AND conversation = :conversation

-- name: delete_search_entry
DELETE FROM turnlog_search_entries WHERE tenant = :tenant AND conversation = :conversation AND version = :version

-- Each item of :entries is [conversation, version, the version of its event, that event's time, terms].
-- name: insert_search_entries
INSERT INTO turnlog_search_entries (tenant, conversation, version, recency, terms)
/*sqlite
SELECT e.tenant, e.conversation, json_extract(value, '$[1]'), e.position, json_extract(value, '$[4]')
FROM json_each(:entries) CROSS JOIN turnlog_events AS e
WHERE e.tenant = :tenant AND e.conversation = json_extract(value, '$[0]') AND e.version = json_extract(value, '$[2]')
ORDER BY e.position
*/
/*postgres
SELECT CAST(:tenant AS text), value->>0, (value->>1)::bigint, (value->>3)::bigint,
    array_to_tsvector(string_to_array(value->>4, ' '))
FROM json_array_elements(CAST(:entries AS text)::json)
*/

-- The newest entries whose terms meet a condition such as `a & ( b | c ) & ! d`.
-- FTS5 gives them in that order. GIN gives all of them, in no order.
-- name: select_search_matches
/*sqlite
SELECT e.recency, e.conversation, e.version
FROM turnlog_search_terms AS t CROSS JOIN turnlog_search_entries AS e ON e.recency = t.rowid
WHERE turnlog_search_terms MATCH replace(replace(replace(:condition, '& !', 'NOT'), '&', 'AND'), '|', 'OR')
  AND t.rowid < :recency AND e.tenant = :tenant
ORDER BY t.rowid DESC LIMIT :limit
*/
/*postgres
WITH matches AS MATERIALIZED (
    SELECT tenant, recency, conversation, version FROM turnlog_search_entries
    WHERE terms @@ CAST(:condition AS text)::tsquery
)
SELECT recency, conversation, version FROM matches
WHERE tenant = :tenant AND (recency, conversation, version) < (:recency, :conversation, :version)
ORDER BY recency DESC, conversation DESC, version DESC LIMIT :limit
*/

-- So on PostgreSQL, a common word is first looked for among the newest entries.
-- name: select_recent_search_matches
SELECT recency, conversation, version FROM (
    SELECT recency, conversation, version, terms FROM turnlog_search_entries
    WHERE tenant = :tenant AND (recency, conversation, version) < (:recency, :conversation, :version)
    ORDER BY recency DESC, conversation DESC, version DESC LIMIT :among
) AS recent
WHERE terms @@ (SELECT CAST(:condition AS text)::tsquery)
ORDER BY recency DESC, conversation DESC, version DESC LIMIT :limit

-- What it takes to check matches, each of which is [conversation, version]. The message is left out where it is
-- large or was withheld. Without the LIMIT, PostgreSQL expects 100 matches, and reads all the events of a small store.
-- With a join to the conversations, it reads all of a conversation for each match until the tables have statistics.
-- name: select_search_candidates
SELECT w.conversation, w.version,
    (SELECT snapshot FROM turnlog_conversations AS c WHERE c.tenant = e.tenant AND c.conversation = e.conversation) AS snapshot,
    EXISTS (SELECT 1 FROM turnlog_rewinds AS r WHERE r.tenant = e.tenant AND r.conversation = e.conversation),
    COALESCE(length(e.message), 0) + COALESCE((
        SELECT length(edit.state) FROM turnlog_events AS edit
        WHERE edit.tenant = e.tenant AND edit.conversation = e.conversation AND edit.version = m.version
    ), 0),
    e.version, e.topic, e.state, e.at, CASE WHEN length(e.message) < 65536 AND m.version IS NULL THEN e.message END AS message
FROM (
    /*sqlite SELECT json_extract(value, '$[0]') AS conversation, json_extract(value, '$[1]') AS version
    FROM json_each(:matches) */
    /*postgres SELECT value->>0 AS conversation, (value->>1)::bigint AS version
    FROM json_array_elements(CAST(:matches AS text)::json) LIMIT :count */
) AS w
CROSS JOIN turnlog_events AS e
LEFT JOIN turnlog_message_marks AS m
    ON m.tenant = e.tenant AND m.conversation = e.conversation AND m.message_version = e.version AND m.kind = 'withheld'
WHERE e.tenant = :tenant AND e.conversation = w.conversation AND e.version = CASE WHEN w.version = 0 THEN 1 ELSE w.version END

-- The rest is for SQLite alone. FTS5 only marks what is deleted, until a merge of all its segments drops it.

-- name: create_search_terms
CREATE VIRTUAL TABLE IF NOT EXISTS turnlog_search_terms USING fts5(
    terms, content = turnlog_search_entries, content_rowid = recency, tokenize = ascii, detail = none, columnsize = 0
);
-- Small pages let a search skip through a common word's entries, where it would else step through them.
INSERT INTO turnlog_search_terms (turnlog_search_terms, rank) VALUES ('pgsz', 250);
CREATE TABLE IF NOT EXISTS turnlog_search_merge (id INTEGER PRIMARY KEY, due INTEGER, running INTEGER) STRICT;
INSERT OR IGNORE INTO turnlog_search_merge VALUES (1, 0, 0);
CREATE TRIGGER IF NOT EXISTS turnlog_search_added AFTER INSERT ON turnlog_search_entries BEGIN
    INSERT INTO turnlog_search_terms (rowid, terms) VALUES (new.recency, new.terms);
END;
CREATE TRIGGER IF NOT EXISTS turnlog_search_deleted AFTER DELETE ON turnlog_search_entries BEGIN
    INSERT INTO turnlog_search_terms (turnlog_search_terms, rowid, terms) VALUES ('delete', old.recency, old.terms);
    UPDATE turnlog_search_merge SET due = 1 WHERE due = 0;
END;

-- name: drop_search_terms
DROP TRIGGER IF EXISTS turnlog_search_added;
DROP TRIGGER IF EXISTS turnlog_search_deleted;
DROP TABLE IF EXISTS turnlog_search_terms;

-- name: select_search_merge
SELECT due, running, total_changes() FROM turnlog_search_merge

-- name: update_search_merge
UPDATE turnlog_search_merge SET due = :due, running = :running

-- A negative number of pages begins a merge of all segments, and a positive one goes on with it.
-- name: merge_search_terms
INSERT INTO turnlog_search_terms (turnlog_search_terms, rank) VALUES ('merge', :pages)
