-- Finding a call by its idempotency key, and listing what is known of aborted calls. See projections/calls.py.
-- Only a settled call needs its events. The others' rows are completed by storage/upgrade.py.
-- then: rebuild select_streams_with_acts
ALTER TABLE turnlog_calls ADD COLUMN key_prefix BIGINT;
ALTER TABLE turnlog_calls ADD COLUMN known TEXT;
ALTER TABLE turnlog_calls ADD COLUMN settled_at BIGINT;
CREATE INDEX ix_turnlog_calls_key ON turnlog_calls (key_prefix);
CREATE INDEX ix_turnlog_calls_settled ON turnlog_calls (tenant, settled_at) WHERE settled_at IS NOT NULL;
