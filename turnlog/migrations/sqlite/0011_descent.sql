-- then: rebuild select_linked_streams
-- then: rebuild select_streams_with_acts
-- then: rebuild select_streams_with_removals

-- A projection: each conversation or person that a conversation has linked to.
CREATE TABLE turnlog_links (
    tenant       TEXT    NOT NULL,
    conversation TEXT    NOT NULL,
    to_person    INTEGER NOT NULL,
    target       TEXT    NOT NULL,
    PRIMARY KEY (tenant, conversation, to_person, target)
) STRICT, WITHOUT ROWID;
CREATE INDEX ix_turnlog_links_target ON turnlog_links (tenant, to_person, target);

-- These say which conversations the upgrade replays.
INSERT INTO turnlog_links
SELECT tenant, conversation, 0, COALESCE(source, parent) FROM turnlog_details
WHERE source IS NOT NULL OR parent IS NOT NULL;

DROP INDEX ix_turnlog_details_source;
ALTER TABLE turnlog_details DROP COLUMN source;
ALTER TABLE turnlog_details DROP COLUMN source_since;
ALTER TABLE turnlog_details DROP COLUMN parent_since;
ALTER TABLE turnlog_details ADD COLUMN parent_created_at INTEGER;  -- 0 if it is not known; NULL once it is erased
