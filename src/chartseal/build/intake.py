"""Reading: every source is spilled by patient inside the vault, and the people are divided into shards."""

import io
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from chartseal import atomic
from chartseal.build.work import Work
from chartseal.record import Chart, Rejected
from chartseal.sources import readers
from chartseal.sources.charts import Folder, SharedIdError
from chartseal.sources.index import Index, Member, spill_path, write_index
from chartseal.sources.part import Context, Part
from chartseal.sources.spill import Located, Spilled, set_aside, spill
from chartseal.sources.tally import Tally, type_of
from chartseal.workspace import Keys, Policy, Workspace, people

Sources = Sequence[str | Path] | str | Path
_Task = list[tuple[int, Part]]
"""Parts, each with the number of its file."""

_TASK_BYTES = 8 * 2**20
_NO_PATIENT = "its patient is not in the sources, or could be either of two"
_SHARED_ID = "two different patients have its patient's id"


@dataclass(frozen=True)
class Shards:
    """What a worker needs to read the charts of one shard."""

    folder: Path
    count: int
    keys: Keys
    withdrawn: frozenset[bytes]
    strict: bool

    def charts(self, shard: int, tally: Tally) -> Iterator[tuple[Member, Chart]]:
        """Counts in `tally` whatever does not reach a chart."""
        rejects = io.BytesIO()
        with Index.open(self.folder) as index:
            folder = Folder(index, self.keys, self.withdrawn, tally)
            for member in index.members(shard):
                found = index.entries(member.number)
                try:
                    if chart := folder.chart(member, [each.entry for each in found]):
                        yield member, chart
                except SharedIdError:
                    for each in found:
                        _reject(index, each, _SHARED_ID, rejects, tally, self.strict)
        if rejects.tell():
            atomic.write(self.folder / f"shard-{shard}.rejected", rejects.getvalue())

    def keep_rejected(self, destination: Path) -> bool:
        """Returns whether there are any."""
        paths = sorted(path for path in self.folder.glob("*.rejected") if path.stat().st_size)
        if paths:
            destination.parent.mkdir(exist_ok=True)
            with atomic.replacing(destination) as out:
                for path in paths:
                    with path.open("rb") as rejects:
                        shutil.copyfileobj(rejects, out)
        return bool(paths)


class Intake(NamedTuple):
    shards: Shards
    members: str
    """A digest of who is in which shard."""
    read: int
    tally: Tally
    dropped_fields: Counter[str]
    skipped_files: list[str]


def listed(sources: Sources) -> list[str | Path]:
    return [sources] if isinstance(sources, str | Path) else list(sources)


def read(work: Work, workspace: Workspace, sources: Sequence[str | Path], strict: bool) -> Intake:
    policy, keys = workspace.policy, workspace.keys
    parts, skipped = readers.plan(sources, Context(policy, work.stage("downloads"), cache=workspace.vault / "cache"))
    tasks = _tasks(parts)
    folder = work.stage("read", [part.files for part in parts], policy, strict)
    spills = work.run("Reading", folder, partial(_spill, folder, keys, policy, strict), tasks, Spilled)
    total, tally, dropped_fields = 0, Tally(), Counter[str]()

    def counted() -> Iterator[Spilled]:
        nonlocal total
        for spilled in spills:
            total += spilled.read
            tally.update(dict(spilled.tally))
            dropped_fields.update(spilled.dropped_fields)
            yield spilled

    with workspace.registry() as registry:
        count = write_index(folder, counted(), registry, keys, policy.licence.reference)
        withdrawn = people.withdrawn_records(registry)
    with Index.open(folder) as index, atomic.replacing(folder / "orphans.rejected") as rejects:
        for found in index.orphans():
            _reject(index, found, _NO_PATIENT, rejects, tally, strict)
        members = index.digest()
    shards = Shards(folder, count, keys, withdrawn, strict)
    return Intake(shards, members, total, tally, dropped_fields, [file.name for file in skipped])


def _tasks(parts: list[Part]) -> list[_Task]:
    """Small parts travel together. The division never depends on the number of workers."""
    tasks: list[_Task] = []
    numbers: dict[object, int] = {}
    size = 0
    for part in parts:
        if not tasks or size + part.size > _TASK_BYTES:
            tasks.append([])
            size = 0
        tasks[-1].append((numbers.setdefault(part.files, len(numbers)), part))
        size += part.size
    return tasks


def _spill(folder: Path, keys: Keys, policy: Policy, strict: bool, number: int, parts: _Task) -> Spilled:
    return spill(parts, Path(spill_path(folder, number)), keys, policy, strict)


def _reject(index: Index, found: Located, reason: str, out: BinaryIO, tally: Tally, strict: bool) -> None:
    tally[type_of(found.entry.key), "rejected", reason] += 1
    set_aside(out, index.file_name(found), found.line, Rejected(reason), strict)
