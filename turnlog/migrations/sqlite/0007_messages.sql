-- Pages of messages are read from the log itself. These two projections only say where its rare events are.
-- then: rebuild

CREATE TABLE turnlog_rewinds (
    tenant       TEXT    NOT NULL,
    conversation TEXT    NOT NULL,
    version      INTEGER NOT NULL,
    to_version   INTEGER NOT NULL,
    restores     INTEGER NOT NULL,
    PRIMARY KEY (tenant, conversation, version)
) STRICT, WITHOUT ROWID;
CREATE INDEX ix_turnlog_rewinds_target ON turnlog_rewinds (tenant, conversation, to_version, version, restores);

CREATE TABLE turnlog_message_marks (
    tenant          TEXT    NOT NULL,
    conversation    TEXT    NOT NULL,
    message_version INTEGER NOT NULL,
    kind            TEXT    NOT NULL,  -- 'annotated' or 'withheld'
    version         INTEGER NOT NULL,  -- of the newest event that did so
    PRIMARY KEY (tenant, conversation, message_version, kind)
) STRICT, WITHOUT ROWID;
