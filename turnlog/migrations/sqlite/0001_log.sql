-- Times are microseconds since 1970. Only turnlog_events holds facts; conversations and calls are projections.

CREATE TABLE turnlog_events (
    position     INTEGER PRIMARY KEY,  -- the order of commits, for the feed
    tenant       TEXT    NOT NULL,
    conversation TEXT    NOT NULL,
    version      INTEGER NOT NULL,
    commit_id    INTEGER NOT NULL,     -- random, and shared by one command's events
    at           INTEGER NOT NULL,
    topic        TEXT    NOT NULL,
    state        BLOB    NOT NULL,
    message      BLOB                  -- apart from the state, so that a transcript need not parse it
) STRICT;
CREATE UNIQUE INDEX ix_turnlog_events ON turnlog_events (tenant, conversation, version);

CREATE TABLE turnlog_conversations (
    tenant        TEXT    NOT NULL,
    conversation  TEXT    NOT NULL,
    version       INTEGER NOT NULL,
    tip           INTEGER NOT NULL,    -- the last event's commit_id, which the next write must know
    created_at    INTEGER NOT NULL,
    updated_at    INTEGER NOT NULL,
    turn_id       TEXT,
    lease_until   INTEGER NOT NULL,
    resumable_for INTEGER NOT NULL,
    state         BLOB    NOT NULL,
    PRIMARY KEY (tenant, conversation)
) STRICT, WITHOUT ROWID;
CREATE INDEX ix_turnlog_conversations_new ON turnlog_conversations (tenant, created_at, conversation);
CREATE INDEX ix_turnlog_conversations_turn ON turnlog_conversations (tenant, conversation) WHERE turn_id IS NOT NULL;

CREATE TABLE turnlog_calls (
    tenant       TEXT    NOT NULL,
    conversation TEXT    NOT NULL,
    version      INTEGER NOT NULL,
    call_id      TEXT    NOT NULL,
    name         TEXT    NOT NULL,
    state        TEXT    NOT NULL,
    turn_id      TEXT,
    reason       TEXT,
    since        INTEGER NOT NULL,
    closed_at    INTEGER,
    due_at       INTEGER,              -- a waiting call's expiry, or the end of a retry's sleep
    rest         BLOB    NOT NULL,
    PRIMARY KEY (tenant, conversation, version)
) STRICT, WITHOUT ROWID;
CREATE INDEX ix_turnlog_calls_id ON turnlog_calls (tenant, conversation, call_id);
-- These two are wide, so that judging open calls and counting aborts read no row of the table.
CREATE INDEX ix_turnlog_calls_open
    ON turnlog_calls (tenant, conversation, version, state, since, due_at, turn_id, name, closed_at)
    WHERE closed_at IS NULL;
CREATE INDEX ix_turnlog_calls_aborted
    ON turnlog_calls (tenant, closed_at, conversation, version, reason, name)
    WHERE reason IS NOT NULL;

CREATE TABLE turnlog_idempotency (
    tenant       TEXT    NOT NULL,
    conversation TEXT    NOT NULL,     -- empty for a request that outlives or spans conversations
    key          TEXT    NOT NULL,
    fingerprint  BLOB    NOT NULL,
    at           INTEGER NOT NULL,
    answer       BLOB    NOT NULL,
    PRIMARY KEY (tenant, conversation, key)
) STRICT;
CREATE INDEX ix_turnlog_idempotency_at ON turnlog_idempotency (at);

CREATE TABLE turnlog_erasures (
    tenant       TEXT    NOT NULL,
    conversation TEXT    NOT NULL,
    receipt_id   TEXT    NOT NULL,
    at           INTEGER NOT NULL,
    actor        TEXT    NOT NULL,
    events       INTEGER NOT NULL,
    PRIMARY KEY (tenant, conversation, receipt_id)
) STRICT;
CREATE INDEX ix_turnlog_erasures_at ON turnlog_erasures (at);
