"""One way in for every table. The format is read from the bytes, never from the file's name."""

import functools
import io
import itertools
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chartseal.compressed import GZIP, READ_FAULTS, damaged, gunzip
from chartseal.errors import InputError
from chartseal.tables import delimited
from chartseal.tables.layout import LINE, Block, OnMalformed, Wanted, refuse, whole_lines

Format = Literal["csv", "jsonl", "parquet"]
_PARQUET_BATCH_ROWS = 65_536
_PARQUET_BATCH_BYTES = 32 << 20
_PARQUET_DAMAGE = (pa.ArrowException, OSError, UnicodeDecodeError)
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class TableReader:
    """An open table. Iterate over it, once, for its `pyarrow.RecordBatch`es."""

    name: str
    format: Format
    separator: str | None
    header: list[str] = field(repr=False)
    found: dict[str, str]
    """The file's own spelling of each wanted column that it has."""
    columns: list[str] = field(repr=False)
    _batches: Iterator[pa.RecordBatch] = field(repr=False)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return self._batches

    def read(self) -> pa.Table:
        """All remaining rows."""
        if batches := list(self):
            return pa.Table.from_batches(batches)
        return pa.table({name: pa.array([], pa.int64() if name == LINE else pa.string()) for name in self.columns})


@contextmanager
def open_table(
    source: Path | str | IO[bytes],
    columns: Sequence[str] = (),
    *,
    optional: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
    others: bool = False,
    verbatim: Collection[str] | Literal[True] = (),
    lines: bool = False,
    quotes: bool = True,
    name: str | None = None,
    on_malformed: OnMalformed = refuse,
) -> Iterator[TableReader]:
    """Stream CSV, JSON Lines (either may be gzipped) or Parquet.

    Batches hold `columns`, then `optional`, under the names asked for; with `others`, or with nothing asked for, the
    file's other columns follow. `aliases` lists the header names to look for in place of a column's own. Every cell
    is trimmed text, and a missing one is "". `verbatim` columns (True for all) are left as the file has them:
    untrimmed, and with Parquet's types and nulls. `lines` adds the column LINE, the line (in Parquet, the row) on
    which each row starts. `quotes=False` reads quotation marks as ordinary text.
    """
    with ExitStack() as stack:
        file = name or str(source if isinstance(source, Path | str) else getattr(source, "name", "the table"))
        wanted = Wanted(file, columns, optional, aliases or {})
        others = others or not wanted.names
        stream, start = _open(source, file, stack)
        kind: Format
        separator = None
        if start.startswith(b"PAR1"):
            kind, (header, blocks) = "parquet", _parquet(stream, wanted, others)
        else:
            texts = whole_lines(stream, file)
            first = next(texts, b"")
            texts = itertools.chain([first], texts)
            if re.match(rb"\s*\[\s*\{", first):
                raise InputError(f"{file}: this is one JSON array. Save it as JSON Lines, with one object a line.")
            if re.match(rb"\s*\{", first):
                kind, (header, blocks) = "jsonl", _json_lines(texts, wanted, others, on_malformed)
            else:
                found = delimited.find_header(first, wanted, quotes)
                kind, separator, header = "csv", found.separator, found.names
                blocks = delimited.blocks(texts, found, file, quotes, on_malformed)
        wanted.require(header)
        spelt = {column: header[place] for column, place in wanted.locate(header).items()}
        if others:
            rest = [cell for cell in header if cell and cell not in spelt.values() and cell not in wanted.names]
            wanted = Wanted(file, columns, [*optional, *rest], wanted.aliases)
        batches = _batches(blocks, wanted, others, wanted.names if verbatim is True else verbatim, lines)
        names = wanted.names + [LINE] * lines
        yield TableReader(file, kind, separator, [cell for cell in header if cell], spelt, names, batches)


def read_table(source: Path | str | IO[bytes], columns: Sequence[str] = (), **options: Any) -> pa.Table:
    """The whole of `open_table`, in memory."""
    with open_table(source, columns, **options) as table:
        return table.read()


