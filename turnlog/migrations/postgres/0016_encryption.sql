-- See storage/encryption/key_store.py. These tables stay empty until a key is given.

-- One row, in an encrypted store and in its key database. Only the store's has a standing.
CREATE TABLE turnlog_encryption (
    id       INTEGER PRIMARY KEY CHECK (id = 1),
    store_id TEXT NOT NULL,
    standing BYTEA
);

CREATE TABLE turnlog_conversation_keys (
    tenant       TEXT NOT NULL COLLATE "C",
    conversation TEXT NOT NULL COLLATE "C",
    key_id       TEXT NOT NULL COLLATE "C",
    wrapped      BYTEA,  -- NULL once it is destroyed
    PRIMARY KEY (tenant, conversation, key_id)
);
-- A destroyed key would live on among the planner's samples.
ALTER TABLE turnlog_conversation_keys ALTER COLUMN wrapped SET STATISTICS 0;

-- The keys of erased conversations that are yet to be destroyed in the key database.
CREATE TABLE turnlog_doomed_keys (
    tenant       TEXT NOT NULL COLLATE "C",
    conversation TEXT NOT NULL COLLATE "C",
    key_id       TEXT NOT NULL COLLATE "C",
    PRIMARY KEY (tenant, conversation, key_id)
);

-- For how long after its lease an unclosed job can be claimed again. No statement can read it from an encrypted `rest`.
ALTER TABLE turnlog_calls ADD COLUMN grace BIGINT NOT NULL DEFAULT 0;
UPDATE turnlog_calls
SET grace = COALESCE(CAST(substring(encode(rest, 'escape') FROM '"resumable_for".([0-9]+)') AS bigint), 0)
WHERE closed_at IS NULL AND lease IS NOT NULL;
