"""Parse a unit file in one pass, with its rows in the types of their Parquet tables."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec
import pyarrow as pa
from msgspec.structs import astuple

from chartseal.errors import InputError
from chartseal.release import Unit, parse
from chartseal.release.unit import SHARED_TABLES
from chartseal.verify.rows import python_type

MAX_SHARED_BYTES = 4 << 10

_MAX_LABEL_BYTES = 16 << 10
_MIN_ROW_BYTES = 24
_encode = msgspec.json.Encoder().encode


class RawUnit(Unit, frozen=True, forbid_unknown_fields=True):
    """Rows are left as bytes."""

    omop: dict[str, msgspec.Raw]  # type: ignore[assignment]


def parse_unit(content: bytes, name: str) -> RawUnit:
    return _bounded(parse(_in_proportion(content), RawUnit, name))


class UnitParser:
    """Gives a unit's rows by table, either parsed, or as bytes for `rows` to parse.

    Shared rows repeat, so they stay bytes. So do all rows of a unit that does not fit the tables, to show which fails.
    """

    def __init__(self, schemas: Mapping[str, pa.Schema]) -> None:
        self._tables = list(schemas)
        self._key_places = {table: sorted(schema.names).index(schema.names[0]) for table, schema in schemas.items()}
        types = {table: list[_row_type(schema)] for table, schema in schemas.items()}  # type: ignore[misc]
        self._decoders = {table: msgspec.json.Decoder(rows) for table, rows in types.items()}
        tables = _struct({table: msgspec.Raw if table in SHARED_TABLES else rows for table, rows in types.items()}, ())
        unit: Any = msgspec.defstruct("Unit", [("omop", tables)], bases=(RawUnit,))
        self._decode = msgspec.json.Decoder(unit).decode

    def parse(self, content: bytes, name: str) -> tuple[Unit, dict[str, Any]]:
        """Tables with no row are left out. The unit's own `omop` is not to be used."""
        try:
            unit: Any = _bounded(self._decode(_in_proportion(content)))
            tables: Iterable[tuple[str, Any]] = zip(self._tables, astuple(unit.omop), strict=True)
        except (msgspec.DecodeError, ValueError, OverflowError, RecursionError):
            unit = parse_unit(content, name)
            tables = unit.omop.items()
        return unit, {table: rows for table, rows in tables if rows and (type(rows) is list or len(rows) > len(b"[]"))}

    def rows(self, table: str, of_units: Collection[Any]) -> list[Any]:
        """`astuple` gives a row's values in order of their columns' names."""
        decode = self._decoders[table].decode
        if table in SHARED_TABLES and any(len(rows) > MAX_SHARED_BYTES for rows in of_units):
            raise InputError(f"a unit has over {MAX_SHARED_BYTES:,} bytes of these rows")
        try:
            return list(chain.from_iterable(rows if type(rows) is list else decode(rows) for rows in of_units))
        except (msgspec.DecodeError, ValueError, OverflowError):
            raise InputError("a row in a unit does not fit the table's columns") from None

    def keys(self, table: str, rows: Iterable[Any]) -> Iterable[int]:
        return map(itemgetter(self._key_places[table]), map(astuple, rows))


@lru_cache(1)
def unit_parser(schemas: tuple[tuple[str, pa.Schema], ...]) -> UnitParser:
    """A worker makes it once for all its blocks."""
    return UnitParser(dict(schemas))


def _row_type(schema: pa.Schema) -> Any:
    """In order of name, as a unit spells them: the decoder then finds each column where it looks first."""
    return _struct({name: python_type(schema.field(name).type) | None for name in sorted(schema.names)}, None)


def _struct(types: Mapping[str, Any], default: object) -> Any:
    """A release names the fields, so none of its names becomes an attribute."""
    names = {f"field{number}": name for number, name in enumerate(types)}
    fields = [(field, types[name], default) for field, name in names.items()]
    return msgspec.defstruct("Fields", fields, rename=names, forbid_unknown_fields=True, gc=False)


def _in_proportion(content: bytes) -> bytes:
    """Keeps what is parsed in proportion to the file's size."""
    if len(content) > 1 << 20 and max(content.count(b",") * 4, content.count(b"{") * _MIN_ROW_BYTES) > len(content):
        raise InputError("too many values")
    return content


def _bounded(unit: RawUnit) -> RawUnit:
    """What is remembered of each unit of a block must be small."""
    tables = unit.omop if isinstance(unit.omop, dict) else ()
    labels = _encode((unit.person, unit.split, unit.language, unit.text_languages, *tables))
    if len(labels) > _MAX_LABEL_BYTES:
        raise InputError(f"its person, split, languages and tables' names take over {_MAX_LABEL_BYTES:,} bytes")
    return unit
