"""The units' rows as CDM 5.4 tables. Each shard writes its rows, and the shards are then joined in order."""

import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from chartseal import atomic
from chartseal.omop.rows import Row

_ROW_GROUP_BYTES = 8 * 2**20
_CHUNK_ROWS = 256


@cache
def schemas() -> dict[str, pa.Schema]:
    tables = tomllib.loads(files(__package__).joinpath("cdm.toml").read_text("utf-8"))
    return {table: pa.schema(tuple(column.split(":")) for column in tables[table].split()) for table in tables}


class Tables:
    """One shard's rows. They go into Arrow a few at a time, while they are still in the processor's cache."""

    def __init__(self) -> None:
        self._waiting: defaultdict[str, list[Row]] = defaultdict(list)
        self._chunks: defaultdict[str, list[pa.StructArray]] = defaultdict(list)

    def add(self, table: str, rows: Sequence[Row]) -> None:
        waiting = self._waiting[table]
        waiting += rows
        if len(waiting) >= _CHUNK_ROWS:
            self._chunks[table].append(_chunk(table, waiting))
            waiting.clear()

    def write(self, path: Path) -> dict[str, pa.RecordBatch]:
        batches = {table: _batch(table, rows, self._chunks[table]) for table, rows in self._waiting.items()}
        content = {table: memoryview(batch.serialize()) for table, batch in batches.items()}
        atomic.write(path, msgspec.msgpack.encode(content))
        return batches


def join_shards(shards: Iterable[Path], folder: Path, once: Mapping[str, Sequence[Row]]) -> None:
    """`once` holds the rows that belong to no one shard. Every table is written, even if it is empty."""
    folder.mkdir()
    writers = {
        table: pq.ParquetWriter(folder / f"{table}.parquet", schema, compression="zstd")
        for table, schema in schemas().items()
    }
    waiting: dict[str, list[pa.RecordBatch]] = {table: [] for table in writers}

    def flush(table: str) -> None:
        writers[table].write_table(pa.Table.from_batches(waiting[table], schemas()[table]))
        waiting[table].clear()

    try:
        for table, rows in once.items():
            waiting[table].append(_batch(table, rows))
        for shard in shards:
            for table, content in msgspec.msgpack.decode(shard.read_bytes(), type=dict[str, bytes]).items():
                waiting[table].append(pa.ipc.read_record_batch(content, schemas()[table]))
                if sum(batch.nbytes for batch in waiting[table]) > _ROW_GROUP_BYTES:
                    flush(table)
        for table in writers:
            flush(table)
    finally:
        for writer in writers.values():
            writer.close()


def _batch(table: str, rows: Sequence[Row], before: Sequence[pa.StructArray] = ()) -> pa.RecordBatch:
    return pa.RecordBatch.from_struct_array(pa.concat_arrays([*before, _chunk(table, rows)])).cast(schemas()[table])


def _chunk(table: str, rows: Sequence[Row]) -> pa.StructArray:
    return pa.array(rows, _as_written(table))


@cache
def _as_written(table: str) -> pa.StructType:
    fields = schemas()[table]
    return pa.struct((field.name, pa.string() if pa.types.is_temporal(field.type) else field.type) for field in fields)
