-- The addresses that turnlog sends to. Signing needs the secrets themselves, so they are not hashed.
CREATE TABLE turnlog_reconcilers (
    tenant TEXT NOT NULL,
    tool   TEXT NOT NULL,
    url    TEXT NOT NULL,
    secret TEXT NOT NULL,
    PRIMARY KEY (tenant, tool)
) STRICT;

CREATE TABLE turnlog_webhooks (
    id           TEXT    NOT NULL PRIMARY KEY,
    tenant       TEXT    NOT NULL,
    url          TEXT    NOT NULL,
    secret       TEXT    NOT NULL,
    types        TEXT    NOT NULL,  -- a JSON list
    with_content INTEGER NOT NULL,
    position     INTEGER NOT NULL   -- how far the notification log has been queued for it
) STRICT;

-- What has yet to reach a webhook. A row only points to its event, so it keeps nothing that is erased or redacted.
CREATE TABLE turnlog_deliveries (
    webhook      TEXT    NOT NULL,
    conversation TEXT    NOT NULL,
    position     INTEGER NOT NULL,
    version      INTEGER NOT NULL,
    commit_id    INTEGER NOT NULL,
    queued_at    INTEGER NOT NULL,
    due_at       INTEGER NOT NULL,
    attempts     INTEGER NOT NULL,
    error        TEXT,
    PRIMARY KEY (webhook, conversation, position)
) STRICT;
CREATE INDEX ix_turnlog_deliveries_due ON turnlog_deliveries (webhook, due_at, position);
