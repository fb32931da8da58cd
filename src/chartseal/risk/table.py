"""The engine on a user's table. Only the QIs' labels, the sensitive column and the columns named to keep leave."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chartseal.errors import InputError, RefusedError
from chartseal.risk.engine import generalise
from chartseal.risk.hierarchy import Hierarchy
from chartseal.risk.population import Ints
from chartseal.tables import LINE, fold, open_table, read_rows, to_text, write_table

ROW = "_row"
MISSING = ("?", "NA", "N/A", "NULL", "\\N")


@dataclass(frozen=True)
class TableSummary:
    """What `generalise_table` released. `penalty` is the mean over all rows' QI cells; a suppressed one costs 1."""

    out: Path
    k: int
    l: int  # noqa: E741
    rows: int
    people: int
    suppressed_rows: int
    suppressed_people: int
    classes: int
    smallest_class: int
    rho_max: float
    rho_avg: float
    penalty: float
    penalty_by_column: dict[str, float]


def generalise_table(
    table: Path | str,
    *,
    hierarchies: Path | str,
    qis: Sequence[str],
    sensitive: str,
    out: Path | str,
    person: str | None = None,
    keep: Sequence[str] = (),
    missing: Collection[str] = MISSING,
    k: int = 11,
    l: int = 3,  # noqa: E741
) -> TableSummary:
    """Write `table` to `out` so that each class has k people and l known sensitive values. Rows stay in order.

    `hierarchies` is a folder with a file for each QI. With `person`, the rows that share that column's value are one
    person. An empty sensitive value, or one in `missing`, does not count towards l. To keep `_row` where the table
    has no such column adds each row's number, from 0.
    """
    table, out = Path(table), Path(out)
    if out.exists() and table.exists() and out.samefile(table):
        raise InputError(f"{out} is the input. Write the result to another file.")
    data, spelt, separator = _read(table, qis, sensitive, person, keep)
    texts = {name: to_text(data[name].combine_chunks()) for name in {*qis, sensitive, person or sensitive}}
    owners = _owners(texts[person], data, f"{table}", person) if person else np.arange(len(data))
    firsts = np.unique(owners, return_index=True)[1]
    trees, columns, floors = {}, {}, {}
    for qi in qis:
        trees[qi], leaves = _match(texts[qi], _hierarchy_file(Path(hierarchies), qi), data, table, qi)
        columns[qi] = np.array(list(trees[qi].leaves), object)[leaves[firsts]].tolist()
        if person:
            floors[qi] = _common_levels(trees[qi], leaves, owners, firsts).tolist()
    values = _commonest(texts[sensitive], owners, len(firsts), missing)
    result = generalise(columns, trees, values, k=k, l=l, floors=floors, keep_roots=False)
    if result.suppressed.all():
        raise RefusedError(
            f"No class meets k={k} and l={l}, so nothing was written. {table} has {len(firsts):,} people and "
            f"{len(set(values) - {None})} known values of '{sensitive}'. Add people, or levels to the hierarchies."
        )

    released = ~result.suppressed[owners]
    output, penalties = {}, {}
    for name in sorted({*qis, sensitive, *keep}, key=lambda name: list(spelt).index(name)):
        if name in qis:
            labels = pa.array(result.labels[name], pa.string()).dictionary_encode().take(owners)
            costs = np.array([trees[name].penalty(label) for label in labels.dictionary.to_pylist()])
            penalties[name] = float(np.where(released, costs[np.asarray(labels.indices)], 1).mean())
        output[spelt[name]] = labels.dictionary_decode() if name in qis else data[name]
    write_table(out, pa.table(output).filter(released), separator=separator)
    sizes = result.class_sizes
    return TableSummary(
        out=out,
        k=k,
        l=l,
        rows=len(data),
        people=len(firsts),
        suppressed_rows=int((~released).sum()),
        suppressed_people=int(result.suppressed.sum()),
        classes=len(sizes),
        smallest_class=int(sizes.min()),
        rho_max=1 / int(sizes.min()),
        rho_avg=len(sizes) / int(sizes.sum()),
        penalty=sum(penalties.values()) / len(penalties),
        penalty_by_column={qi: penalties[qi] for qi in qis},
    )


def _read(
    table: Path, qis: Sequence[str], sensitive: str, person: str | None, keep: Sequence[str]
) -> tuple[pa.Table, dict[str, str], str | None]:
    """The needed columns, the file's spelling of each in the file's order, and its separator."""
    names = [*qis, sensitive, *([person] if person else []), *(name for name in keep if name != ROW)]
    with open_table(table, names, optional=[ROW] * (ROW in keep), verbatim=True, lines=True) as reader:
        spelt = dict(sorted(reader.found.items(), key=lambda item: reader.header.index(item[1])))
        # A QI kept under a second spelling of its name would leave as it came.
        if len(set(spelt.values())) < len(spelt) or len({*qis, sensitive}) <= len(qis) or person in (*qis, sensitive):
            raise InputError("A column is named twice among the QI, sensitive, person and kept columns. Name it once.")
        data = reader.read()
    if not len(data):
        raise InputError(f"{table}: the table has no rows. Export it again.")
    if ROW in keep and ROW not in spelt:
        data, spelt[ROW] = data.drop_columns(ROW).append_column(ROW, pa.array(np.arange(len(data)))), ROW
    return data, spelt, reader.separator


