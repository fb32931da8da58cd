"""A CDM in DuckDB or PostgreSQL is copied, from one read-only snapshot, into a file for each table.

A driver's errors may quote a password or a row, so none is passed on.
"""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from chartseal.errors import InputError
from chartseal.sources.cdm.layout import COLUMNS
from chartseal.sources.files import File

_CATALOGUE = "SELECT table_schema, table_name, column_name FROM information_schema.columns ORDER BY ordinal_position"


def is_duckdb(file: File) -> bool:
    return file.suffix in (".duckdb", ".ddb", ".db", "") and file.head()[8:12] == b"DUCK"


def copy_duckdb(file: File, folder: Path) -> None:
    import duckdb

    path = Path(file.path)
    if file.member or file.name.lower().endswith(".gz"):
        with file.open() as stream, (path := folder / ".database").open("wb") as out:
            shutil.copyfileobj(stream, out)
    settings: dict[str, str | bool | int | float | list[str]] = {"threads": 1, "memory_limit": "512MB"}
    settings |= {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    settings |= {"temp_directory": str(folder / ".spill")}
    try:
        with duckdb.connect(path, read_only=True, config=settings) as db:
            # A view in the file must not reach other files or the network.
            db.execute("SET allowed_directories = ?", [[str(folder)]])
            db.execute("SET enable_external_access = false")
            for table, query in _queries(db.execute(_CATALOGUE).fetchall(), "", file.name, "Keep one in the file."):
                db.execute(f"COPY ({query}) TO ? (FORMAT parquet)", [str(folder / f"{table}.parquet")])
    except duckdb.Error as error:
        raise InputError(
            f"{file.name}: DuckDB cannot read it ({type(error).__name__}). Close any program that has it open, "
            "or export its tables as Parquet."
        ) from None


def copy_postgresql(url: str, folder: Path) -> None:
    from chartseal import postgres

    address, _, query = url.partition("?")
    options = [option for option in query.split("&") if option]
    schema = next((unquote(option[7:]) for option in options if option.startswith("schema=")), "")
    query = "&".join(option for option in options if not option.startswith("schema="))
    with postgres.connect(f"{address}?{query}", "The PostgreSQL source") as db, db.transaction():
        db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET DateStyle = ISO")
        advice = "Add ?schema=NAME to the URL."
        for table, select in _queries(db.execute(_CATALOGUE).fetchall(), schema, "The PostgreSQL source", advice):
            statement = f"COPY ({select}) TO STDOUT (FORMAT csv, HEADER)".encode()
            with (folder / f"{table}.csv").open("wb") as out, db.cursor().copy(statement) as copy:
                out.writelines(copy)


def _queries(catalogue: Iterable[tuple[str, ...]], schema: str, where: str, advice: str) -> Iterator[tuple[str, str]]:
    """Only the columns that are read leave the database."""
    schemas: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for owner, table, column in catalogue:
        if table.lower() in COLUMNS and schema in ("", owner):
            schemas[owner][table].append(column)
    found = [name for name, tables in schemas.items() if "person" in map(str.lower, tables)]
    if not found:
        raise InputError(f"{where}: no schema that can be read has the PERSON table of an OMOP CDM. Check the name.")
    if len(found) > 1:
        raise InputError(f"{where}: the schemas {' and '.join(sorted(found))} each hold a CDM. {advice}")
    for table, columns in sorted(schemas[found[0]].items()):
        required, optional = COLUMNS[table.lower()]
        if missing := set(required).difference(map(str.lower, columns)):
            raise InputError(f"{where}: {table} has no column {min(missing)} that can be read. Is it CDM 5.3 or 5.4?")
        chosen = ", ".join(_quoted(column) for column in columns if column.lower() in required + optional)
        yield table.lower(), f"SELECT {chosen} FROM {_quoted(found[0])}.{_quoted(table)}"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
