-- Reconcilers' addresses, webhooks, and the queue of deliveries.

-- name: upsert_reconciler
INSERT INTO turnlog_reconcilers (tenant, tool, url, secret) VALUES (:tenant, :tool, :url, :secret)
ON CONFLICT (tenant, tool) DO UPDATE SET url = excluded.url, secret = excluded.secret

-- name: list_reconcilers
SELECT tenant, tool, url, secret FROM turnlog_reconcilers ORDER BY tenant, tool

-- name: delete_reconciler
DELETE FROM turnlog_reconcilers WHERE tenant = :tenant AND tool = :tool

-- name: insert_webhook
INSERT INTO turnlog_webhooks (id, tenant, url, secret, types, with_content, position)
VALUES (:id, :tenant, :url, :secret, :types, :with_content, :position)

-- With an empty :webhook, all of them.
-- name: list_webhooks
SELECT id, tenant, url, secret, types, with_content, position, disabled, paused_until, failures, unavailable, probe_at
FROM turnlog_webhooks WHERE :webhook IN ('', id) ORDER BY tenant, id

-- Whatever changes a webhook's queue locks its row first. Else a delivery could be queued behind one that is just
-- being finished, and never fall due.
-- name: lock_webhook
SELECT disabled, paused_until, failures, unavailable, probe_at FROM turnlog_webhooks WHERE id = :webhook
/*postgres FOR UPDATE */

-- name: update_standing
UPDATE turnlog_webhooks
SET disabled = :disabled, paused_until = :paused_until, failures = :failures, unavailable = :unavailable,
    probe_at = :probe_at
WHERE id = :webhook

-- name: delete_webhook
DELETE FROM turnlog_webhooks WHERE id = :webhook

-- name: delete_deliveries
DELETE FROM turnlog_deliveries WHERE webhook = :webhook

-- Of two processes that read the same stretch of the log, only one gets to queue it.
-- name: advance_webhook
UPDATE turnlog_webhooks SET position = :position WHERE id = :webhook AND position = :after

-- The version of the last Forked event in a commit. Only a conversation's first commit can have one.
-- name: select_fork_version
SELECT COALESCE(max(version), 0) FROM turnlog_events
WHERE tenant = :tenant AND conversation = :conversation AND commit_id = :commit_id
  AND topic IN (SELECT value FROM listed(:topics))

-- Each item of :deliveries is [conversation, position, version, commit id].
-- name: insert_deliveries
INSERT INTO turnlog_deliveries (webhook, conversation, position, version, commit_id, queued_at, due_at, attempts)
/*sqlite
SELECT :webhook, json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]'),
    json_extract(value, '$[3]'), :now, :never, 0
FROM json_each(:deliveries)
*/
/*postgres
SELECT CAST(:webhook AS text), value->>0, (value->>1)::bigint, (value->>2)::bigint, (value->>3)::bigint,
    CAST(:now AS bigint), CAST(:never AS bigint), 0
FROM json_array_elements(CAST(:deliveries AS text)::json)
*/

-- Only the oldest delivery of a conversation is ever due, which keeps each conversation in order.
-- name: release_new_deliveries
UPDATE turnlog_deliveries AS d SET due_at = :now
WHERE webhook = :webhook
  AND conversation /*sqlite IN */ /*postgres = ANY (ARRAY */ (SELECT value FROM listed(:conversations)) /*postgres ) */
  AND position > :after AND position = (
    SELECT min(position) FROM turnlog_deliveries WHERE webhook = d.webhook AND conversation = d.conversation
  )

-- name: release_next_delivery
UPDATE turnlog_deliveries SET due_at = :now
WHERE webhook = :webhook AND conversation = :conversation AND due_at = :never AND position = (
    SELECT min(position) FROM turnlog_deliveries WHERE webhook = :webhook AND conversation = :conversation
)

-- name: select_any_due
SELECT 1 FROM turnlog_webhooks WHERE id = :webhook AND disabled = 0 AND paused_until <= :now AND (
    EXISTS (SELECT 1 FROM turnlog_deliveries WHERE webhook = :webhook AND attempts = 0 AND due_at <= :now)
    OR EXISTS (SELECT 1 FROM turnlog_deliveries WHERE webhook = :webhook AND attempts > 0 AND due_at <= :now)
)

-- name: select_oldest_untried
SELECT webhook, conversation, position, version, commit_id, attempts, sent_as FROM turnlog_deliveries
WHERE webhook = :webhook AND attempts = 0 AND due_at <= :now ORDER BY due_at, position LIMIT :limit

-- name: select_newest_untried
SELECT webhook, conversation, position, version, commit_id, attempts, sent_as FROM turnlog_deliveries
WHERE webhook = :webhook AND attempts = 0 AND due_at <= :now ORDER BY due_at DESC, position DESC LIMIT :limit

-- What has just failed for the first time comes before what keeps failing.
-- name: select_due_retries
SELECT webhook, conversation, position, version, commit_id, attempts, sent_as FROM turnlog_deliveries
WHERE webhook = :webhook AND attempts > 0 AND due_at <= :now ORDER BY attempts, due_at DESC LIMIT :limit

-- A claim puts the next attempt off. So if its process dies, the delivery falls due again by itself.
-- name: claim_delivery
UPDATE turnlog_deliveries SET due_at = :due_at, attempts = attempts + 1
WHERE webhook = :webhook AND conversation = :conversation AND position = :position

-- name: postpone_delivery
UPDATE turnlog_deliveries SET due_at = :due_at, error = :error
WHERE webhook = :webhook AND conversation = :conversation AND position = :position AND attempts = :attempts

-- name: delete_delivery
DELETE FROM turnlog_deliveries WHERE webhook = :webhook AND conversation = :conversation AND position = :position

-- name: gauge_deliveries
SELECT webhook, count(*), min(queued_at) FROM turnlog_deliveries GROUP BY webhook

-- name: count_untried
SELECT count(*) FROM turnlog_deliveries WHERE webhook = :webhook AND attempts = 0 AND due_at < :never

-- name: select_delivery_error
SELECT error FROM turnlog_deliveries WHERE webhook = :webhook AND error IS NOT NULL ORDER BY position LIMIT 1
