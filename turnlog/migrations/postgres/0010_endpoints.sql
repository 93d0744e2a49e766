-- The addresses that turnlog sends to. Signing needs the secrets themselves, so they are not hashed.
CREATE TABLE turnlog_reconcilers (
    tenant TEXT NOT NULL COLLATE "C",
    tool   TEXT NOT NULL COLLATE "C",
    url    TEXT NOT NULL,
    secret TEXT NOT NULL,
    PRIMARY KEY (tenant, tool)
);

CREATE TABLE turnlog_webhooks (
    id           TEXT    NOT NULL COLLATE "C" PRIMARY KEY,
    tenant       TEXT    NOT NULL COLLATE "C",
    url          TEXT    NOT NULL,
    secret       TEXT    NOT NULL,
    types        TEXT    NOT NULL,  -- a JSON list
    with_content BIGINT  NOT NULL,
    position     BIGINT  NOT NULL   -- how far the notification log has been queued for it
);

-- What has yet to reach a webhook. A row only points to its event, so it keeps nothing that is erased or redacted.
CREATE TABLE turnlog_deliveries (
    webhook      TEXT    NOT NULL COLLATE "C",
    conversation TEXT    NOT NULL COLLATE "C",
    position     BIGINT  NOT NULL,
    version      BIGINT  NOT NULL,
    commit_id    BIGINT  NOT NULL,
    queued_at    BIGINT  NOT NULL,
    due_at       BIGINT  NOT NULL,
    attempts     BIGINT  NOT NULL,
    error        TEXT,
    PRIMARY KEY (webhook, conversation, position)
);
CREATE INDEX ix_turnlog_deliveries_due ON turnlog_deliveries (webhook, due_at, position);
