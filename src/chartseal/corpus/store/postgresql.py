"""The shared store. Whoever logs in, the work is done as the service role, under row security."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from chartseal import postgres
from chartseal.corpus.store.database import FORMAT, Database, Row, migrations
from chartseal.errors import InputError, UnfinishedError, needs_extra

with needs_extra("postgres"):
    import psycopg
    from psycopg.types.string import TextLoader

_OLDEST_SERVER = 150000
_MIGRATION_LOCK = 0x63686172
_PAYLOADS = "ml_session_trajectories, ml_training_examples, llm_embeddings"
_ITERATES = "SELECT FROM pg_extension WHERE extname = 'vector' AND string_to_array(extversion, '.')::int[] >= '{0,8}'"
# Hosted servers keep their extensions in a schema of their own.
_SEARCH_PATH = """SELECT set_config('search_path', 'chartseal, ' || coalesce(
    (SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'), 'public'), false)"""
_FILE = "SELECT pg_relation_filenode('ml_session_trajectories')"


class Postgresql:
    def __init__(self, db: psycopg.Connection[Any]) -> None:
        self._db = db

    def execute(self, query: str, *parameters: object) -> list[Row]:
        cursor = self._db.execute(query.replace("?", "%s"), parameters)
        return cursor.fetchall() if cursor.description else []

    def batches(self, query: str, *parameters: object) -> Iterator[list[Row]]:
        with self._db.transaction(), self._db.cursor(name="batches") as cursor:
            cursor.execute(query.replace("?", "%s"), parameters)
            yield from itertools.takewhile(bool, map(cursor.fetchmany, itertools.repeat(500)))

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        # COPY is not allowed into a table with row security, so the rows pass through one without.
        names = ", ".join(columns)
        self._db.execute(f"CREATE TEMP TABLE arriving AS SELECT {names} FROM {table} WITH NO DATA")
        with self._db.cursor().copy("COPY arriving FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        self._db.execute(f"INSERT INTO {table} ({names}) SELECT * FROM arriving; DROP TABLE arriving")

    def transaction(self) -> AbstractContextManager[object]:
        return self._db.transaction()

    def wipe(self) -> None:
        before = self.execute(_FILE)
        self._db.execute("RESET ROLE")  # The login may own the tables.
        self._db.execute(f"VACUUM FULL {_PAYLOADS}")
        self._db.execute("SET ROLE chartseal_service")
        # To a role that may not, VACUUM gives a warning and no error.
        if self.execute(_FILE) == before:
            raise UnfinishedError(
                "The rows are deleted, but this login may not rewrite the tables' files, which still hold them. "
                "Run the same command as the owner of the tables."
            )


@contextmanager
def connect(url: str) -> Iterator[Database]:
    with postgres.connect(url, "The corpus store") as db:
        if db.info.server_version < _OLDEST_SERVER:
            raise InputError("The corpus store needs PostgreSQL 15 or later. Upgrade it, or use the SQLite store.")
        for kind in ("jsonb", "timestamptz"):
            db.adapters.register_loader(kind, TextLoader)
        db.execute(f"{_SEARCH_PATH}; SET timezone = 'UTC'; SET datestyle = 'ISO'")
        if _format(db) != FORMAT:
            _migrate(db)
        # Row security filters what an hnsw index returns, so the index must go on until it has enough.
        # Before pgvector 0.8 it cannot, and the search is exact instead.
        scan = "hnsw.iterative_scan = strict_order" if db.execute(_ITERATES).rowcount else "enable_indexscan = off"
        db.execute(f"SET ROLE chartseal_service; SET {scan}")
        yield Postgresql(db)


def _format(db: psycopg.Connection[Any]) -> int:
    if not db.execute("SELECT FROM pg_tables WHERE schemaname = 'chartseal' AND tablename = 'ml_migrations'").rowcount:
        return 0
    return int(db.execute("SELECT count(*) FROM chartseal.ml_migrations").fetchall()[0][0])


def _migrate(db: psycopg.Connection[Any]) -> None:
    steps = migrations("postgresql", serial="BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", now="now()")
    try:
        with db.transaction():
            db.execute("SELECT pg_advisory_xact_lock(%s)", [_MIGRATION_LOCK])
            done = _format(db)
            if done > FORMAT:
                raise InputError("The corpus store was written by a newer chartseal. Upgrade this one.")
            db.execute("CREATE SCHEMA IF NOT EXISTS chartseal")
            db.execute("CREATE TABLE IF NOT EXISTS ml_migrations (number INTEGER PRIMARY KEY, at TIMESTAMPTZ NOT NULL)")
            for number, step in enumerate(steps[done:], done + 1):
                db.execute(step)
                db.execute("INSERT INTO ml_migrations VALUES (%s, now())", [number])
    except (psycopg.errors.InsufficientPrivilege, psycopg.NotSupportedError) as error:
        raise InputError(
            f"The corpus store cannot be set up: {error.diag.message_primary}. Install pgvector on the server, and "
            "run `chartseal corpus init` once as its administrator."
        ) from None
