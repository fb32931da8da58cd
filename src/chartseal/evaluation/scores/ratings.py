"""Agreement in any table of nominal ratings, with one row for each thing rated and one column for each rater."""

import re
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import msgspec
import numpy as np

from chartseal.errors import InputError
from chartseal.evaluation.scores.result import Kappa
from chartseal.release.agreement import agreements

MAX_VALUES = 200


class TableAgreement(msgspec.Struct, frozen=True):
    """`rows` counts those that two or more raters rated."""

    alpha: float | None
    rows: int
    raw: float | None
    pairs: list[Kappa]


def table_agreement(path: Path | str, raters: Sequence[str]) -> TableAgreement:
    """An empty cell is a missing rating. Letter case is ignored."""
    from chartseal.tables import read_table

    if not 2 <= len(set(raters)) == len(raters):
        raise InputError("Name two or more different columns, one for each rater.")
    table, values = read_table(path, raters), {"": -1}
    codes = np.array(
        [[values.setdefault(_rating(cell), len(values) - 1) for cell in table[name].to_pylist()] for name in raters],
        np.int64,
    )
    if (size := len(values) - 1) > MAX_VALUES:
        raise InputError(f"{path}: those columns hold more than {MAX_VALUES} different values. Name the ratings.")
    counts = (codes[:, :, None] == np.arange(size)).sum(axis=0)
    (found,), pairs = agreements(counts, np.zeros(len(counts), np.int64), 1), []
    for (first, a), (second, b) in combinations(zip(raters, codes, strict=True), 2):
        cells = (a * size + b)[(a >= 0) & (b >= 0)]
        pairs.append(Kappa.of(first, second, np.bincount(cells, minlength=size**2).reshape(size, size)))
    return TableAgreement(found.alpha, found.responses, found.raw, pairs)


def _rating(cell: str) -> str:
    """A data frame writes 2 as 2.0, but only in the column of a rater who left a gap."""
    return re.sub(r"(?<=\d)[.,]0+$", "", cell.casefold())
