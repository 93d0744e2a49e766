-- The search index, which stays empty until a tenant searches. It holds digests of words, and no text.
-- Its FTS5 table is made at that first search, so that an SQLite without FTS5 serves everything else.

CREATE TABLE turnlog_search_progress (
    tenant       TEXT    NOT NULL,
    conversation TEXT    NOT NULL,  -- empty in the row that has the tenant's place in the notification log
    reached      INTEGER NOT NULL,  -- a conversation's version, or that position
    owner        TEXT    NOT NULL,  -- the term of the owner that the conversation is indexed under
    round        INTEGER NOT NULL,  -- counts a tenant's batches, so that two indexers cannot write the same one
    PRIMARY KEY (tenant, conversation)
) STRICT, WITHOUT ROWID;
CREATE INDEX ix_turnlog_search_tenants ON turnlog_search_progress (tenant) WHERE conversation = '';

CREATE TABLE turnlog_search_entries (
    recency      INTEGER PRIMARY KEY,  -- its event's position
    tenant       TEXT    NOT NULL,
    conversation TEXT    NOT NULL,
    version      INTEGER NOT NULL,     -- 0 for the title
    terms        TEXT    NOT NULL
) STRICT;
CREATE UNIQUE INDEX ix_turnlog_search_entries ON turnlog_search_entries (tenant, conversation, version);
