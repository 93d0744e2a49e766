-- then: rebuild

-- A projection, of the conversations that have an owner, a parent or metadata.
CREATE TABLE turnlog_details (
    tenant          TEXT    NOT NULL COLLATE "C",
    conversation    TEXT    NOT NULL COLLATE "C",
    owner           TEXT COLLATE "C",
    parent          TEXT COLLATE "C",
    parent_since    BIGINT  NOT NULL,
    source          TEXT COLLATE "C",  -- the conversation that it was forked from
    source_since    BIGINT  NOT NULL,
    last_message_at BIGINT  NOT NULL,
    labels          TEXT    NOT NULL,  -- a digest of each pair in the metadata
    PRIMARY KEY (tenant, conversation)
);
CREATE INDEX ix_turnlog_details_owner ON turnlog_details (tenant, owner, last_message_at, conversation)
    WHERE owner IS NOT NULL;
CREATE INDEX ix_turnlog_details_parent ON turnlog_details (tenant, parent) WHERE parent IS NOT NULL;
CREATE INDEX ix_turnlog_details_source ON turnlog_details (tenant, source) WHERE source IS NOT NULL;

-- A redaction leaves a receipt here too.
ALTER TABLE turnlog_erasures ADD COLUMN kind TEXT NOT NULL DEFAULT 'erasure';

-- The files that events hold. They are part of the log, and no projection.
CREATE TABLE turnlog_attachments (
    tenant       TEXT NOT NULL COLLATE "C",
    conversation TEXT NOT NULL COLLATE "C",
    digest       TEXT NOT NULL COLLATE "C",
    file         BYTEA NOT NULL,
    PRIMARY KEY (tenant, conversation, digest)
);

-- What turns have streamed. These are no events, and are deleted some time after their turn.
CREATE TABLE turnlog_chunks (
    tenant       TEXT    NOT NULL COLLATE "C",
    conversation TEXT    NOT NULL COLLATE "C",
    turn         BIGINT  NOT NULL,  -- the version at which the turn began
    number       BIGINT  NOT NULL,
    based_on     BIGINT  NOT NULL,  -- the newest version that the turn knew of as it published the chunk
    at           BIGINT  NOT NULL,
    data         BYTEA NOT NULL,
    PRIMARY KEY (tenant, conversation, turn, number)
);
CREATE INDEX ix_turnlog_chunks_at ON turnlog_chunks (at) WHERE number = 1;
