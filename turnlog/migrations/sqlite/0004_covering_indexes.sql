-- The same entries, made wider, so that judging open calls and counting aborts read no row of the table.

DROP INDEX ix_turnlog_calls_open;
CREATE INDEX ix_turnlog_calls_open
    ON turnlog_calls (tenant, conversation, version, state, since, due_at, turn_id, name, closed_at)
    WHERE closed_at IS NULL;

DROP INDEX ix_turnlog_calls_aborted;
CREATE INDEX ix_turnlog_calls_aborted
    ON turnlog_calls (tenant, closed_at, conversation, version, reason, name)
    WHERE reason IS NOT NULL;
