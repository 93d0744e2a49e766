-- Times are microseconds since 1970. Only turnlog_events holds facts; conversations and calls are projections.
-- Payloads are bytea, because jsonb refuses NUL and reorders keys. Ids sort by their bytes, as in SQLite.

CREATE TABLE turnlog_events (
    xid          XID8    NOT NULL DEFAULT pg_current_xact_id(),  -- the feed's order, which takes no lock
    tenant       TEXT    NOT NULL COLLATE "C",
    conversation TEXT    NOT NULL COLLATE "C",
    version      BIGINT  NOT NULL,
    commit_id    BIGINT  NOT NULL,     -- random, and shared by one command's events
    at           BIGINT  NOT NULL,
    topic        TEXT    NOT NULL,
    state        BYTEA   NOT NULL,
    message      BYTEA,                -- apart from the state, so that a transcript need not parse it
    PRIMARY KEY (tenant, conversation, version)
);
CREATE INDEX ix_turnlog_events_feed ON turnlog_events (tenant, xid);

CREATE TABLE turnlog_conversations (
    tenant        TEXT    NOT NULL COLLATE "C",
    conversation  TEXT    NOT NULL COLLATE "C",
    version       BIGINT  NOT NULL,
    tip           BIGINT  NOT NULL,    -- the last event's commit_id, which the next write must know
    created_at    BIGINT  NOT NULL,
    updated_at    BIGINT  NOT NULL,
    turn_id       TEXT,
    lease_until   BIGINT  NOT NULL,
    resumable_for BIGINT  NOT NULL,
    state         BYTEA   NOT NULL,
    PRIMARY KEY (tenant, conversation)
) WITH (fillfactor = 70);  -- room for updates that touch no index
CREATE INDEX ix_turnlog_conversations_new ON turnlog_conversations (tenant, created_at, conversation);
CREATE INDEX ix_turnlog_conversations_turn ON turnlog_conversations (tenant, conversation) WHERE turn_id IS NOT NULL;

CREATE TABLE turnlog_calls (
    tenant       TEXT    NOT NULL COLLATE "C",
    conversation TEXT    NOT NULL COLLATE "C",
    version      BIGINT  NOT NULL,
    call_id      TEXT    NOT NULL COLLATE "C",
    name         TEXT    NOT NULL,
    state        TEXT    NOT NULL,
    turn_id      TEXT,
    reason       TEXT,
    since        BIGINT  NOT NULL,
    closed_at    BIGINT ,
    due_at       BIGINT ,              -- a waiting call's expiry, or the end of a retry's sleep
    rest         BYTEA   NOT NULL,
    PRIMARY KEY (tenant, conversation, version)
);
CREATE INDEX ix_turnlog_calls_id ON turnlog_calls (tenant, conversation, call_id);
CREATE INDEX ix_turnlog_calls_open ON turnlog_calls (tenant, conversation, version) WHERE closed_at IS NULL;
CREATE INDEX ix_turnlog_calls_aborted ON turnlog_calls (tenant, closed_at) WHERE reason IS NOT NULL;

CREATE TABLE turnlog_idempotency (
    tenant       TEXT    NOT NULL COLLATE "C",
    conversation TEXT    NOT NULL COLLATE "C",  -- empty for a request that outlives or spans conversations
    key          TEXT    NOT NULL COLLATE "C",
    fingerprint  BYTEA   NOT NULL,
    at           BIGINT  NOT NULL,
    answer       BYTEA   NOT NULL,
    PRIMARY KEY (tenant, conversation, key)
);
CREATE INDEX ix_turnlog_idempotency_at ON turnlog_idempotency (at);

CREATE TABLE turnlog_erasures (
    tenant       TEXT    NOT NULL COLLATE "C",
    conversation TEXT    NOT NULL COLLATE "C",
    receipt_id   TEXT    NOT NULL,
    at           BIGINT  NOT NULL,
    actor        TEXT    NOT NULL,
    events       BIGINT  NOT NULL,
    PRIMARY KEY (tenant, conversation, receipt_id)
);
CREATE INDEX ix_turnlog_erasures_at ON turnlog_erasures (at);