def _owners(ids: pa.Array, data: pa.Table, file: str, name: str) -> Ints:
    if (row := pc.index(ids, "").as_py()) >= 0:
        raise InputError(f"{file}, line {data[LINE][row]}: '{name}' is empty. Fill it in, or remove the row.")
    return np.asarray(ids.dictionary_encode().indices, np.int64)


def _hierarchy_file(folder: Path, qi: str) -> Path:
    """NAME.csv, or as ARX's examples are named, TABLE_hierarchy_NAME.csv."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds a hierarchy for each QI.")
    files = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in (".csv", ".tsv", ".txt")]
    found = [path for path in files if path.stem == qi]
    found = found or [path for path in files if fold(qi) in (fold(path.stem), fold(path.stem).split("hierarchy_")[-1])]
    if len(found) != 1:
        raise InputError(f"{folder} has {len(found)} hierarchies for '{qi}'. Give it one, named {qi}.csv.")
    return found[0]


def _match(column: pa.Array, path: Path, data: pa.Table, table: Path, qi: str) -> tuple[Hierarchy, Ints]:
    """The hierarchy and each row's leaf in it. An empty value that has no row is a leaf directly under the root."""
    rows = read_rows(path)
    for row in rows:
        while not row[-1]:
            row.pop()
    distinct = column.dictionary_encode()
    values = [unicodedata.normalize("NFC", value) for value in distinct.dictionary.to_pylist()]
    try:
        hierarchy = Hierarchy(_without_titles(rows, {*values, *map(_whole_number, values)}))
        if "" in values and "" not in hierarchy.leaves:
            hierarchy = Hierarchy([*hierarchy.paths, ["", hierarchy.paths[0][-1]]])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    numbers = {unicodedata.normalize("NFC", leaf): number for leaf, number in hierarchy.leaves.items()}
    whole = {_whole_number(leaf): number for leaf, number in numbers.items()}
    # Among codes, 250.0 is not 250.
    if len(whole) == len(numbers) and all(re.fullmatch(r"0|-?[1-9][0-9]*|", leaf) for leaf in whole):
        numbers, values = whole, [_whole_number(value) for value in values]
    leaves = np.array([numbers.get(value, -1) for value in values])[np.asarray(distinct.indices)]
    if len(unlisted := np.flatnonzero(leaves < 0)):
        raise InputError(
            f"{table}, line {data[LINE][unlisted[0]]}: the value of '{qi}' is not a leaf in {path} "
            f"({len(unlisted):,} of {len(leaves):,} rows are like this). Spell it as the hierarchy does, with the same "
            "letter case and decimals; or add a row to the hierarchy; or remove a row of totals or units."
        )
    return hierarchy, leaves


def _without_titles(rows: list[list[str]], values: set[str]) -> list[list[str]]:
    """Where the other rows have one root, a row with a root of its own that no value needs is a title or a header."""
    roots = Counter(row[-1] for row in rows)
    kept = [row for row in rows if roots[row[-1]] > 1 or unicodedata.normalize("NFC", row[0]) in values]
    return kept if len({row[-1] for row in kept}) == 1 and len(kept) > 1 else rows


def _whole_number(value: str) -> str:
    """39 as a data frame or a spreadsheet may save it: 39.0, 3.9E+01."""
    spelt_as_float = re.fullmatch(r"-?[0-9]+(\.0+|(\.[0-9]+)?[eE][-+]?[0-9]{1,2})", value)
    return str(int(float(value))) if spelt_as_float and float(value).is_integer() else value


def _common_levels(hierarchy: Hierarchy, leaves: Ints, owners: Ints, firsts: Ints) -> Ints:
    """For each person, the finest level whose label is true for all their rows."""
    levels = np.zeros(len(firsts), np.int64)
    for level in range(hierarchy.depth):
        nodes = hierarchy.nodes(level)[0][leaves]
        levels[owners[nodes != nodes[firsts][owners]]] = level + 1
    return levels


def _commonest(column: pa.Array, owners: Ints, people: int, missing: Collection[str]) -> list[str | None]:
    """Each person's most frequent known value; of equals, their first. Spellings that differ in case are one value."""
    distinct = column.dictionary_encode()
    folded = pa.array([unicodedata.normalize("NFC", value).casefold() for value in distinct.dictionary.to_pylist()])
    distinct = folded.dictionary_encode().take(distinct.indices)
    names, values = distinct.dictionary.to_pylist(), np.asarray(distinct.indices)
    unknown = {"", *(value.casefold() for value in missing)}
    known = np.array([name not in unknown for name in names])[values]
    pairs, first, counts = np.unique(owners[known] * len(names) + values[known], return_index=True, return_counts=True)
    owner, value = np.divmod(pairs[np.lexsort((first, -counts))], len(names))
    owner, best = np.unique(owner, return_index=True)
    chosen = np.full(people, -1)
    chosen[owner] = value[best]
    return list(np.array([*names, None], object)[chosen])
