-- A cache, which whole reads fill. See SavedRendering in projections/transcript/saved.py.
CREATE TABLE turnlog_renderings (
    tenant       TEXT    NOT NULL COLLATE "C",
    conversation TEXT    NOT NULL COLLATE "C",
    format       TEXT    NOT NULL COLLATE "C",
    profile      TEXT    NOT NULL COLLATE "C",
    slot         BIGINT  NOT NULL,
    made_by      TEXT    NOT NULL,
    as_of        BIGINT  NOT NULL,
    cut          BIGINT  NOT NULL,
    through      BIGINT  NOT NULL,
    runs         TEXT    NOT NULL,
    recipes      BYTEA   NOT NULL,
    own_text     BYTEA   NOT NULL,
    memory       BYTEA   NOT NULL,
    PRIMARY KEY (tenant, conversation, format, profile, slot)
);

-- This drops ix_turnlog_rewinds_target, whose bare name would not be looked for in the store's schema.
DO $$ BEGIN
    EXECUTE 'DROP INDEX ' || (
        SELECT indexrelid::regclass::text FROM pg_index JOIN pg_class ON oid = indexrelid
        WHERE indrelid = 'turnlog_rewinds'::regclass AND relname = 'ix_turnlog_rewinds_target'
    );
END $$;
