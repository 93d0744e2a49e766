-- The search index, which stays empty until a tenant searches. It holds digests of words, and no text.

CREATE TABLE turnlog_search_progress (
    tenant       TEXT   NOT NULL COLLATE "C",
    conversation TEXT   NOT NULL COLLATE "C",  -- empty in the row that has the tenant's place in the notification log
    reached      BIGINT NOT NULL,              -- a conversation's version, or that position
    owner        TEXT   NOT NULL,              -- the term of the owner that the conversation is indexed under
    round        BIGINT NOT NULL,              -- counts a tenant's batches, so that two indexers cannot write the same one
    PRIMARY KEY (tenant, conversation)
);
CREATE INDEX ix_turnlog_search_tenants ON turnlog_search_progress (tenant) WHERE conversation = '';

CREATE TABLE turnlog_search_entries (
    tenant       TEXT     NOT NULL COLLATE "C",
    conversation TEXT     NOT NULL COLLATE "C",
    version      BIGINT   NOT NULL,  -- 0 for the title
    recency      BIGINT   NOT NULL,  -- its event's time
    terms        TSVECTOR NOT NULL,
    PRIMARY KEY (tenant, conversation, version)
);
CREATE INDEX ix_turnlog_search_recent ON turnlog_search_entries (tenant, recency, conversation, version);
-- With fastupdate, every search would read through a list of pending entries.
CREATE INDEX ix_turnlog_search_terms ON turnlog_search_entries USING gin (terms) WITH (fastupdate = off);
