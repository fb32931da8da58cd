"""Events from the operational PostgreSQL: one read-only snapshot, filtered by the server, and streamed."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from chartseal import postgres
from chartseal.corpus.bronze.events import FIELDS, REQUIRED, Intake
from chartseal.corpus.bronze.mapping import Columns, needs_tenant
from chartseal.corpus.steps import Signal
from chartseal.errors import InputError, needs_extra
from chartseal.tables import DateColumn, DateOrder, fold, to_text

with needs_extra("postgres"):
    import psycopg
    from psycopg import sql

TABLES: dict[str, Signal] = {"ui_interaction_events": "attention", "hospital_events": "action"}
USUAL = {"at": ["occurred_at", "created_at"], "element": ["element_id", "event_type"]}

_ROWS = 20_000
_TIMES = {"timestamptz": pa.timestamp("us", "UTC"), "timestamp": pa.timestamp("us")}
_COLUMNS = """
    SELECT attname, typname FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped
"""


def read(url: str, intake: Intake, columns: Columns, date_order: DateOrder | None) -> None:
    with postgres.connect(url, "The source database") as db, db.transaction():
        db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        # Events with one timestamp keep the order in which they were stored, which these two would disturb.
        db.execute("SET LOCAL synchronize_seqscans = off; SET LOCAL max_parallel_workers_per_gather = 0")
        tables = {table: dict(db.execute(_COLUMNS, [table]).fetchall()) for table in TABLES}
        if not any(tables.values()):
            raise InputError(f"The source database has no table or view named {' or '.join(TABLES)}. Check the URL.")
        for table, types in tables.items():
            if types:
                found = _find(table, types, columns.spellings(USUAL))
                if "tenant_id" not in found and not intake.tenant:
                    raise needs_tenant(table)
                columns.note(found)
                dates = DateColumn(f"{table}.{found['at']}", date_order, option="--date-order")
                _stream(db, table, found, _TIMES.get(types[found["at"]]), intake, dates)


def _find(table: str, types: Mapping[str, str], spellings: Mapping[str, Sequence[str]]) -> dict[str, str]:
    names = {fold(name): name for name in types}
    found = {field: names[fold(name)] for field in FIELDS for name in reversed(spellings[field]) if fold(name) in names}
    for field in REQUIRED[1:]:
        if field not in found:
            raise InputError(f"{table}: no column for {field}. Name it with --column {field}=NAME.")
    return found


def _stream(
    db: psycopg.Connection[Any],
    table: str,
    found: Mapping[str, str],
    time_type: pa.DataType | None,
    intake: Intake,
    dates: DateColumn,
) -> None:
    signal, at = TABLES[table], sql.Identifier(found["at"])
    tenants = [tenant for tenant in intake.consented[signal] if intake.tenant in (None, tenant)]
    conditions: list[sql.Composable] = [sql.Literal(bool(tenants))]
    if "tenant_id" in found:
        conditions.append(sql.SQL("{}::text = ANY({}::text[])").format(sql.Identifier(found["tenant_id"]), tenants))
    selected = {field: sql.SQL("{}::text").format(sql.Identifier(name)) for field, name in found.items()}
    if time_type:
        db.execute("SELECT set_config('timezone', %s, true)", [intake.zone])
        selected["at"] = sql.SQL("CASE WHEN isfinite({0}) THEN (extract(epoch FROM {0}) * 1000000)::int8 END").format(
            at
        )
        ends = zip(("{} >= {}", "{} < {}"), intake.window, strict=True)
        conditions += [sql.SQL(test).format(at, end) for test, end in ends if end]
    query = sql.SQL("SELECT {} FROM {} WHERE {}").format(
        sql.SQL(", ").join(selected.values()), sql.Identifier(table), sql.SQL(" AND ").join(conditions)
    )
    with db.cursor(name="events") as cursor:
        cursor.execute(query)
        for rows in itertools.takewhile(bool, map(cursor.fetchmany, itertools.repeat(_ROWS))):
            batch = dict.fromkeys(FIELDS, pa.repeat("", len(rows)))
            for field, values in zip(selected, zip(*rows, strict=True), strict=True):
                typed = field == "at" and time_type
                batch[field] = pa.array(values, time_type) if typed else to_text(pa.array(values, pa.string()))
            intake.add(pa.record_batch(batch), signal, dates, names_tenant="tenant_id" in found)
