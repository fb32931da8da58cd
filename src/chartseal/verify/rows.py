"""Show that a Parquet table and the units hold the same rows, without holding either.

Each side spells a row as the same tuple of typed values, and hashes it under a key that is drawn for each run, after
the release was made. A table is then the sum of those hashes, so order does not matter.
"""

import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from hashlib import blake2b
from itertools import repeat
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from chartseal.errors import InputError
from chartseal.release import Release
from chartseal.verify.documents import reason
from chartseal.verify.pages import row_groups, unpacked_size

_FINGERPRINT_BYTES = 16
_MAX_COLUMNS = 64
_MAX_EXPANSION = 10_000
_MAX_FOOTER_BYTES = 2 << 20
_MAX_GROUP_BYTES = 256 << 20
_MAX_ROWS_A_BYTE = 10
_SLICE_BYTES = 32 << 20
_BATCH_ROWS = 4096
_COLUMN = re.compile(r"\w{1,100}")
_spell = msgspec.msgpack.Encoder().encode


class Tally(NamedTuple):
    """A multiset of rows."""

    rows: int = 0
    total: int = 0

    @classmethod
    def of(cls, fingerprints: bytes | bytearray) -> "Tally":
        words = np.frombuffer(fingerprints, np.uint32).reshape(-1, _FINGERPRINT_BYTES // 4)
        return cls(len(words), sum(int(column.sum(dtype=np.uint64)) << 32 * at for at, column in enumerate(words.T)))

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, self.total + other.total)


@contextmanager
def open_table(release: Release, name: str) -> Iterator["Table"]:
    """Any fault met while the table is open becomes an InputError."""
    with release.open(name) as file:
        try:
            yield Table(file, name)
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            if isinstance(error, InputError) or (isinstance(error, OSError) and error.errno):
                raise
            raise InputError(f"{name}: damaged, or not Parquet.") from None


class Table:
    """A Parquet file from someone else. A small file cannot unpack into more than its size warrants."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._name, self._raw = name, file
        self._size = size = os.fstat(file.fileno()).st_size
        self._footer = int.from_bytes(os.pread(file.fileno(), 4, max(0, size - 8)), "little")
        if self._footer > _MAX_FOOTER_BYTES + size // 10:
            raise InputError(f"{name}: damaged, or not Parquet.")
        plain = pq.ParquetFile(file)
        self.schema: pa.Schema = plain.schema_arrow
        self.metadata = plain.metadata
        names = self.schema.names
        known = all(_COLUMN.fullmatch(field.name) and python_type(field.type) for field in self.schema)
        if not (known and 0 < len(set(names)) == len(names) <= _MAX_COLUMNS):
            raise InputError(f"{name}: its columns are not those of a CDM table.")
        self._text = [field.name for field in self.schema if _is_text(field.type)]
        self._file = pq.ParquetFile(file, metadata=self.metadata, read_dictionary=self._text, buffer_size=1 << 20)

    def batches(self, part: int = 0, parts: int = 1) -> Iterator[pa.RecordBatch]:
        groups = row_groups(io.BytesIO(os.pread(self._raw.fileno(), self._footer, self._size - 8 - self._footer)))
        # Row groups can point at the same bytes, and a few bytes can stand for billions of rows.
        if sum(g.size for g in groups) > self._size or sum(g.rows for g in groups) > _MAX_ROWS_A_BYTE * self._size:
            raise self._too_large()
        for group in range(part, len(groups), parts):
            stated, budget = groups[group], _MAX_EXPANSION * groups[group].size
            if unpacked_size(self._raw, stated) > min(budget, _MAX_GROUP_BYTES):
                raise self._too_large()
            rows_left = stated.rows
            for batch in self._file.iter_batches(_BATCH_ROWS, row_groups=[group], use_threads=False):
                # Text is read as dictionaries, so its size is known before it is spelt out.
                batch.validate(full=True)
                lengths = [pc.binary_length(batch[name].dictionary).take(batch[name].indices) for name in self._text]
                size = 8 * len(batch) * len(self.schema) + sum(pc.sum(column).as_py() or 0 for column in lengths)
                budget, rows_left = budget - size, rows_left - len(batch)
                if min(budget, rows_left) < 0:
                    raise self._too_large()
                widest = 1 + sum(pc.max(column).as_py() or 0 for column in lengths)
                step = len(batch) if size < _SLICE_BYTES else _SLICE_BYTES // widest
                for start in range(0, len(batch), step or 1):
                    yield batch.slice(start, step or 1).cast(self.schema)

    def _too_large(self) -> InputError:
        return InputError(f"{self._name}: unpacks to far more than a table of its size can hold.")


class TableTask(NamedTuple):
    folder: Path
    name: str
    part: int
    parts: int
    key: bytes


def tally_table(task: TableTask) -> tuple[str, Tally | str]:
    """The rows in some of a table's row groups, or why they cannot be read."""
    tally = Tally()
    try:
        with open_table(Release(task.folder), task.name) as table:
            for batch in table.batches(task.part, task.parts):
                rows = zip(*(_values(batch[name]) for name in sorted(table.schema.names)), strict=True)
                tally = tally.plus(Tally.of(fingerprints(rows, task.key)))
    except (InputError, OSError) as error:
        return task.name, reason(error)
    return task.name, tally


def fingerprints(rows: Iterable[tuple[object, ...]], key: bytes) -> bytes:
    """End to end. BLAKE2 takes a salt at no cost, and a secret one keys it, as it has no length extension."""
    fresh, found = blake2b(digest_size=_FINGERPRINT_BYTES, salt=key).copy, []
    try:
        for spelt in map(_spell, rows):
            (digest := fresh()).update(spelt)
            found.append(digest.digest())
    except OverflowError:
        raise InputError("a row holds an integer that no table can") from None
    return b"".join(found)


def split_fingerprints(joined: bytes | bytearray) -> list[bytes]:
    found: list[bytes] = np.frombuffer(joined, f"V{_FINGERPRINT_BYTES}").tolist()
    return found


def _values(column: pa.Array) -> Iterable[object]:
    if column.null_count == len(column):
        return repeat(None, len(column))
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us"))
    # NumPy makes dates many times faster than Arrow does, but would turn integers with nulls into floats.
    values: list[object] = (
        column.to_numpy(zero_copy_only=False).tolist() if pa.types.is_temporal(column.type) else column.to_pylist()
    )
    return values


def _is_text(kind: pa.DataType) -> bool:
    return python_type(kind) is str


def python_type(kind: pa.DataType) -> Any:
    """None for a type that no CDM column has."""
    tests = {
        str: pa.types.is_string(kind) or pa.types.is_large_string(kind),
        int: pa.types.is_integer(kind),
        float: pa.types.is_float64(kind),
        date: pa.types.is_date32(kind),
        datetime: pa.types.is_timestamp(kind) and kind.tz is None,
    }
    return next((found for found, holds in tests.items() if holds), None)
