-- then: rebuild

-- A projection, of the few events that matter to a transcript from far away, such as system messages and edits.
CREATE TABLE turnlog_landmarks (
    tenant       TEXT    NOT NULL,
    conversation TEXT    NOT NULL,
    kind         TEXT    NOT NULL,
    version      INTEGER NOT NULL,
    target       INTEGER NOT NULL,  -- an earlier version that the event is about, or 0
    detail       INTEGER NOT NULL,
    PRIMARY KEY (tenant, conversation, kind, version, target)
) STRICT, WITHOUT ROWID;
CREATE INDEX ix_turnlog_landmarks_target ON turnlog_landmarks (tenant, conversation, target)
    WHERE kind IN ('replaced', 'detached');
