CREATE EXTENSION IF NOT EXISTS vector SCHEMA public;

CREATE TABLE llm_embeddings (
    snapshot_version TEXT NOT NULL REFERENCES llm_corpora ON DELETE CASCADE,
    chunk_id INTEGER NOT NULL,
    content TEXT NOT NULL,
    dimensions INTEGER NOT NULL,
    embedding vector NOT NULL,
    PRIMARY KEY (snapshot_version, chunk_id)
);
-- An hnsw index is for one size of vector. A model of any other size is searched exactly.
CREATE INDEX ON llm_embeddings USING hnsw ((embedding::vector(384)) vector_cosine_ops) WHERE dimensions = 384;
CREATE INDEX ON llm_embeddings USING hnsw ((embedding::vector(768)) vector_cosine_ops) WHERE dimensions = 768;
CREATE INDEX ON llm_embeddings USING hnsw ((embedding::vector(1024)) vector_cosine_ops) WHERE dimensions = 1024;

-- The planner's samples would outlive an erasure.
ALTER TABLE ml_session_trajectories ALTER subject_pseudonym SET STATISTICS 0, ALTER steps SET STATISTICS 0;

-- There is no trigger on SELECT, and a rollback would erase a log row that a function wrote. So a version's rows are
-- visible only to a connection that has committed a log entry for that version in the last hour.
ALTER TABLE ml_access_log
    ADD login TEXT NOT NULL DEFAULT session_user,
    ADD backend INTEGER NOT NULL DEFAULT pg_backend_pid(),
    ADD xact XID8 NOT NULL DEFAULT pg_current_xact_id();
CREATE INDEX ON ml_access_log (at);
CREATE VIEW ml_logged_versions WITH (security_invoker) AS
    SELECT snapshot_version FROM ml_access_log
    WHERE at > now() - interval '1 hour' AND backend = pg_backend_pid() AND login = session_user
        AND pg_xact_status(xact) = 'committed';

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is frozen', TG_TABLE_NAME USING ERRCODE = 'insufficient_privilege';
END $$;

CREATE FUNCTION refuse_if_frozen() RETURNS trigger LANGUAGE plpgsql SET search_path = chartseal, pg_temp AS $$
BEGIN
    IF EXISTS (
        SELECT FROM (SELECT DISTINCT snapshot_version FROM changed) AS touched
        JOIN ml_dataset_versions USING (snapshot_version) LEFT JOIN ml_purges USING (snapshot_version)
        WHERE TG_OP = 'INSERT' OR ml_purges.at IS NULL
    ) THEN
        RAISE EXCEPTION '% is frozen', TG_TABLE_NAME USING ERRCODE = 'insufficient_privilege';
    END IF;
    RETURN NULL;
END $$;

DO $$
DECLARE
    t text;
    payloads text[] := ARRAY['ml_session_trajectories', 'ml_training_examples', 'llm_embeddings'];
BEGIN
    IF to_regrole('chartseal_service') IS NULL THEN
        CREATE ROLE chartseal_service NOLOGIN;
        -- Only a superuser may SET ROLE to a role that they have made, and a hosted server gives out none.
        IF current_setting('is_superuser') = 'off' THEN
            GRANT chartseal_service TO CURRENT_USER;
        END IF;
    END IF;
    SELECT extnamespace::regnamespace INTO t FROM pg_extension WHERE extname = 'vector';
    EXECUTE format('GRANT USAGE ON SCHEMA %s TO chartseal_service', t);
    FOR t IN SELECT tablename FROM pg_tables WHERE schemaname = 'chartseal' AND tablename <> 'ml_migrations' LOOP
        EXECUTE format('ALTER TABLE %I ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', t);
        EXECUTE format(
            'CREATE POLICY service ON %I TO chartseal_service USING (%s) WITH CHECK (true)', t,
            CASE WHEN t = ANY(payloads) THEN 'snapshot_version IN (SELECT * FROM ml_logged_versions)' ELSE 'true' END
        );
    END LOOP;
    FOREACH t IN ARRAY ARRAY['ml_store', 'ml_dataset_versions', 'ml_purges', 'ml_consent_history', 'ml_access_log'] LOOP
        EXECUTE format(
            'CREATE TRIGGER frozen BEFORE UPDATE OR DELETE OR TRUNCATE ON %I EXECUTE FUNCTION refuse_change()', t
        );
    END LOOP;
    FOREACH t IN ARRAY payloads[1:2] LOOP
        EXECUTE format(
            'CREATE TRIGGER frozen BEFORE UPDATE OR TRUNCATE ON %1$I EXECUTE FUNCTION refuse_change();
             CREATE TRIGGER no_insert AFTER INSERT ON %1$I REFERENCING NEW TABLE changed EXECUTE FUNCTION refuse_if_frozen();
             CREATE TRIGGER no_delete AFTER DELETE ON %1$I REFERENCING OLD TABLE changed EXECUTE FUNCTION refuse_if_frozen()',
            t
        );
    END LOOP;
END $$;

GRANT USAGE ON SCHEMA chartseal TO chartseal_service;
GRANT SELECT ON ALL TABLES IN SCHEMA chartseal TO chartseal_service;
GRANT INSERT ON ml_store, ml_dataset_versions, ml_purges, ml_consent_history TO chartseal_service;
GRANT INSERT (actor, action, snapshot_version, detail) ON ml_access_log TO chartseal_service;
GRANT INSERT, UPDATE ON ml_export_consent, ml_refresh_log, ml_exports TO chartseal_service;
GRANT INSERT, DELETE ON ml_session_trajectories, ml_training_examples, llm_corpora, llm_embeddings TO chartseal_service;
-- An erasure rewrites these tables' files. Before PostgreSQL 17, only their owner can.
DO $$
BEGIN
    IF current_setting('server_version_num')::integer >= 170000 THEN
        EXECUTE 'GRANT MAINTAIN ON ml_session_trajectories, ml_training_examples, llm_embeddings TO chartseal_service';
    END IF;
END $$;
