"""What a source record has gone into beyond its own unit, so that withdrawing it leaves nothing of it anywhere."""

from collections.abc import Iterable, Iterator, Set
from itertools import groupby
from operator import itemgetter
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from chartseal.workspace.keys import Keys
from chartseal.workspace.people import RECORD_REF_BYTES


class Derivations(NamedTuple):
    """Of one person. Records are given by their refs, and texts by `text_ref`."""

    takes: list[tuple[bytes, bytes]]
    """A record, and another that is withdrawn with it."""
    texts: list[tuple[bytes, bytes]]
    """A record, and a note that it holds."""
    stamped: list[bytes]
    """Records behind something that stands in every unit of the person."""


class Reach(NamedTuple):
    """What must go of one person: every unit, or those that hold one of `records`; and `texts` wherever they stand."""

    person: int
    every_unit: bool
    records: set[bytes]
    texts: set[bytes]


def text_ref(keys: Keys, text: str) -> bytes:
    """The same for copies of a note that differ only in spacing and line ends."""
    unspaced = text.encode(errors="surrogatepass").translate(None, b" \t\r\n")
    return keys.mac("source_ref", "text", unspaced)[:RECORD_REF_BYTES]


def record(db: Connection, people: Iterable[tuple[int, Derivations]]) -> None:
    """Only adds, since what a source no longer shows is still in the releases that were made from it."""
    for person, new in people:
        rows = db.execute("SELECT content FROM derivations WHERE person = ?", (person,))
        old = _joined(content for (content,) in rows)
        added = Derivations(
            sorted({*new.takes} - {*old.takes}),
            sorted({*new.texts} - {*old.texts}),
            sorted({*new.stamped} - {*old.stamped}),
        )
        if any(added):
            db.execute("INSERT INTO derivations VALUES (?, ?)", (person, msgspec.msgpack.encode(added)))


def reach(db: Connection, withdrawn: Set[bytes]) -> Iterator[Reach]:
    rows = db.execute("SELECT person, content FROM derivations ORDER BY person") if withdrawn else ()
    for person, group in groupby(rows, itemgetter(0)):
        takes, texts, stamped = _joined(content for _, content in group)
        gone = {ref for ref, _ in takes + texts if ref in withdrawn} | {ref for ref in stamped if ref in withdrawn}
        while more := {taken for ref, taken in takes if ref in gone} - gone:
            gone |= more
        if gone:
            held = {text for ref, text in texts if ref in gone}
            yield Reach(person, not gone.isdisjoint(stamped), gone | {ref for ref, text in texts if text in held}, held)


def _joined(contents: Iterable[bytes]) -> Derivations:
    joined = Derivations([], [], [])
    for content in contents:
        part = msgspec.msgpack.decode(content, type=Derivations)
        joined.takes.extend(part.takes)
        joined.texts.extend(part.texts)
        joined.stamped.extend(part.stamped)
    return joined
