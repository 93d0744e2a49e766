-- What a worker for all tenants polls.
CREATE INDEX ix_turnlog_agenda_due_anywhere ON turnlog_agenda (agent, due_at, tenant, conversation)
    WHERE due_at IS NOT NULL;
