"""Zips, gzipped files and Parquet, damaged byte by byte."""

import gzip
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fuzz import mutations, sources
from tests.sources.feed import message

_PATIENT = b'{"resourceType": "Patient", "id": "1"}\n'
_NAMES = {b"PK": "export.zip", b"PA": "notes.parquet", b"\x1f\x8b": "export.ndjson.gz"}


def seeds() -> Iterator[bytes]:
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("\u00e9/a.ndjson.gz", gzip.compress(_PATIENT, mtime=0))
        archive.writestr("b.hl7", message("ADT^A28"))
    table = pa.table({"patient_id": [1.0], "date": pa.array([0], pa.timestamp("ms", "UTC")), "text": ["No fever."]})
    pq.write_table(table, parquet := io.BytesIO(), compression="none", store_schema=False)
    yield from (packed.getvalue(), gzip.compress(_PATIENT, mtime=0), parquet.getvalue())


def mutate(data: bytes, dice: mutations.Dice) -> bytes:
    """In place, since every offset in these formats would be wrong after an insertion."""
    at, new = dice.randrange(len(data)), dice.choice((b"\0", b"\xff", b"\xff" * 4, dice.randbytes(1)))
    return data[:at] + new + data[at + len(new) :]


def check(data: bytes, folder: Path) -> None:
    (folder / _NAMES.get(data[:2], "export.zip")).write_bytes(data)
    sources.read(folder)
