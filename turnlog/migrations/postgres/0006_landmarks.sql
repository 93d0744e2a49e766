-- then: rebuild

-- A projection, of the few events that matter to a transcript from far away, such as system messages and edits.
CREATE TABLE turnlog_landmarks (
    tenant       TEXT    NOT NULL COLLATE "C",
    conversation TEXT    NOT NULL COLLATE "C",
    kind         TEXT    NOT NULL COLLATE "C",
    version      BIGINT  NOT NULL,
    target       BIGINT  NOT NULL,  -- an earlier version that the event is about, or 0
    detail       BIGINT  NOT NULL,
    PRIMARY KEY (tenant, conversation, kind, version, target)
);
CREATE INDEX ix_turnlog_landmarks_target ON turnlog_landmarks (tenant, conversation, target)
    WHERE kind IN ('replaced', 'detached');
