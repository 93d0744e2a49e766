-- Pages of messages, and their branches.

-- An outline is a message's event without the message, and that message's size.
-- name: select_outlines
SELECT length(message), version, topic, state, at FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation AND version >= :first AND version <= :last
  AND topic LIKE 'MessageAppended._'
ORDER BY version LIMIT :limit

-- name: select_outlines_backwards
SELECT length(message), version, topic, state, at FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation AND version >= :first AND version <= :last
  AND topic LIKE 'MessageAppended._'
ORDER BY version DESC LIMIT :limit

-- Given IN, PostgreSQL may read the whole conversation, and join it to the list.
-- name: select_sizes_at
SELECT version, length(state) + COALESCE(length(message), 0) FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation
  AND version /*sqlite IN */ /*postgres = ANY (ARRAY */ (SELECT CAST(value AS BIGINT) FROM listed(:versions)) /*postgres ) */

-- name: select_marks_at
SELECT message_version, kind, version FROM turnlog_message_marks
WHERE tenant = :tenant AND conversation = :conversation
  AND message_version /*sqlite IN */ /*postgres = ANY (ARRAY */ (SELECT CAST(value AS BIGINT) FROM listed(:versions)) /*postgres ) */

-- name: select_calls_between
SELECT call_columns() FROM turnlog_calls
WHERE tenant = :tenant AND conversation = :conversation AND version >= :first AND version <= :last
ORDER BY version

-- name: select_rewinds_within
SELECT version, to_version, restores FROM turnlog_rewinds
WHERE tenant = :tenant AND conversation = :conversation AND version >= :first AND version <= :last
ORDER BY version LIMIT :limit

-- name: select_rewinds_backwards
SELECT version, to_version, restores FROM turnlog_rewinds
WHERE tenant = :tenant AND conversation = :conversation AND version >= :first AND version <= :last
ORDER BY version DESC LIMIT :limit

-- name: select_rewinds_into
SELECT version, to_version, restores FROM turnlog_rewinds /*sqlite INDEXED BY ix_turnlog_rewinds_target */
WHERE tenant = :tenant AND conversation = :conversation AND to_version >= :first AND to_version <= :last
ORDER BY to_version DESC, version DESC LIMIT :limit

-- name: select_rewind_targets
SELECT DISTINCT to_version FROM turnlog_rewinds /*sqlite INDEXED BY ix_turnlog_rewinds_target */
WHERE tenant = :tenant AND conversation = :conversation AND to_version >= :first AND to_version <= :last
