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
