-- A projection: one row for each request to a provider, each attempt of a tool and each abort.

CREATE TABLE turnlog_activity (
    tenant             TEXT    NOT NULL COLLATE "C",
    conversation       TEXT    NOT NULL COLLATE "C",
    version            BIGINT  NOT NULL,
    at                 BIGINT  NOT NULL,
    kind               TEXT    NOT NULL COLLATE "C",  -- provider or tool
    name               TEXT    NOT NULL COLLATE "C",
    model              TEXT    NOT NULL COLLATE "C",  -- empty for a tool
    turn_id            TEXT    NOT NULL COLLATE "C",  -- empty without a turn
    call_key           TEXT    NOT NULL COLLATE "C",  -- empty for a provider
    attempt            BIGINT  NOT NULL,              -- 0 for an abort
    outcome            TEXT    NOT NULL COLLATE "C",
    latency            BIGINT,                        -- microseconds
    input_tokens       BIGINT,                        -- NULL is unknown
    output_tokens      BIGINT,
    cache_read_tokens  BIGINT,
    cache_write_tokens BIGINT,
    reasoning_tokens   BIGINT,
    PRIMARY KEY (tenant, conversation, version)
);
CREATE INDEX ix_turnlog_activity_at ON turnlog_activity (tenant, at);