def to_text(column: pa.Array) -> pa.Array:
    """Any flat column as trimmed text, with "" for a missing value."""
    if pa.types.is_floating(column.type):
        # A data frame stores whole numbers with gaps as floats, which Arrow would print as 1e+10.
        column = pc.if_else(pc.is_nan(column), None, column)
        whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**53))
        digits = pc.if_else(whole, column, None).cast(pa.int64()).cast(pa.string())
        column = pc.coalesce(digits, column.cast(pa.string()))
    column = pc.ascii_trim_whitespace(column.cast(pa.string()))
    return column.fill_null("") if column.null_count else column


def _open(source: Path | str | IO[bytes], file: str, stack: ExitStack) -> tuple[IO[bytes], bytes]:
    if isinstance(source, Path | str):
        try:
            stream = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}. Give the path of a CSV, JSON Lines or Parquet file.") from None
    else:
        stream = io.BufferedReader(cast(io.RawIOBase, source))
        stack.callback(stream.detach)  # The caller closes its own stream.
    try:
        if stream.peek(4).startswith(GZIP):
            stream = stack.enter_context(gunzip(stream, file))
        start = stream.peek(4)
    except READ_FAULTS:
        raise damaged(file) from None
    if start.startswith(_WORKBOOKS):
        raise InputError(f"{file}: this is a workbook or an archive. Save the sheet as CSV (UTF-8), or unpack it.")
    if start.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise InputError(f"{file}: the text is UTF-16, not UTF-8. Save the file again as UTF-8.")
    return stream, start


def _json_lines(
    texts: Iterator[bytes], wanted: Wanted, others: bool, on_malformed: OnMalformed
) -> tuple[list[str], Iterator[Block]]:
    from chartseal.tables import jsonl

    needed = functools.cache(lambda key: others or bool(wanted.matches([key])))
    blocks = jsonl.blocks(texts, wanted.file, needed, on_malformed)
    first = next(blocks, None)
    if first is None:
        raise InputError(f"{wanted.file}: no line is one whole JSON object. Save it with one object a line.")
    return list(first.names), itertools.chain([first], blocks)


def _parquet(stream: IO[bytes], wanted: Wanted, others: bool) -> tuple[list[str], Iterator[Block]]:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
        header = file.schema_arrow.names
    except _PARQUET_DAMAGE:
        raise damaged(wanted.file) from None

    def blocks() -> Iterator[Block]:
        chosen = None if others else list(dict.fromkeys(header[place] for place in wanted.locate(header).values()))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        widest = max((group.total_byte_size // group.num_rows for group in groups if group.num_rows > 0), default=0)
        row, rows = 1, min(_PARQUET_BATCH_ROWS, _PARQUET_BATCH_BYTES // max(widest, 1) + 1)
        try:
            for batch in file.iter_batches(rows, columns=chosen, use_threads=False):
                batch.validate(full=True)  # Arrow trusts that a file's text is UTF-8.
                yield Block(batch.schema.names, batch.columns, np.arange(row, row + len(batch)))
                row += len(batch)
        except _PARQUET_DAMAGE:
            raise damaged(wanted.file) from None

    return header, blocks()


def _batches(
    blocks: Iterator[Block], wanted: Wanted, others: bool, verbatim: Collection[str], lines: bool
) -> Iterator[pa.RecordBatch]:
    for block in blocks:
        if not len(block.lines):
            continue
        places = wanted.locate(block.names)
        if others and any(
            name and name not in places and i not in places.values() for i, name in enumerate(block.names)
        ):
            raise InputError(
                f"{wanted.file}: a new key appears after line {block.lines[0]}. Give the first line every key."
            )
        columns = {}
        for name in wanted.names:
            column = block.columns[places[name]] if name in places else pa.repeat("", len(block.lines))
            try:
                columns[name] = column if name in verbatim else to_text(column)
            except pa.ArrowException:
                raise InputError(
                    f"{wanted.file}: column '{name}' holds lists, records or bytes. Make it text."
                ) from None
        if lines:
            columns[LINE] = pa.array(block.lines)
        yield pa.record_batch(columns)
