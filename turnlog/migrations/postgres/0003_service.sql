-- A revoked key keeps its row: once any key has existed, the service never opens again without one.
CREATE TABLE turnlog_keys (
    id         TEXT   NOT NULL PRIMARY KEY,
    tenant     TEXT   NOT NULL COLLATE "C",
    role       TEXT   NOT NULL,
    name       TEXT   NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT,
    digest     BYTEA  NOT NULL UNIQUE  -- SHA-256 of the secret
);

-- One row, which every reaper writes.
CREATE TABLE turnlog_sweeps (
    id            INTEGER PRIMARY KEY CHECK (id = 1),
    at            BIGINT NOT NULL,
    failed        BIGINT NOT NULL,
    aborted_total BIGINT NOT NULL      -- by all sweeps so far
);

-- One row, never changed. Its xid is its own xmin until a restore copies it, which is how the feed can tell.
CREATE TABLE turnlog_origin (xid XID8 NOT NULL PRIMARY KEY);
INSERT INTO turnlog_origin VALUES (pg_current_xact_id());

CREATE INDEX ix_turnlog_calls_aborted_by_id ON turnlog_calls (tenant, conversation, version) WHERE reason IS NOT NULL;
