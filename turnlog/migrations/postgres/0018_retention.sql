-- Holds, expiries and deferred overwrites. See projections/retention.py.
CREATE TABLE turnlog_retention (
    tenant       TEXT   NOT NULL COLLATE "C",
    conversation TEXT   NOT NULL COLLATE "C",
    held_at      BIGINT,
    expires_at   BIGINT,
    deferred     BIGINT NOT NULL,
    PRIMARY KEY (tenant, conversation)
);
CREATE INDEX ix_turnlog_retention_held ON turnlog_retention (tenant, held_at, conversation) WHERE held_at IS NOT NULL;
CREATE INDEX ix_turnlog_retention_expiry ON turnlog_retention (expires_at, tenant, conversation)
    WHERE expires_at IS NOT NULL AND held_at IS NULL;
CREATE INDEX ix_turnlog_retention_deferred ON turnlog_retention (tenant, conversation)
    WHERE deferred > 0 AND held_at IS NULL;
