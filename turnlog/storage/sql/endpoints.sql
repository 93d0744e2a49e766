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

-- name: list_webhooks
SELECT id, tenant, url, secret, types, with_content, position FROM turnlog_webhooks ORDER BY tenant, id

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

-- name: insert_delivery
INSERT INTO turnlog_deliveries (webhook, conversation, position, version, commit_id, queued_at, due_at, attempts)
VALUES (:webhook, :conversation, :position, :version, :commit_id, :now, :now, 0)

-- Only the oldest delivery of a conversation may be sent, which keeps each conversation in order.
-- name: select_due_deliveries
SELECT webhook, conversation, position, version, commit_id, attempts FROM turnlog_deliveries AS d
WHERE webhook = :webhook AND due_at <= :now AND NOT EXISTS (
    SELECT 1 FROM turnlog_deliveries AS earlier
    WHERE earlier.webhook = d.webhook AND earlier.conversation = d.conversation AND earlier.position < d.position
)
ORDER BY due_at, position LIMIT :limit

-- name: select_first_delivery
SELECT webhook, conversation, position, version, commit_id, attempts FROM turnlog_deliveries
WHERE webhook = :webhook AND conversation = :conversation ORDER BY position LIMIT 1

-- A claim puts the next attempt off. So if its process dies, the delivery falls due again by itself.
-- name: claim_delivery
UPDATE turnlog_deliveries SET due_at = :due_at, attempts = attempts + 1
WHERE webhook = :webhook AND conversation = :conversation AND position = :position AND attempts = :attempts
  AND due_at <= :now

-- name: postpone_delivery
UPDATE turnlog_deliveries SET due_at = :due_at, error = :error
WHERE webhook = :webhook AND conversation = :conversation AND position = :position AND attempts = :attempts

-- name: delete_delivery
DELETE FROM turnlog_deliveries WHERE webhook = :webhook AND conversation = :conversation AND position = :position

-- name: gauge_deliveries
SELECT webhook, count(*), min(queued_at) FROM turnlog_deliveries GROUP BY webhook

-- name: count_deliveries
SELECT count(*) FROM turnlog_deliveries WHERE webhook = :webhook

-- name: select_delivery_error
SELECT error FROM turnlog_deliveries WHERE webhook = :webhook AND error IS NOT NULL ORDER BY position LIMIT 1
