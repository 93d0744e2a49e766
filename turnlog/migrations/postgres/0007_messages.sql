-- Pages of messages are read from the log itself. These two projections only say where its rare events are.
-- then: rebuild

CREATE TABLE turnlog_rewinds (
    tenant       TEXT    NOT NULL COLLATE "C",
    conversation TEXT    NOT NULL COLLATE "C",
    version      BIGINT  NOT NULL,
    to_version   BIGINT  NOT NULL,
    restores     BIGINT  NOT NULL,
    PRIMARY KEY (tenant, conversation, version)
);
CREATE INDEX ix_turnlog_rewinds_target ON turnlog_rewinds (tenant, conversation, to_version, version);

CREATE TABLE turnlog_message_marks (
    tenant          TEXT    NOT NULL COLLATE "C",
    conversation    TEXT    NOT NULL COLLATE "C",
    message_version BIGINT  NOT NULL,
    kind            TEXT    NOT NULL COLLATE "C",  -- 'annotated' or 'withheld'
    version         BIGINT  NOT NULL,              -- of the newest event that did so
    PRIMARY KEY (tenant, conversation, message_version, kind)
);
