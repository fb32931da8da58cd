"""What the database itself enforces, whatever program connects to it."""

import shutil
from pathlib import Path

import pytest

from chartseal import InputError, Workspace, corpus
from chartseal.errors import UnfinishedError
from tests.conftest import library, unavailable
from tests.corpus.support import TENANT, everything_in, refresh, silver, ward
from tests.services import PASSWORD

psycopg = library("psycopg")
Denied = psycopg.errors.InsufficientPrivilege

PAYLOADS = ["ml_session_trajectories", "ml_training_examples", "llm_embeddings"]
LOG = "INSERT INTO ml_access_log (actor, action, snapshot_version, detail) VALUES ('me', 'read', %s, '{}')"


@pytest.fixture
def version(store_url, plain, tmp_path, toy_model):
    name = refresh(plain, ward(plain)).version
    corpus.export(name, plain, tmp_path / "rag", format="rag", model=toy_model)
    return name


@pytest.fixture
def db(store_url):
    with psycopg.connect(store_url, autocommit=True, options="-c search_path=chartseal,public") as connection:
        yield connection


def rows(db, table):
    return db.execute(f"SELECT count(*) FROM chartseal.{table}").fetchone()[0]


def test_an_ordinary_role_reads_nothing_even_when_granted_everything(version, db):
    tables = [name for (name,) in db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'chartseal'")]
    tables.remove("ml_migrations")
    assert all(rows(db, table) for table in tables if table != "ml_purges")
    db.execute("CREATE ROLE analyst; SET ROLE analyst")
    for table in tables:
        with pytest.raises(Denied):
            rows(db, table)
    db.execute("RESET ROLE; GRANT pg_read_all_data, pg_write_all_data TO analyst; SET ROLE analyst")
    assert [rows(db, table) for table in [*tables, "ml_logged_versions"]] == [0] * (len(tables) + 1)
    with pytest.raises(Denied):
        db.execute(LOG, [version])


def test_the_service_role_sees_a_version_only_after_committing_its_log_entry(version, db):
    db.execute("SET ROLE chartseal_service")
    db.execute(LOG, ["another-version"])
    with db.transaction(force_rollback=True):
        with db.transaction():
            db.execute(LOG, [version])
        assert [rows(db, table) for table in PAYLOADS] == [0, 0, 0]
    with pytest.raises(Denied):
        db.execute("INSERT INTO ml_access_log (actor, action, detail, xact) VALUES ('me', 'read', '{}', '3')")
    db.execute(LOG, [version])
    assert [rows(db, table) for table in PAYLOADS] == [72, 12, 3]


def test_not_even_the_superuser_changes_what_is_frozen(version, db):
    changes = ["UPDATE ml_dataset_versions SET owner = 'Eve'", "UPDATE ml_access_log SET actor = 'Eve'"]
    changes += ["UPDATE ml_training_examples SET weight = 1", "UPDATE ml_session_trajectories SET role = 'clerk'"]
    changes.append(f"INSERT INTO ml_training_examples VALUES ('{version}', 99, '{{}}', '[]', 'x', 'train', 20)")
    for table in ("ml_dataset_versions", "ml_access_log", "ml_consent_history", *PAYLOADS[:2]):
        changes += [f"DELETE FROM {table}", f"TRUNCATE {table} CASCADE"]
    for change in changes:
        with pytest.raises(Denied, match="is frozen"):
            db.execute(change)


def test_a_mere_member_of_the_service_role_can_erase_from_the_tables_files(version, plain, db, monkeypatch):
    if db.info.server_version < 170000:
        unavailable("PostgreSQL 17")
    db.execute("CREATE ROLE nightly LOGIN PASSWORD 'cron' IN ROLE chartseal_service")
    settings = plain.path / "corpus.toml"
    settings.write_text(settings.read_text().replace("postgres@", "nightly@"))
    monkeypatch.setenv("PGPASSWORD", "cron")
    sql = """SELECT current_setting('data_directory') || '/base/' || oid
        FROM pg_database WHERE datname = current_database()"""
    files, pseudonym = Path(db.execute(sql).fetchone()[0]), silver(plain, version)[0]["subject_pseudonym"].encode()
    db.execute("ANALYZE")
    db.execute("CHECKPOINT")
    assert pseudonym in everything_in(files)
    db.execute("REVOKE MAINTAIN ON ml_session_trajectories FROM chartseal_service")
    with pytest.raises(UnfinishedError, match="may not rewrite"):
        corpus.erase(plain, user=ward(plain)[0]["user_id"])
    db.execute("GRANT MAINTAIN ON ml_session_trajectories TO chartseal_service")
    corpus.erase(plain, user=ward(plain)[0]["user_id"])
    db.execute("CHECKPOINT")
    assert pseudonym not in everything_in(files)
    assert [rows(db, table) for table in PAYLOADS] == [71, 12, 0]


def test_the_hnsw_index_finds_a_small_version_among_many_other_rows(version, plain, db):
    other = refresh(plain, ward(plain), domain="coding").version
    db.execute("INSERT INTO llm_corpora VALUES (%s, '', '', 384, 0)", [other])
    db.execute(
        "INSERT INTO llm_embeddings SELECT %s, n, 'other', 384, (SELECT array_agg(sin(n * i * i))::vector "
        "FROM generate_series(1, 384) AS i) FROM generate_series(1, 300) AS n",
        [other],
    )
    db.execute(f"ALTER DATABASE {db.info.dbname} SET enable_sort = off")
    assert len(corpus.search(version, "nothing known", plain, count=3)) == 3
    db.execute("SET enable_sort = off")
    plan = db.execute(
        "EXPLAIN SELECT FROM llm_embeddings WHERE dimensions = 384 "
        "ORDER BY embedding::vector(384) <=> %s::vector LIMIT 3",
        [str([1] * 384)],
    )
    assert "llm_embeddings_embedding_idx" in str(plan.fetchall())


def test_a_hosted_server_with_no_superuser_and_pgvector_in_its_own_schema(store_url, db, workspace, toy_model):
    # Roles belong to the whole server, and the administrator must be the one to make this one.
    db.execute("""
        DO $$ BEGIN ALTER ROLE chartseal_service RENAME TO put_aside; EXCEPTION WHEN undefined_object THEN END $$""")
    try:
        db.execute(f"CREATE ROLE administrator LOGIN CREATEROLE PASSWORD '{PASSWORD}'")
        db.execute(f"ALTER DATABASE {db.info.dbname} OWNER TO administrator")
        db.execute("CREATE SCHEMA extensions AUTHORIZATION administrator; CREATE EXTENSION vector SCHEMA extensions")
        url = store_url.replace(f"postgres:{PASSWORD}", "administrator")
        (workspace.path / "corpus.toml").write_text(f'[store]\nurl = "{url}"')
        corpus.set_consent(TENANT, workspace, enabled=True, by="Olu")
        events = ward(workspace)
        name = refresh(workspace, events).version
        corpus.export(name, workspace, format="rag", model=toy_model)
        assert corpus.search(name, "labs", workspace)
        assert corpus.erase(workspace, user=events[0]["user_id"]).successors
    finally:
        db.execute("""
            DO $$ BEGIN ALTER ROLE chartseal_service RENAME TO hosted; EXCEPTION WHEN undefined_object THEN END $$;
            DO $$ BEGIN ALTER ROLE put_aside RENAME TO chartseal_service; EXCEPTION WHEN undefined_object THEN END $$
        """)


def test_a_store_serves_one_workspace_and_one_format(store_url, plain, db, tmp_path):
    other = Workspace.create(tmp_path / "other", "Other", "US")
    shutil.copy(plain.path / "corpus.toml", other.path)
    with pytest.raises(InputError, match="another workspace"):
        corpus.set_consent(TENANT, other, enabled=True, by="Eve")
    db.execute("INSERT INTO ml_migrations VALUES (2, now())")
    with pytest.raises(InputError, match="newer chartseal"):
        corpus.list_versions(plain)
