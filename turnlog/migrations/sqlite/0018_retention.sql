-- Holds, expiries and deferred overwrites. See projections/retention.py.
CREATE TABLE turnlog_retention (
    tenant       TEXT    NOT NULL,
    conversation TEXT    NOT NULL,
    held_at      INTEGER,
    expires_at   INTEGER,
    deferred     INTEGER NOT NULL,
    PRIMARY KEY (tenant, conversation)
) STRICT, WITHOUT ROWID;
CREATE INDEX ix_turnlog_retention_held ON turnlog_retention (tenant, held_at, conversation) WHERE held_at IS NOT NULL;
CREATE INDEX ix_turnlog_retention_expiry ON turnlog_retention (expires_at, tenant, conversation)
    WHERE expires_at IS NOT NULL AND held_at IS NULL;
CREATE INDEX ix_turnlog_retention_deferred ON turnlog_retention (tenant, conversation)
    WHERE deferred > 0 AND held_at IS NULL;
