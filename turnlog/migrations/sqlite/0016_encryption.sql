-- See storage/encryption/key_store.py. These tables stay empty until a key is given.

-- One row, in an encrypted store and in its key database. Only the store's has a standing.
CREATE TABLE turnlog_encryption (
    id       INTEGER PRIMARY KEY CHECK (id = 1),
    store_id TEXT NOT NULL,
    standing BLOB
) STRICT;

CREATE TABLE turnlog_conversation_keys (
    tenant       TEXT NOT NULL,
    conversation TEXT NOT NULL,
    key_id       TEXT NOT NULL,
    wrapped      BLOB,  -- NULL once it is destroyed
    PRIMARY KEY (tenant, conversation, key_id)
) STRICT, WITHOUT ROWID;

-- The keys of erased conversations that are yet to be destroyed in the key database.
CREATE TABLE turnlog_doomed_keys (
    tenant       TEXT NOT NULL,
    conversation TEXT NOT NULL,
    key_id       TEXT NOT NULL,
    PRIMARY KEY (tenant, conversation, key_id)
) STRICT, WITHOUT ROWID;

-- For how long after its lease an unclosed job can be claimed again. No statement can read it from an encrypted `rest`.
ALTER TABLE turnlog_calls ADD COLUMN grace INTEGER NOT NULL DEFAULT 0;
UPDATE turnlog_calls
SET grace = COALESCE(json_extract(CAST(rest AS TEXT), '$.resumable_for'), 0)
WHERE closed_at IS NULL AND lease IS NOT NULL;
