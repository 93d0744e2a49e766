-- then: rebuild select_streams_with_turns

-- What needs an answer. See projections/agenda.py.
CREATE TABLE turnlog_agenda (
    tenant       TEXT    NOT NULL,
    conversation TEXT    NOT NULL,
    agent        TEXT,
    due_at       INTEGER,
    behind_calls INTEGER NOT NULL,
    given_up_at  INTEGER,
    PRIMARY KEY (tenant, conversation)
) STRICT, WITHOUT ROWID;
CREATE INDEX ix_turnlog_agenda_due ON turnlog_agenda (tenant, agent, due_at, conversation) WHERE due_at IS NOT NULL;
CREATE INDEX ix_turnlog_agenda_given_up ON turnlog_agenda (tenant, given_up_at, conversation)
    WHERE given_up_at IS NOT NULL;

-- The turns that failed and the answers that were given up. See projections/activity.py.
CREATE INDEX ix_turnlog_activity_setbacks ON turnlog_activity (tenant, conversation, version) WHERE kind = 'agent';
CREATE INDEX ix_turnlog_activity_given_up ON turnlog_activity (at) WHERE outcome = 'given_up';
