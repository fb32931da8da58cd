"""What the targets for sources share: samples, and reading a file as a build does."""

import zipfile
from collections import Counter
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import msgspec

from chartseal.record import Dropped, Encounter, Fact, Item, Rejected
from chartseal.sources import readers
from chartseal.sources.part import Context
from chartseal.sources.times import wall_clock
from chartseal.workspace.policy import Licence, Policy
from fuzz.harness import check_unquoted

SHARED = Path(__file__).parents[2] / "shared" / "data"
POLICY = Policy(controller="Test Hospital", jurisdiction="US", licence=Licence("test", date(2024, 1, 1)))
_MAX_SAMPLE_BYTES = 6000


def public(pattern: str) -> Iterator[bytes]:
    """The small files in the zips of the public data, where that is at hand."""
    for path in sorted(SHARED.glob(pattern)):
        with zipfile.ZipFile(path) as archive:
            yield from (archive.read(each) for each in archive.infolist() if 0 < each.file_size < _MAX_SAMPLE_BYTES)


def read(folder: Path) -> list[Item]:
    """Every item must be fit to store, hold valid times, and give reasons that quote nothing."""
    unread = Counter[str]()
    items = [item for part in readers.plan([folder], Context(POLICY, folder)).parts for _, item in part.read(unread)]
    msgspec.msgpack.encode(items)
    check_unquoted(*unread)
    for item in items:
        if isinstance(item, Dropped | Rejected):
            check_unquoted(item.reason, getattr(item, "type", ""))
        elif isinstance(item, Fact | Encounter):
            check_unquoted(item.void, *(note.unreadable for note in getattr(item, "notes", ())))
            assert wall_clock(item.start) == item.start
    return items
