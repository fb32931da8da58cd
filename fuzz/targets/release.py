"""A release with one file changed and signed again, as `verify`, `trace` and `purge` read it.

An input is the layout and the file's name on a line, and then the file. `list.json` is the revocation list.
"""

import io
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq

from chartseal.errors import ChartsealError
from chartseal.verify import purge, trace, verify
from fuzz import mutations
from tests.release import sample

MAY_QUOTE = True

_UNITS = sample.make_units(3, 1)
_IDS = [unit.unit_id for unit, _ in _UNITS]
_NAMES = (b"../outside", b"units/../../outside", b"/outside", b"units//x", b"omop", b"a/" * 120, b"units/000001.tar")


@cache
def _files(layout: bytes) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        release = sample.write(Path(scratch, "release"), _UNITS, pack_above=0 if layout == b"packed" else 9)
        listed = sample.write_revocations(Path(scratch, "list.json"), _IDS[1:2])
        return sample.snapshot(release) | {"list.json": listed.read_bytes()}


def seeds() -> Iterator[bytes]:
    for layout in (b"loose", b"packed"):
        for name, content in _files(layout).items():
            read = name.endswith((".json", ".jsonl", ".parquet", "SUMS", "SUMS.sig"))
            if name.endswith(".tar") or (read and (layout == b"loose" or "index" in name)):
                yield b"%b %b\n%b" % (layout, name.encode(), content)
    for options in ({"compression": "none"}, {"use_dictionary": False, "data_page_version": "2.0"}):
        pq.write_table(sample.make_tables(_UNITS)["measurement"], table := io.BytesIO(), 2, **options)
        yield b"loose omop/measurement.parquet\n" + table.getvalue()


def mutate(data: bytes, dice: mutations.Dice) -> bytes:
    head, _, content = data.partition(b"\n")
    if head.endswith((b".json", b".jsonl")):
        dice.donor = lambda: content.replace(b"\n ", b"").replace(b"\n}", b"}")
        content = (mutations.json_lines if head.endswith(b"l") else mutations.json_document)(content, dice)
        content = content.replace(b'": ', b'":').replace(b', "', b',"')
    elif head.endswith(b"SUMS"):
        content = mutations.separated(content, dice, (b"\n", b"  "), _NAMES)
    else:
        at, new = dice.randrange(len(content) + 1), dice.choice((b"\0", b"\xff\xff\xff\xff\x07", dice.randbytes(1)))
        content = content[:at] + new + content[at + dice.choice((1, len(new))) :]
    return b"%b\n%b" % (head, content)


def check(data: bytes, folder: Path) -> None:
    head, _, content = data.partition(b"\n")
    layout, _, changed = head.partition(b" ")
    release, listed, name = folder / "release", folder / "list.json", changed.decode(errors="replace")
    if layout not in (b"loose", b"packed") or name not in _files(layout):
        return
    for each, own in (_files(layout) | {name: content}).items():
        (release / each).parent.mkdir(parents=True, exist_ok=True)
        (listed if each == listed.name else release / each).write_bytes(own)
    sample.sign_again(release)
    if name.startswith("SHA256SUMS"):
        (release / "SHA256SUMS.sig").write_bytes(sample.SIGNER.sshsig(content))
        (release / name).write_bytes(content)
    (folder / "list.json.sig").write_bytes(sample.SIGNER.sshsig(listed.read_bytes()))
    (folder / "outside").touch()

    verdict = verify(release, sample.TRUST, workers=1)
    verdict.text().encode()
    bound = name.startswith("units/") or name == "ledger/events.jsonl"
    assert not (verdict.ok and bound and content != _files(layout)[name]), "a change to signed bytes passed"
    with suppress(ChartsealError):
        trace(release, _IDS[0], sample.TRUST).text().encode()
    with suppress(ChartsealError):
        purged = purge(release, listed, sample.TRUST, workers=1)
        assert purged.ok == verify(release, sample.TRUST, revocations=listed, workers=1).intact
    assert len(list(folder.iterdir())) == 4, "something outside the release was touched"
