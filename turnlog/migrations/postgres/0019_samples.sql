-- ANALYZE keeps samples of each column, which `pg_stats` shows and no removal reaches. No query filters on these.
-- Giving a column its own type again drops the samples that it has, and rewrites nothing.
DO $$
DECLARE
    one record;
BEGIN
    FOR one IN
        SELECT attrelid::regclass AS relation, attname, format_type(atttypid, atttypmod) AS type FROM pg_attribute
        WHERE (attrelid, attname) IN (
            ('turnlog_events'::regclass, 'state'), ('turnlog_events'::regclass, 'message'),
            ('turnlog_conversations'::regclass, 'snapshot'), ('turnlog_calls'::regclass, 'rest'),
            ('turnlog_attachments'::regclass, 'file'), ('turnlog_chunks'::regclass, 'data'),
            ('turnlog_idempotency'::regclass, 'answer'), ('turnlog_idempotency'::regclass, 'fingerprint'),
            ('turnlog_renderings'::regclass, 'own_text'), ('turnlog_renderings'::regclass, 'memory'),
            ('turnlog_renderings'::regclass, 'recipes'),
            ('turnlog_webhooks'::regclass, 'secret'), ('turnlog_reconcilers'::regclass, 'secret')
        )
    LOOP
        BEGIN
            EXECUTE format('ALTER TABLE %s ALTER COLUMN %I TYPE %s', one.relation, one.attname, one.type);
            EXECUTE format('ALTER TABLE %s ALTER COLUMN %I SET STATISTICS 0', one.relation, one.attname);
        EXCEPTION WHEN feature_not_supported THEN
            NULL;  -- A view depends on the column. ANALYZE goes on replacing its samples, or they would stay for ever.
        END;
    END LOOP;
END $$;
