-- Keys, and converting a database. See storage/encryption/.

-- name: select_encryption
SELECT store_id, standing FROM turnlog_encryption

-- name: lock_encryption
SELECT standing FROM turnlog_encryption /*postgres FOR UPDATE */

-- name: insert_encryption
INSERT INTO turnlog_encryption (id, store_id, standing) VALUES (1, :store_id, :standing) ON CONFLICT DO NOTHING

-- name: update_encryption
UPDATE turnlog_encryption SET standing = :standing

-- name: select_any_row
SELECT 1 WHERE EXISTS (SELECT 1 FROM turnlog_events) OR EXISTS (SELECT 1 FROM turnlog_idempotency)

-- name: select_key_marks
SELECT (
    SELECT substr(state, 1, 12) FROM turnlog_events WHERE tenant = :tenant AND conversation = :conversation AND version = 1
), (
    SELECT substr(snapshot, 1, 12) FROM turnlog_conversations WHERE tenant = :tenant AND conversation = :conversation
)

-- name: select_conversation_keys
SELECT conversation, key_id, wrapped FROM turnlog_conversation_keys
WHERE tenant = :tenant
  AND conversation /*sqlite IN */ /*postgres = ANY (ARRAY */ (SELECT value FROM listed(:conversations)) /*postgres ) */

-- name: that_key
WHERE tenant = :tenant AND conversation = :conversation AND key_id = :key_id

-- name: delete_conversation_key
DELETE FROM turnlog_conversation_keys that_key()

-- name: destroy_conversation_key
UPDATE turnlog_conversation_keys SET wrapped = NULL that_key()

-- A key that was destroyed meanwhile stays so.
-- name: rewrap_key
UPDATE turnlog_conversation_keys SET wrapped = :wrapped that_key() AND wrapped = :old

-- name: keys_after
FROM turnlog_conversation_keys WHERE (tenant, conversation, key_id) > (:tenant, :conversation, :key_id)

-- name: select_keys_to_rewrap
SELECT tenant, conversation, key_id, wrapped keys_after() AND substr(wrapped, 1, 12) <> :master
ORDER BY tenant, conversation, key_id LIMIT :limit

-- name: select_destroyed_keys
SELECT tenant, conversation, key_id keys_after() AND wrapped IS NULL ORDER BY tenant, conversation, key_id LIMIT :limit

-- name: insert_doomed_key
INSERT INTO turnlog_doomed_keys (tenant, conversation, key_id) VALUES (:tenant, :conversation, :key_id)
ON CONFLICT DO NOTHING

-- name: select_doomed_keys
SELECT tenant, conversation, key_id FROM turnlog_doomed_keys LIMIT :limit

-- name: delete_doomed_key
DELETE FROM turnlog_doomed_keys that_key()

-- name: select_clear_heads
SELECT tenant, conversation FROM turnlog_conversations
WHERE (tenant, conversation) > (:tenant, :conversation) AND substr(snapshot, 1, 4) <> :magic
ORDER BY tenant, conversation LIMIT :limit

-- The records of erasures, and logs that have lost their head. On SQLite, format 1 may have left a row with no tenant.
-- name: select_clear_events
SELECT DISTINCT tenant, conversation FROM turnlog_events
WHERE (tenant, conversation) > (:tenant, :conversation) AND tenant <> '' AND version <= 1 AND substr(state, 1, 4) <> :magic
ORDER BY tenant, conversation LIMIT :limit

-- name: select_clear_answers
SELECT DISTINCT tenant, conversation FROM turnlog_idempotency
WHERE (tenant, conversation) > (:tenant, :conversation) AND substr(answer, 1, 4) <> :magic
ORDER BY tenant, conversation LIMIT :limit

-- name: update_snapshot
UPDATE turnlog_conversations SET snapshot = :snapshot WHERE tenant = :tenant AND conversation = :conversation

-- name: select_chunk_turns
SELECT DISTINCT turn FROM turnlog_chunks WHERE tenant = :tenant AND conversation = :conversation

-- name: take_attachment
DELETE FROM turnlog_attachments WHERE tenant = :tenant AND conversation = :conversation AND digest = :digest
RETURNING digest, file

-- name: update_webhook_secret
UPDATE turnlog_webhooks SET secret = :secret WHERE id = :id

-- name: delete_all_renderings
DELETE FROM turnlog_renderings

-- name: delete_all_search_entries
DELETE FROM turnlog_search_entries

-- name: delete_all_search_progress
DELETE FROM turnlog_search_progress
