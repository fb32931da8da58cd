"""A release's Parquet table. After a purge no signature covers it, so anyone could have written it."""

import io
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

from chartseal.verify.rows import TableTask, tally_table
from fuzz import mutations
from tests.release import sample

_NUMBERS = (b"\0", b"\x01", b"\x7f", b"\xff\xff\xff\xff\x07", b"\xfe\xff\xff\xff\x0f", b"\xff" * 9 + b"\x01")


def seeds() -> Iterator[bytes]:
    rows = sample.make_tables(sample.make_units())["measurement"]
    for options in ({}, {"compression": "zstd"}, {"use_dictionary": False, "data_page_version": "2.0"}):
        pq.write_table(rows, table := io.BytesIO(), 12, **{"compression": "none", "store_schema": False} | options)
        yield table.getvalue()


def mutate(data: bytes, dice: mutations.Dice) -> bytes:
    """Sizes and counts are varints. The footer's stated length follows a change to the footer."""
    at = dice.randrange(max(1, len(data) - 8))
    new = dice.choice(_NUMBERS) if dice.random() < 0.5 else dice.randbytes(1)
    footer = int.from_bytes(data[-8:-4], "little")
    if at < len(data) - 8 - footer or footer > len(data):
        return data[:at] + new + data[at + len(new) :]
    return data[:at] + new + data[at + 1 : -8] + (footer + len(new) - 1).to_bytes(4, "little") + data[-4:]


def check(data: bytes, folder: Path) -> None:
    (folder / "table.parquet").write_bytes(data)
    tally_table(TableTask(folder, "table.parquet", 0, 1, bytes(16)))
