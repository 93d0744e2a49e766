-- then: rebuild

-- A projection, of the conversations that have an owner, a parent or metadata.
CREATE TABLE turnlog_details (
    tenant          TEXT    NOT NULL,
    conversation    TEXT    NOT NULL,
    owner           TEXT,
    parent          TEXT,
    parent_since    INTEGER NOT NULL,
    source          TEXT,  -- the conversation that it was forked from
    source_since    INTEGER NOT NULL,
    last_message_at INTEGER NOT NULL,
    labels          TEXT    NOT NULL,  -- a digest of each pair in the metadata
    PRIMARY KEY (tenant, conversation)
) STRICT, WITHOUT ROWID;
CREATE INDEX ix_turnlog_details_owner ON turnlog_details (tenant, owner, last_message_at, conversation)
    WHERE owner IS NOT NULL;
CREATE INDEX ix_turnlog_details_parent ON turnlog_details (tenant, parent) WHERE parent IS NOT NULL;
CREATE INDEX ix_turnlog_details_source ON turnlog_details (tenant, source) WHERE source IS NOT NULL;

-- A redaction leaves a receipt here too.
ALTER TABLE turnlog_erasures ADD COLUMN kind TEXT NOT NULL DEFAULT 'erasure';

-- The files that events hold. They are part of the log, and no projection.
CREATE TABLE turnlog_attachments (
    tenant       TEXT NOT NULL,
    conversation TEXT NOT NULL,
    digest       TEXT NOT NULL,
    file         BLOB NOT NULL,
    PRIMARY KEY (tenant, conversation, digest)
) STRICT;

-- What turns have streamed. These are no events, and are deleted some time after their turn.
CREATE TABLE turnlog_chunks (
    tenant       TEXT    NOT NULL,
    conversation TEXT    NOT NULL,
    turn         INTEGER NOT NULL,  -- the version at which the turn began
    number       INTEGER NOT NULL,
    based_on     INTEGER NOT NULL,  -- the newest version that the turn knew of as it published the chunk
    at           INTEGER NOT NULL,
    data         BLOB NOT NULL,
    PRIMARY KEY (tenant, conversation, turn, number)
) STRICT;
CREATE INDEX ix_turnlog_chunks_at ON turnlog_chunks (at) WHERE number = 1;
