-- A revoked key keeps its row: once any key has existed, the service never opens again without one.
CREATE TABLE turnlog_keys (
    id         TEXT    NOT NULL PRIMARY KEY,
    tenant     TEXT    NOT NULL,
    role       TEXT    NOT NULL,
    name       TEXT    NOT NULL,
    created_at INTEGER NOT NULL,
    revoked_at INTEGER,
    digest     BLOB    NOT NULL UNIQUE  -- SHA-256 of the secret
) STRICT;

-- One row, which every reaper writes.
CREATE TABLE turnlog_sweeps (
    id            INTEGER PRIMARY KEY CHECK (id = 1),
    at            INTEGER NOT NULL,
    failed        INTEGER NOT NULL,
    aborted_total INTEGER NOT NULL      -- by all sweeps so far
) STRICT;

CREATE INDEX ix_turnlog_calls_aborted_by_id ON turnlog_calls (tenant, conversation, version) WHERE reason IS NOT NULL;
