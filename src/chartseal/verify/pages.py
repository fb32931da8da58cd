"""Where a Parquet file's row groups lie and how much they unpack to, before any of it is unpacked.

The footer states a size, but the reader never holds pages to it: 70 kB of zstd can claim and deliver 2 GB. So the page
headers are read. The footer is read here too, as pyarrow's accessor for a column aborts the process on some damage.
Both are in Thrift's compact protocol, and the fields' numbers are those of parquet.thrift.
"""

from typing import Any, BinaryIO, NamedTuple

_MAX_DEPTH = 8
_MAX_FIELDS = 100
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _STRUCT = 1, 2, 3, 4, 5, 6, 7, 8, 9, 12

_Fields = dict[tuple[int, int], Any]
"""By number and type, since Thrift passes over a field of the wrong type."""


class RowGroup(NamedTuple):
    """`chunks` holds each column's range of bytes."""

    rows: int
    chunks: list[range]

    @property
    def size(self) -> int:
        return sum(map(len, self.chunks))


def row_groups(footer: BinaryIO) -> list[RowGroup]:
    """Raises ValueError if the footer cannot be read."""
    try:
        return [
            RowGroup(abs(group[3, _I64]), [_chunk(column[3, _STRUCT]) for column in group[1, _LIST]])
            for group in _struct(footer, 0)[4, _LIST]
        ]
    except (KeyError, TypeError):
        raise ValueError("the footer lacks a field") from None


def unpacked_size(file: BinaryIO, group: RowGroup) -> int:
    """Raises ValueError if a header cannot be read."""
    total = 0
    for chunk in group.chunks:
        file.seek(chunk.start)
        while file.tell() < chunk.stop:
            header = _struct(file, 0)
            unpacked, packed = header.get((2, _I32), -1), header.get((3, _I32), -1)
            if min(unpacked, packed) < 0:
                raise ValueError("a page has no size")
            total += unpacked
            file.seek(packed, 1)
            if file.tell() > chunk.stop:
                raise ValueError("a page ends outside its column")
    return total


def _chunk(column: _Fields) -> range:
    start, dictionary = column[9, _I64], column.get((11, _I64), 0)
    start = dictionary if 0 < dictionary < (start or 2**63) else start
    if min(start, column[7, _I64]) < 0:
        raise ValueError("a column lies outside the file")
    return range(start, start + column[7, _I64])


def _struct(file: BinaryIO, depth: int) -> _Fields:
    fields, number = {}, 0
    while first := _byte(file):
        number, kind = number + (first >> 4), first & 15
        if first < 16 or number > _MAX_FIELDS:
            raise ValueError("fields are out of order, or too many")
        fields[number, kind] = kind == _TRUE if kind in (_TRUE, _FALSE) else _value(file, kind, depth)
    return fields


def _value(file: BinaryIO, kind: int, depth: int) -> Any:
    """Integers, structs and lists. Anything else is skipped."""
    if kind in (_I16, _I32, _I64):
        zigzag = _varint(file)
        if kind != _I64 and zigzag >> 32:
            raise ValueError("a number is too large for its type")
        return zigzag >> 1 ^ -(zigzag & 1)
    if kind in (_BYTE, _DOUBLE, _BINARY):
        return file.seek(_varint(file) if kind == _BINARY else 1 if kind == _BYTE else 8, 1)
    if kind == _STRUCT and depth < _MAX_DEPTH:
        return _struct(file, depth + 1)
    if kind == _LIST and depth < _MAX_DEPTH:
        count, inner = divmod(_byte(file), 16)
        if inner not in (_BYTE, _DOUBLE):  # Each of the others reads a byte, so a list ends with the file.
            return [_value(file, inner, depth + 1) for _ in range(_varint(file) if count == 15 else count)]
    raise ValueError("a field is of an unknown kind, or nested too deeply")


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 56, 7):
        byte = _byte(file)
        value |= (byte & 127) << shift
        if byte < 128:
            return value
    raise ValueError("a number is too long")


def _byte(file: BinaryIO) -> int:
    if not (data := file.read(1)):
        raise ValueError("the file ends too soon")
    return data[0]
