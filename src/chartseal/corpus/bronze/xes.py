"""XES (IEEE 1849), the format of process mining, read as a stream. A trace's attributes are named `case:KEY`."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NoReturn
from xml.parsers import expat

import pyarrow as pa

from chartseal.compressed import GZIP, READ_FAULTS, gunzip
from chartseal.corpus.bronze.events import FIELDS, REQUIRED
from chartseal.errors import InputError
from chartseal.tables import LINE, fold, to_text

USUAL = {
    "user_id": ["org:resource"],
    "at": ["time:timestamp"],
    "element": ["concept:name"],
    "interaction": ["lifecycle:transition"],
    "session_id": ["case:concept:name"],
    "role": ["org:role"],
}
MAX_DEPTH = 100
_BLOCK_BYTES = 4 << 20


def is_xml(path: Path) -> bool:
    try:
        with _open(path) as stream:
            return stream.read(256).removeprefix(BOM_UTF8).lstrip().startswith((b"<?xml", b"<log", b"<!"))
    except READ_FAULTS:
        return False  # The table reader says what is wrong.


class Log:
    """Iterate for batches of events. `found` holds the keys that have been met so far."""

    def __init__(self, path: Path, spellings: Mapping[str, Sequence[str]]) -> None:
        self.found: dict[str, str] = {}
        self._path = path
        self._spellings = {field: [fold(name) for name in names] for field, names in spellings.items()}
        self._keys: dict[str, str] = {}
        self._open_tags: list[str] = []
        self._case: dict[str, str] = {}
        self._trace: list[tuple[int, dict[str, str]]] = []
        self._done: list[tuple[int, dict[str, str]]] = []
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._start, self._end
        self._parser.EntityDeclHandler = lambda *_: self._refuse("it declares XML entities, which XES never needs")

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        try:
            with _open(self._path) as stream:
                while True:
                    block = stream.read(_BLOCK_BYTES)
                    self._parser.Parse(block, not block)
                    if self._done:
                        yield self._batch()
                    if not block:
                        break
        except expat.ExpatError:
            self._refuse("the XML is broken or cut short")
        except READ_FAULTS:
            self._refuse("the file is cut short or damaged")
        for field in REQUIRED[1:]:
            if field not in self.found:
                raise InputError(f"{self._path}: no event has a {field}. Name its key with --column {field}=KEY.")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        parent = self._open_tags[-1] if self._open_tags else None
        self._open_tags.append(tag)
        if parent is None and tag != "log":
            self._refuse("this XML is not an XES log")
        elif len(self._open_tags) > MAX_DEPTH:
            self._refuse(f"attributes are nested more than {MAX_DEPTH} deep")
        elif tag == "event":
            self._trace.append((self._parser.CurrentLineNumber, {}))
        elif parent == "event" and self._trace:
            self._trace[-1][1][self._key(attributes.get("key", ""))] = attributes.get("value", "")
        elif parent == "trace":
            self._case[self._key("case:" + attributes.get("key", ""))] = attributes.get("value", "")

    def _end(self, tag: str) -> None:
        self._open_tags.pop()
        # A trace's own attributes may follow its events, and the standard also allows events outside any trace.
        if len(self._open_tags) == 1 and tag in ("trace", "event"):
            self._done += [(line, self._case | event) for line, event in self._trace]
            self._case, self._trace = {}, []

    def _key(self, key: str) -> str:
        if key not in self._keys:
            self._keys[key] = fold(key)
        return self._keys[key]

    def _batch(self) -> pa.RecordBatch:
        done, self._done = self._done, []
        met = set(self._keys.values())
        columns = {LINE: pa.array([line for line, _ in done])}
        for field in FIELDS:
            key = next((name for name in self._spellings[field] if name in met), None)
            if key and self.found.setdefault(field, key) != key:
                self._refuse(f"the key for {field} is missing from the first events")
            columns[field] = to_text(pa.array([event.get(key or "") for _, event in done], pa.string()))
        return pa.record_batch(columns)

    def _refuse(self, cause: str) -> NoReturn:
        raise InputError(f"{self._path}, line {self._parser.CurrentLineNumber}: {cause}. Export it again.") from None


@contextmanager
def _open(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as stream:
        yield gunzip(stream, str(path)) if stream.peek(2).startswith(GZIP) else stream
