-- Finding a call by its idempotency key, and listing what is known of aborted calls. See projections/calls.py.
-- then: rebuild select_streams_with_calls
ALTER TABLE turnlog_calls ADD COLUMN idempotency_key TEXT;
ALTER TABLE turnlog_calls ADD COLUMN known TEXT;
ALTER TABLE turnlog_calls ADD COLUMN settled_at INTEGER;
CREATE INDEX ix_turnlog_calls_key ON turnlog_calls (idempotency_key);
CREATE INDEX ix_turnlog_calls_settled ON turnlog_calls (tenant, settled_at) WHERE settled_at IS NOT NULL;
