"""The files that are listed against the files that are there, and the ledger cut into blocks."""

import re
from collections.abc import Iterator, Mapping, Set
from operator import itemgetter
from typing import NamedTuple

from chartseal.errors import InputError
from chartseal.release import Release, layout
from chartseal.release.ledger import chain_unit, read_chains
from chartseal.release.unit import UNIT_ID
from chartseal.verify.documents import reason
from chartseal.verify.findings import Findings

_REQUIRED = (layout.MANIFEST, layout.LICENCE, layout.REPORT, layout.EVENTS, layout.PARAMS, layout.INDEX)
_PACK = re.compile(r"units/\d{6,}\.tar")
_TABLE = re.compile(r"omop/(?!cdm_source\.)([a-z_]+)\.parquet")
_LEFT_BY_PURGE = re.compile(r"(units/\.\d+\.tar|omop/\.[a-z_]+\.parquet)\.\w+\.partial")


class Inventory(NamedTuple):
    """Listed names, by who checks them. `of_units` is in order of `owner`. A purge must delete `revoked_files`."""

    of_units: list[str]
    packs: set[str]
    tables: list[str]
    others: list[str]
    revoked_files: list[str]


owner = itemgetter(slice(6, 42))
"""The id in a name under `units/` or `tasks/`."""


def table_name(path: str) -> str:
    return path.removeprefix("omop/").removesuffix(".parquet")


def take_inventory(release: Release, listed: Mapping[str, str], revoked: Set[str], findings: Findings) -> Inventory:
    """A purge that was killed can leave a half-written table or shard, which counts among the revoked files."""
    inventory, absent = Inventory([], set(), [], [], []), set(listed).union(_REQUIRED)
    for name, regular in release.walk():
        absent.discard(name)
        if not regular:
            findings.add("file_link", name)
        elif revoked and name not in listed and _LEFT_BY_PURGE.fullmatch(name):
            inventory.revoked_files.append(name)
        elif name not in listed and name not in (layout.CHECKSUMS, layout.CHECKSUMS + layout.SIGNATURE):
            findings.add("file_unlisted", name)
    for name in listed:
        gone = revoked and (found := UNIT_ID.search(name)) and found[0] in revoked
        if name.endswith(".tar") and _PACK.fullmatch(name):
            inventory.packs.add(name)
        elif name.startswith("units/") or (name.startswith("tasks/") and UNIT_ID.match(name, 6)):
            inventory.of_units.append(name)
        elif name not in absent and not gone:
            (inventory.tables if _TABLE.fullmatch(name) else inventory.others).append(name)
        if gone and name not in absent:
            inventory.revoked_files.append(name)
        elif gone:
            absent.remove(name)
    for name in sorted(absent):
        findings.add("file_missing", name)
    inventory.of_units.sort(key=owner)
    return inventory


class Cut(NamedTuple):
    """A block of the ledger: where it begins, and each chain's id and length in bytes."""

    offset: int
    unit_ids: list[str]
    sizes: list[int]


def cut_ledger(release: Release, findings: Findings) -> Iterator[Cut]:
    """Find the blocks from the ledger itself, as the index is among the things to be checked."""
    cut, position, previous = Cut(0, [], []), 0, ""
    for chain in _chains(release, findings):
        if len(cut.sizes) == layout.BLOCK_CHAINS:
            yield cut
            cut = Cut(position, [], [])
        if (unit_id := chain_unit(chain)) <= previous:
            findings.add("ledger_order", unit_id)
        cut.unit_ids.append(previous := unit_id)
        cut.sizes.append(len(chain))
        position += len(chain)
    if cut.sizes:
        yield cut


def _chains(release: Release, findings: Findings) -> Iterator[bytes]:
    try:
        with release.open(layout.EVENTS) as ledger:
            try:
                yield from read_chains(ledger)
            except InputError:
                findings.add(
                    "event_malformed", f"{layout.EVENTS} before byte {ledger.tell()}", "too long, or cut short"
                )
    except FileNotFoundError:
        return
    except (InputError, OSError) as error:
        findings.add("file_unreadable", layout.EVENTS, reason(error))
