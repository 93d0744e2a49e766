-- Format 2 stores a conversation's state and its calls by field name.
-- then: rebuild

-- A process of format 1 names one of these two columns in every write and erasure. With the new names the database
-- refuses such a process, which would write what this format cannot read.
ALTER TABLE turnlog_conversations RENAME COLUMN state TO snapshot;
ALTER TABLE turnlog_conversations RENAME COLUMN resumable_for TO grace;

ALTER TABLE turnlog_conversations ADD COLUMN last_message_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE turnlog_conversations ADD COLUMN held_from INTEGER;  -- the version of the oldest call that the state holds
ALTER TABLE turnlog_conversations ADD COLUMN lease INTEGER NOT NULL DEFAULT 0;  -- the length of the turn's lease
ALTER TABLE turnlog_conversations ADD COLUMN cancelled INTEGER NOT NULL DEFAULT 0;
ALTER TABLE turnlog_conversations ADD COLUMN renewals INTEGER NOT NULL DEFAULT 0;  -- counts the heartbeats of jobs

ALTER TABLE turnlog_calls ADD COLUMN outcome TEXT;
ALTER TABLE turnlog_calls ADD COLUMN lease INTEGER;  -- the length of a job's own lease
ALTER TABLE turnlog_calls ADD COLUMN claim_id TEXT;
ALTER TABLE turnlog_calls ADD COLUMN renewed_at INTEGER NOT NULL DEFAULT 0;  -- a job's last heartbeat
ALTER TABLE turnlog_calls ADD COLUMN held INTEGER NOT NULL DEFAULT 0;
ALTER TABLE turnlog_calls ADD COLUMN unsettled INTEGER NOT NULL DEFAULT 0;
CREATE INDEX ix_turnlog_calls_unsettled ON turnlog_calls (tenant, conversation, version) WHERE unsettled = 1;

-- One row: when a server was last known to be up. A gap in it is an outage.
CREATE TABLE turnlog_pulse (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    at INTEGER NOT NULL
) STRICT;
