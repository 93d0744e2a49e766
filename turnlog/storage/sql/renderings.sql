-- Saved renderings. projections/transcript/saved.py says what they hold.

-- name: select_renderings
SELECT format, profile, slot, made_by, as_of, cut, through, runs, recipes, own_text, memory FROM turnlog_renderings
WHERE tenant = :tenant AND conversation = :conversation AND format = :format AND profile = :profile

-- name: select_rendered_formats
SELECT DISTINCT format, profile FROM turnlog_renderings WHERE tenant = :tenant AND conversation = :conversation

-- Each edit, with the oldest version that it may change. Only a replacement names one.
-- name: select_edits
SELECT version, CASE kind WHEN 'replaced' THEN target ELSE 0 END FROM turnlog_landmarks
WHERE tenant = :tenant AND conversation = :conversation AND version <= :until
  AND kind IN ('compaction', 'redacted', 'replaced', 'shortened', 'summary')

-- The guard of a save, so that none outlives an erasure or a redaction. It gives way to any write that is under way.
-- name: hold_unchanged
UPDATE turnlog_conversations SET tip = tip
WHERE tenant = :tenant AND conversation = :conversation under_key() AND EXISTS (select_unchanged()) AND tip = (
    SELECT tip FROM turnlog_conversations WHERE tenant = :tenant AND conversation = :conversation
    /*postgres FOR NO KEY UPDATE SKIP LOCKED */
)
