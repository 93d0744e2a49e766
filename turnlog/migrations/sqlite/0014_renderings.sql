-- A cache, which whole reads fill. See SavedRendering in projections/transcript/saved.py.
CREATE TABLE turnlog_renderings (
    tenant       TEXT    NOT NULL,
    conversation TEXT    NOT NULL,
    format       TEXT    NOT NULL,
    profile      TEXT    NOT NULL,
    slot         INTEGER NOT NULL,
    made_by      TEXT    NOT NULL,
    as_of        INTEGER NOT NULL,
    cut          INTEGER NOT NULL,
    through      INTEGER NOT NULL,
    runs         TEXT    NOT NULL,
    recipes      BLOB    NOT NULL,
    own_text     BLOB    NOT NULL,
    memory       BLOB    NOT NULL,
    PRIMARY KEY (tenant, conversation, format, profile, slot)
) STRICT;

DROP INDEX ix_turnlog_rewinds_target;
