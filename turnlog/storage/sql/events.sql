-- Events for lists and pages. Each statement adds up their sizes first, and fetches no more than fits in :room bytes.
-- The event that passes :room is the last.

-- name: event_size
length(state) + COALESCE(length(message), 0)

-- name: select_state
SELECT snapshot FROM turnlog_conversations WHERE tenant = :tenant AND conversation = :conversation

-- name: select_event_page
SELECT commit_id, version, topic, state, at, message page_of_events()

-- Each item of :wanted is [conversation, version, place in the list]. Without the LIMIT, PostgreSQL expects 100 items,
-- and reads all the events of a small store.
-- name: select_events_among
SELECT w.place, w.taken + w.size >= :room, e.conversation, e.version, e.topic, e.state, e.at, e.message FROM (
    SELECT conversation, version, place, size, sum(size) OVER (ORDER BY place) - size AS taken FROM (
        SELECT w.conversation, w.version, w.place, event_size() AS size FROM (
            /*sqlite SELECT json_extract(value, '$[0]') AS conversation, json_extract(value, '$[1]') AS version,
            json_extract(value, '$[2]') AS place FROM json_each(:wanted) */
            /*postgres SELECT value->>0 AS conversation, (value->>1)::bigint AS version, (value->>2)::bigint AS place
            FROM json_array_elements(CAST(:wanted AS text)::json) LIMIT :count */
        ) AS w
        CROSS JOIN turnlog_events AS e
        WHERE e.tenant = :tenant AND e.conversation = w.conversation AND e.version = w.version
    ) AS sized
) AS w
CROSS JOIN turnlog_events AS e
WHERE w.taken < :room AND e.tenant = :tenant AND e.conversation = w.conversation AND e.version = w.version
