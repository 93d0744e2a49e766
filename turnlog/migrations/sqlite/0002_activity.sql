-- A projection: one row for each request to a provider, each attempt of a tool and each abort.

CREATE TABLE turnlog_activity (
    tenant             TEXT    NOT NULL,
    conversation       TEXT    NOT NULL,
    version            INTEGER NOT NULL,
    at                 INTEGER NOT NULL,
    kind               TEXT    NOT NULL,  -- provider or tool
    name               TEXT    NOT NULL,
    model              TEXT    NOT NULL,  -- empty for a tool
    turn_id            TEXT    NOT NULL,  -- empty without a turn
    call_key           TEXT    NOT NULL,  -- empty for a provider
    attempt            INTEGER NOT NULL,  -- 0 for an abort
    outcome            TEXT    NOT NULL,
    latency            INTEGER,           -- microseconds
    input_tokens       INTEGER,           -- NULL is unknown
    output_tokens      INTEGER,
    cache_read_tokens  INTEGER,
    cache_write_tokens INTEGER,
    reasoning_tokens   INTEGER,
    PRIMARY KEY (tenant, conversation, version)
) STRICT, WITHOUT ROWID;
CREATE INDEX ix_turnlog_activity_at ON turnlog_activity (tenant, at);
