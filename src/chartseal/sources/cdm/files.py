"""Which files are which table of which export. An export is a folder, or a zip, that has a PERSON table."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from chartseal.errors import InputError
from chartseal.record import Item
from chartseal.sources.cdm.layout import COLUMNS, NOT_RECORDS
from chartseal.sources.files import File
from chartseal.sources.part import Context, Part, Ready
from chartseal.workspace.policy import Policy

_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".jsonl")
_NAMES = "|".join(sorted({*COLUMNS, *NOT_RECORDS}, key=len, reverse=True))
# As in `cdm.person.csv`, `omop_person.csv` and `measurement_000012.parquet`.
_TABLE = re.compile(rf"(?:.*?[._-])??({_NAMES})(?:[._-](?:part)?[\d._-]+)?(?:\.(?:snappy|zstd|gz))?(?:\.[a-z]+)?")
_STRIPE_BYTES = 48 * 2**20
_MAX_STRIPES = 8
_COMPRESSION = 6


def claim(files: Sequence[File], context: Context) -> Iterator[Part]:
    exports: defaultdict[PurePosixPath, defaultdict[str, list[File]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        if placed := _place(file):
            exports[placed[0]][placed[1]].append(file)
    whole = [tables for tables in exports.values() if "person" in tables]
    for number, tables in enumerate(whole, 1):
        # Each export counts its people from 1.
        export = Export("person_id" if number == 1 else f"person_id {number}", dict(tables), context.policy)
        for name, own in tables.items():
            if name in NOT_RECORDS:
                yield Ready(tuple(own))
            elif name == "person":
                joined = [*own, *tables.get("death", ()), *tables.get("location", ())]
                yield Table(tuple(joined), sum(file.size for file in joined), export, name)
            else:
                yield from (part for file in own for part in _stripes(file, export, name))


def explain(file: File) -> None:
    """For a file that no reader took: raise if it is a table of an export that has lost its people."""
    if (placed := _place(file)) and placed[1] in COLUMNS and b"_id" in file.head().lower():
        raise InputError(f"{file.name}: an OMOP table needs the PERSON table in its folder, and among the sources.")


@dataclass(frozen=True)
class Export:
    system: str
    """The identifier system of its `person_id`s."""
    tables: dict[str, list[File]]
    policy: Policy


@dataclass(frozen=True)
class Table:
    """Workers take turns at the batches of a large file."""

    files: tuple[File, ...]
    size: int
    export: Export
    name: str
    stripe: int = 0
    stripes: int = 1

    def read(self, dropped_fields: Counter[str]) -> Iterator[tuple[int, Item]]:
        from chartseal.sources.cdm import entries, rows

        export = self.export
        order = export.policy.sources.date_order
        convert = entries.converter(self.name, export.system, export.tables, order)
        for file in export.tables["person"] if self.name == "person" else self.files:
            for line, row in rows.read(file, self.name, order, dropped_fields, self.stripe, self.stripes):
                yield line, convert(row) if isinstance(row, dict) else row


def _stripes(file: File, export: Export, name: str) -> Iterator[Part]:
    compressed = file.suffix == ".parquet" or file.name.lower().endswith(".gz")
    size = file.size * (_COMPRESSION if compressed else 1)
    stripes = min(_MAX_STRIPES, size // _STRIPE_BYTES + 1)
    return (Table((file,), size // stripes, export, name, stripe, stripes) for stripe in range(stripes))


def _place(file: File) -> tuple[PurePosixPath, str] | None:
    """The export's folder and the table's name."""
    path = PurePosixPath(file.name)
    own, folder = (_TABLE.fullmatch(name.lower().removesuffix(".gz")) for name in (path.name, path.parent.name))
    # A folder that only ends in a table's name, such as `my_cohort`, is not that table.
    if folder and path.parent.name.lower().partition(".")[0] == folder[1] and (not own or own[1] == folder[1]):
        return (path.parent.parent, folder[1]) if file.suffix in _SUFFIXES else None
    return (path.parent, own[1]) if own and file.suffix in _SUFFIXES else None
