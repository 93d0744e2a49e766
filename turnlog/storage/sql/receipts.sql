-- The receipts of erasures and redactions.

-- name: select_receipts
SELECT tenant, conversation, receipt_id, at, actor, events, kind FROM turnlog_erasures
WHERE (tenant, conversation, receipt_id) > (:tenant, :conversation, :receipt_id) AND tenant <= :last_tenant
ORDER BY tenant, conversation, receipt_id LIMIT :limit
