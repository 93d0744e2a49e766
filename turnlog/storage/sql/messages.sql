-- Pages of messages, and their branches.

-- :spans is a JSON object, from the first version of each span to its last.
-- name: message_spans
(
    SELECT CAST(key AS BIGINT) AS first, CAST(value AS BIGINT) AS last
    FROM /*sqlite json_each(:spans) */ /*postgres json_each_text(CAST(:spans AS text)::json) */
) AS span

-- name: appended_messages
FROM turnlog_events WHERE tenant = :tenant AND conversation = :conversation AND topic LIKE 'MessageAppended._'

-- An outline is a message's event without the message, that message's size, and the edit that withheld it. These give
-- the first :each of every span, and :limit in all. The two that use this close its bracket.
-- name: outlines_in_spans
SELECT span.first, length(e.message) AS size, (
    SELECT version FROM turnlog_message_marks
    WHERE tenant = :tenant AND conversation = :conversation AND message_version = e.version AND kind = 'withheld'
) AS withheld_by, e.version, e.topic, e.state, e.at
FROM message_spans()
CROSS JOIN /*sqlite turnlog_events AS e ON e.position IN (SELECT position */ /*postgres LATERAL (SELECT * */
    appended_messages() AND version BETWEEN span.first AND span.last

-- name: select_outlines
outlines_in_spans() ORDER BY version LIMIT :each) /*postgres AS e */ ORDER BY e.version LIMIT :limit

-- name: select_outlines_backwards
outlines_in_spans() ORDER BY version DESC LIMIT :each) /*postgres AS e */ ORDER BY e.version DESC LIMIT :limit

-- The calls that the messages in `outlines` made. A call's event comes after its own message, and before the next one
-- in the log. A rewind can fall between. The order keeps PostgreSQL to the index by version.
-- name: calls_of_outlines
SELECT call_columns(k) FROM (SELECT min(version) AS first, max(version) AS last FROM outlines GROUP BY outlines.first) AS run
CROSS JOIN /*sqlite turnlog_calls AS k ON */ /*postgres LATERAL (SELECT * FROM turnlog_calls AS k WHERE */
    k.tenant = :tenant AND k.conversation = :conversation AND k.version > run.first AND k.version < COALESCE(
        (SELECT version appended_messages() AND version > run.last ORDER BY version LIMIT 1), :no_limit
    )
    /*postgres ORDER BY k.version) AS k */

-- name: select_outlined_calls
WITH outlines AS (select_outlines()) calls_of_outlines()

-- name: select_outlined_calls_backwards
WITH outlines AS (select_outlines_backwards()) calls_of_outlines()

-- :places is a JSON object, from each version to the place on a page of the message that it belongs to. This gives
-- those events and the ones that marked them, place by place, until a place has passed :room bytes. Of the others it
-- gives only the place. Its subqueries keep both planners to one look-up for each version.
-- name: select_contents
WITH asked AS (
    SELECT CAST(key AS BIGINT) AS version, CAST(value AS BIGINT) AS place
    FROM /*sqlite json_each(:places) */ /*postgres json_each_text(CAST(:places AS text)::json) */
), marked AS MATERIALIZED (
    SELECT (
        SELECT m.version FROM turnlog_message_marks AS m
        WHERE m.tenant = :tenant AND m.conversation = :conversation AND m.message_version = asked.version
          AND m.kind = kinds.kind
    ) AS version, place
    FROM asked CROSS JOIN (SELECT 'annotated' AS kind UNION ALL SELECT 'withheld') AS kinds
), sized AS MATERIALIZED (
    SELECT version, min(place) AS place, COALESCE((
        SELECT event_size() FROM turnlog_events AS e
        WHERE e.tenant = :tenant AND e.conversation = :conversation AND e.version = wanted.version
    ), 0) AS size
    FROM (SELECT * FROM asked UNION ALL SELECT * FROM marked) AS wanted WHERE version > 0 GROUP BY version
)
SELECT w.place, w.fits, e.version, e.topic, e.state, e.at, e.message FROM (
    SELECT version, place, sum(size) OVER (ORDER BY place) - sum(size) OVER (PARTITION BY place) < :room AS fits FROM sized
) AS w
LEFT JOIN /*sqlite turnlog_events AS e ON */ /*postgres LATERAL (SELECT * FROM turnlog_events AS e WHERE */
    w.fits AND e.tenant = :tenant AND e.conversation = :conversation AND e.version = w.version
    /*postgres LIMIT 1) AS e ON true */

-- Given IN, PostgreSQL may read the whole conversation, and join it to the list.
-- name: select_marks_at
SELECT message_version, kind, version FROM turnlog_message_marks
WHERE tenant = :tenant AND conversation = :conversation
  AND message_version /*sqlite IN */ /*postgres = ANY (ARRAY */ (SELECT CAST(value AS BIGINT) FROM listed(:versions)) /*postgres ) */

-- name: select_withheld_after
SELECT message_version FROM turnlog_message_marks
WHERE tenant = :tenant AND conversation = :conversation AND message_version > :after AND kind = 'withheld'

-- name: select_calls_between
SELECT call_columns() FROM turnlog_calls
WHERE tenant = :tenant AND conversation = :conversation AND version >= :first AND version <= :last
ORDER BY version

-- name: select_rewinds_backwards
SELECT version, to_version, restores FROM turnlog_rewinds
WHERE tenant = :tenant AND conversation = :conversation AND version >= :first AND version <= :last
ORDER BY version DESC LIMIT :limit
