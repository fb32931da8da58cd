"""An Athena download, indexed once into one SQLite file that later builds open at once."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from chartseal.errors import InputError
from chartseal.workspace.database import storage_errors

if TYPE_CHECKING:
    import duckdb

_FORMAT = 2
_REQUIRED = ("concept", "concept_relationship")
_COLUMNS = {
    "concept": "concept_id concept_name domain_id vocabulary_id concept_class_id standard_concept concept_code",
    "concept_relationship": "concept_id_1 concept_id_2 relationship_id invalid_reason",
    "concept_ancestor": "ancestor_concept_id descendant_concept_id min_levels_of_separation",
    "concept_synonym": "concept_id concept_synonym_name",
    "vocabulary": "vocabulary_id vocabulary_version",
    "source_to_concept_map": "source_code source_vocabulary_id target_concept_id invalid_reason",
}
# Athena lists every ancestor of every drug, which is most of that file. Their parents lead to all of them.
_CONCEPTS = """
WITH concepts AS (SELECT concept_id::INTEGER AS id, * FROM concept WHERE id IS NOT NULL),
links AS (
    SELECT concept_id_1::INTEGER AS id, concept_id_2::INTEGER AS target, trim(relationship_id) AS relation
    FROM concept_relationship WHERE relation IN ('Maps to', 'Maps to value', 'Is a') AND is_valid(invalid_reason)
    UNION ALL
    SELECT descendant_concept_id::INTEGER AS id, ancestor_concept_id::INTEGER, 'Is a' FROM concept_ancestor
    WHERE min_levels_of_separation::INTEGER = 1 OR (min_levels_of_separation::INTEGER > 1
        AND id IN (SELECT id FROM concepts WHERE domain_id != 'Drug'))
),
linked AS (
    SELECT id,
        string_agg(CASE relation WHEN 'Maps to' THEN 'm' WHEN 'Is a' THEN 'p' ELSE 'v' END || target, ' ') AS links
    FROM links WHERE id != target OR relation = 'Maps to value' GROUP BY id
),
synonyms AS (
    SELECT concept_id::INTEGER AS id, string_agg(concept_synonym_name, chr(31)) AS synonyms FROM concept_synonym
    WHERE id IN (SELECT id FROM concepts WHERE domain_id NOT IN ('Drug', 'Device', 'Geography')) GROUP BY id
)
SELECT id, vocabulary_id, concept_code, domain_id, concept_class_id, standard_concept = 'S', concept_name,
    links, synonyms
FROM concepts LEFT JOIN linked USING (id) LEFT JOIN synonyms USING (id) ORDER BY id
"""
# Deleted or updated. Databases and R write a valid row's empty reason as NULL, \N or NA.
_IS_VALID = "CREATE MACRO is_valid(reason) AS coalesce(upper(trim(reason)), '') NOT IN ('D', 'U')"
_CROSSWALK = """
SELECT source_vocabulary_id, source_code, target_concept_id::INTEGER FROM source_to_concept_map
WHERE is_valid(invalid_reason) AND target_concept_id::INTEGER != 0
"""
_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE concept (id INTEGER PRIMARY KEY, vocabulary, code, domain, class, standard, name, links, synonyms);
CREATE TABLE crosswalk (vocabulary, code, target);
CREATE TABLE about (version, concepts);
"""


def indexed(folder: Path, cache: Path) -> Path:
    """The index of the download in `folder`. It is made again whenever one of the files changes."""
    files = _files(folder)
    stamps = [(name, path.stat().st_size, path.stat().st_mtime_ns) for name, path in sorted(files.items())]
    index = cache / f"vocabulary-{hashlib.sha256(repr((_FORMAT, stamps)).encode()).hexdigest()[:16]}.sqlite"
    if not index.exists():
        cache.mkdir(exist_ok=True)
        with TemporaryDirectory(dir=cache) as scratch:
            _build(folder, files, Path(scratch)).replace(index)
    return index


def _files(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise InputError(f"{folder}: the vocabulary must be a folder. Unzip your Athena download and name its folder.")
    stems = {
        path.name.lower().removesuffix(".gz").removesuffix(".csv").removesuffix(".tsv"): path
        for path in folder.iterdir()
    }
    for name in _REQUIRED:
        if name not in stems:
            raise InputError(f"{folder}: {name.upper()}.csv is missing. Name the folder of a whole Athena download.")
    return {name: stems[name] for name in _COLUMNS if name in stems}


def _build(folder: Path, files: dict[str, Path], scratch: Path) -> Path:
    import duckdb

    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "memory_limit": "1500MB",
        "preserve_insertion_order": False,
        "temp_directory": str(scratch),
    }
    path = scratch / "index.sqlite"
    with (
        duckdb.connect(config=settings) as duck,
        storage_errors(path),
        closing(sqlite3.connect(path)) as db,
        db,
    ):
        db.executescript(_SCHEMA)
        try:
            duck.execute("SET allowed_directories = ?", [[str(scratch)]])
            duck.execute("SET enable_external_access = false")
            duck.execute(_IS_VALID)
            for name in _COLUMNS:
                _attach(duck, name, files.get(name), scratch)
            for table, query, width in (("concept", _CONCEPTS, 9), ("crosswalk", _CROSSWALK, 3)):
                duck.execute(query)
                while rows := duck.fetchmany(50_000):
                    db.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * width)})", rows)
                db.execute(f"CREATE INDEX {table}_by_code ON {table} (vocabulary, code)")
            version = duck.execute("SELECT vocabulary_version FROM vocabulary WHERE vocabulary_id = 'None'").fetchone()
        except duckdb.ConversionException as error:
            # A vocabulary holds no patient's data, so DuckDB's own words can be shown.
            cause = " ".join(str(error).splitlines()[:3])
            raise InputError(f"{folder}: {cause} Use the files as Athena wrote them.") from None
        db.execute("INSERT INTO about SELECT ?, count(*) FROM concept", version or ("unknown",))
    return path


def _attach(duck: "duckdb.DuckDBPyConnection", name: str, path: Path | None, scratch: Path) -> None:
    columns = _COLUMNS[name].split()
    if path is None:
        duck.execute(f"CREATE TABLE {name} ({', '.join(f'{column} VARCHAR' for column in columns)})")
        return
    import pyarrow as pa
    import pyarrow.parquet as pq

    from chartseal.tables import open_table

    # Athena separates by tabs and quotes nothing, although its names hold quotation marks.
    with open_table(path, quotes=False) as table:
        quotes = table.separator != "\t" or table.header[0].startswith('"')
    # DuckDB's own reader either refuses mixed line ends or drops cells without a word.
    copy, schema = str(scratch / f"{name}.parquet"), pa.schema(dict.fromkeys(columns, pa.string()))
    with open_table(path, columns, quotes=quotes) as table, pq.ParquetWriter(copy, schema) as writer:
        for batch in table:
            writer.write_batch(batch)
    duck.read_parquet(copy).project("nullif(COLUMNS(*), '') AS '\\0'").create_view(name)
