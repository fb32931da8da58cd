"""CSV and its relatives. Every cell stays text, and no row is lost without a word."""

import csv
import io
import itertools
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from chartseal.errors import InputError
from chartseal.tables.layout import (
    MAX_ROW_BYTES,
    Block,
    Malformed,
    OnMalformed,
    Wanted,
    check_utf8,
    count_lines,
)

SEPARATORS = ",;\t|"
MAX_SMALL_TABLE_BYTES = 64 << 20
_SAMPLE_ROWS = 50
_SAMPLE_BYTES = 1 << 18


class Header(NamedTuple):
    separator: str
    names: list[str]
    last_line: int


class _Row(NamedTuple):
    cells: list[str]
    last_line: int


def find_header(start: bytes, wanted: Wanted, quotes: bool) -> Header:
    """The row, under any separator, that names most of the wanted columns; else the first as wide as the data."""
    text = start[:_SAMPLE_BYTES].decode(errors="ignore")
    declared = re.match(r'"?sep=(.)"?[\r\n]', text)
    candidates = []
    for separator in declared[1] if declared and declared[1].isascii() else SEPARATORS:
        rows = list(itertools.islice(_rows(text, separator, quotes), bool(declared), _SAMPLE_ROWS))
        widths = Counter(len(row.cells) for row in rows)
        usual = max(widths, key=lambda width: (widths[width], width), default=0)
        for place, row in enumerate(rows):
            filled = sum(map(bool, row.cells))
            full = filled > 1 and len(row.cells) >= usual - 1 and 2 * filled > usual
            rank = (len(wanted.matches(row.cells)), full and usual > 1, -place if not full else 0)
            candidates.append(((*rank, widths[usual] / len(rows), -place, usual), separator, rows[place:]))
    if not candidates:
        raise InputError(f"{wanted.file}: the file is empty. Export it again.")
    _, separator, (header, *data) = max(candidates, key=lambda candidate: candidate[0])
    return Header(separator, _as_wide_as(header.cells, data), header.last_line)


def _as_wide_as(names: list[str], data: list[_Row]) -> list[str]:
    """Allow for empty columns at the end of the header alone, or of the data alone."""
    named = max(i for i, name in enumerate(names) if name) + 1
    width = Counter(len(row.cells) for row in data).most_common(1)[0][0] if data else len(names)
    if width < named or any(any(row.cells[len(names) :]) for row in data if len(row.cells) == width):
        return names
    return (names + [""] * width)[:width]


def _rows(text: str, separator: str, quotes: bool) -> Iterator[_Row]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    )
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield _Row(cells, reader.line_num)
    except csv.Error:
        return  # A cell beyond the csv module's size limit ends the sample.


def read_rows(path: Path) -> list[list[str]]:
    """A small table that has no header, such as a hierarchy, with its cells trimmed."""
    with path.open("rb") as stream:
        data = stream.read(MAX_SMALL_TABLE_BYTES + 1).removeprefix(BOM_UTF8)
    if len(data) > MAX_SMALL_TABLE_BYTES:
        raise InputError(f"{path}: it is over the limit of {MAX_SMALL_TABLE_BYTES >> 20} MiB. Is it the right file?")
    check_utf8(data, str(path), 1)
    declared = re.match(rb'"?sep=([\t -~])"?[\r\n]', data)
    text = data[declared.end() if declared else 0 :].decode()

    def regularity(separator: str) -> tuple[int, int]:
        # Labels such as "[0, 5)" hold a comma on every row, but only the true separator leaves a common last cell.
        rows = [row.cells for row in itertools.islice(_rows(text, separator, True), 1000) if len(row.cells) > 1]
        return len(rows), -len({row[-1] for row in rows})

    separator = declared[1].decode() if declared else max(";\t|,", key=regularity)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    try:
        rows = [cells for row in reader if any(cells := [cell.strip() for cell in row])]
    except csv.Error:
        line = reader.line_num + bool(declared)
        raise InputError(f"{path}, line {line}: a quotation mark is out of place, or a cell is too long.") from None
    used = max((i + 1 for row in rows for i, cell in enumerate(row) if cell), default=0)
    return [row[:used] for row in rows]


def blocks(texts: Iterator[bytes], header: Header, file: str, quotes: bool, malformed: OnMalformed) -> Iterator[Block]:
    """The rows below the header."""
    *above, first = re.split(rb"\r\n|\r|\n", next(texts), maxsplit=header.last_line)
    check_utf8(b"\n".join(above), file, 1)
    line, unfinished = header.last_line + 1, b""
    for text in itertools.chain([first], texts):
        text = unfinished + text
        check_utf8(text, file, line)
        columns, misfits = _parse(text, header, quotes)
        fits = np.ones(len(columns[0]) + len(misfits), bool)
        fits[[row.number - 1 for row in misfits]] = False
        spans = np.ones(len(fits), np.int64)
        if quotes and b'"' in text:
            spans[fits] += sum(_line_breaks(column) for column in columns)
            spans[~fits] += np.array([count_lines(row.text.encode()) for row in misfits], np.int64)
        starts = line + np.cumsum(spans) - spans
        # The last row is the end mark, or an open quotation that swallowed it and goes on in the next block.
        line = int(starts[-1])
        unfinished = b"".join(text.splitlines(keepends=True)[1 - spans[-1] :]) if spans[-1] > 1 else b""
        if len(unfinished) > MAX_ROW_BYTES:
            break
        for row in misfits:
            if row.number < len(fits) and row.text.strip(header.separator + ' \t"'):
                reason = f"the header has {len(header.names)} cells and this row has {row.actual_columns}"
                malformed(Malformed(file, int(starts[row.number - 1]), reason, row.text))
        lines = starts[:-1][fits[:-1]]
        yield _without_empty_rows(Block(header.names, [column[: len(lines)] for column in columns], lines))
    if unfinished:
        raise InputError(f"{file}, line {line}: a quotation mark is never closed. Mend that row, or export it again.")


def _parse(text: bytes, header: Header, quotes: bool) -> tuple[list[pa.Array], list[arrow_csv.InvalidRow]]:
    misfits = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        misfits.append(row)
        return "skip"

    places = [str(place) for place in range(len(header.names))]
    marked = text + header.separator.encode() * (len(places) - 1) + b"end"
    table = arrow_csv.read_csv(
        pa.BufferReader(marked),
        arrow_csv.ReadOptions(column_names=places, use_threads=False, block_size=len(marked) + 1),
        arrow_csv.ParseOptions(
            delimiter=header.separator,
            quote_char='"' if quotes else False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string()), check_utf8=False),
    )
    return [column.combine_chunks() for column in table.columns], misfits


def _line_breaks(column: pa.Array) -> npt.NDArray[np.int64] | int:
    data = bytes(column.buffers()[2] or b"")
    if b"\n" not in data and b"\r" not in data:
        return 0
    return np.asarray(pc.count_substring_regex(column, r"\r\n|\r|\n"), np.int64)


def _without_empty_rows(block: Block) -> Block:
    empty = np.ones(len(block.lines), bool)
    for column in block.columns:
        empty &= np.asarray(pc.binary_length(pc.ascii_trim_whitespace(column))) == 0
        if not empty.any():
            return block
    return Block(block.names, [column.filter(pa.array(~empty)) for column in block.columns], block.lines[~empty])
