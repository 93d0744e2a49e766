-- Forks, children and owners.

-- name: select_below
SELECT l.conversation, c.snapshot FROM turnlog_links AS l
/*sqlite CROSS */ JOIN turnlog_conversations AS c ON c.tenant = l.tenant AND c.conversation = l.conversation
WHERE l.tenant = :tenant AND l.to_person = 0 AND l.target = :conversation
ORDER BY l.conversation

-- One statement, so that no conversation can pass from one half to the other unseen. Each half reads its own
-- snapshots, since Citus refuses a subquery that refers to the rows of a LIMIT or a UNION.
-- name: select_of_person
SELECT conversation, snapshot FROM (
    SELECT conversation, snapshot_of_theirs() AS snapshot FROM turnlog_details AS theirs WHERE tenant = :tenant AND owner = :person
    ORDER BY last_message_at, conversation LIMIT :limit
) AS owned
UNION
SELECT conversation, snapshot FROM (
    SELECT conversation, snapshot_of_theirs() AS snapshot FROM turnlog_links AS theirs
    WHERE tenant = :tenant AND to_person = 1 AND target = :person LIMIT :limit
) AS copies
ORDER BY 1

-- name: select_of_person_after
SELECT conversation, snapshot FROM (
    SELECT conversation, snapshot_of_theirs() AS snapshot FROM turnlog_details AS theirs
    WHERE tenant = :tenant AND owner = :person AND /*sqlite + */conversation > :after
    ORDER BY /*sqlite + */conversation LIMIT :limit
) AS owned
UNION
SELECT conversation, snapshot FROM (
    SELECT conversation, snapshot_of_theirs() AS snapshot FROM turnlog_links AS theirs
    WHERE tenant = :tenant AND to_person = 1 AND target = :person AND conversation > :after
    ORDER BY conversation LIMIT :limit
) AS copies
ORDER BY 1 LIMIT :limit

-- name: select_below_after
SELECT conversation, snapshot_of_theirs() AS snapshot FROM turnlog_links AS theirs
WHERE tenant = :tenant AND to_person = 0 AND target = :conversation AND conversation > :after
ORDER BY conversation LIMIT :limit

-- name: select_snapshots
SELECT conversation, snapshot FROM turnlog_conversations
WHERE tenant = :tenant AND conversation IN (SELECT value FROM listed(:ids))

-- name: snapshot_of_theirs
(SELECT snapshot FROM turnlog_conversations WHERE tenant = :tenant AND conversation = theirs.conversation)

-- name: select_owned_with_any_label
SELECT d.conversation FROM turnlog_details AS d
WHERE d.tenant = :tenant AND d.owner = :owner
  AND EXISTS (SELECT 1 FROM listed(:labels) WHERE has_label())

-- name: lock_snapshot
SELECT snapshot FROM turnlog_conversations WHERE tenant = :tenant AND conversation = :conversation /*postgres FOR UPDATE */

-- name: select_parent
SELECT parent FROM turnlog_details
WHERE tenant = :tenant AND conversation = :conversation AND parent_created_at IS NOT NULL

-- It waits for an erasure or a redaction and holds off the next one, but no other write.
-- name: lock_head_against_removal
SELECT 1 FROM turnlog_conversations WHERE tenant = :tenant AND conversation = :conversation /*postgres FOR KEY SHARE */

-- name: select_linked_streams
SELECT tenant, conversation FROM turnlog_links

-- name: select_last_erasure
SELECT COALESCE(max(at), -1) FROM turnlog_erasures
WHERE tenant = :tenant AND conversation = :conversation AND kind = 'erasure'
