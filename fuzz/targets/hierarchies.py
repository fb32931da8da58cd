"""A hierarchy, through `generalise`. Whatever is written must meet k."""

import csv
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from chartseal.risk.table import generalise_table
from fuzz import mutations

_K = 3
_TABLE = "age,illness\n" + "".join(f"{30 + row * row % 7},{row % 3}\n" for row in range(14))


def seeds() -> Iterator[bytes]:
    yield "".join(f"{age};[{age // 2 * 2}, {age // 2 * 2 + 2});{age // 4 * 4}+;*\n" for age in range(30, 38)).encode()
    yield "".join(f"{age};{'low' if age < 33 else 'high'}\n" for age in range(30, 38)).encode()


def mutate(data: bytes, dice: mutations.Dice) -> bytes:
    return mutations.separated(data, dice, (b"\n", b";"), (b"*", b"30", b"31", b'"', b",", b"sep=,", b"\r", b";" * 40))


def check(data: bytes, folder: Path) -> None:
    (folder / "age.csv").write_bytes(data)
    (table := folder / "table.csv").write_text(_TABLE)
    out = folder / "out.csv"
    done = generalise_table(table, hierarchies=folder, qis=["age"], sensitive="illness", out=out, k=_K, l=2)
    with out.open(newline="", encoding="utf-8") as file:
        classes = Counter(row["age"] for row in csv.DictReader(file))
    assert min(classes.values()) >= _K
    assert classes.total() + done.suppressed_rows == done.rows
