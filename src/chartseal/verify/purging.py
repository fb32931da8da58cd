"""`purge`: the recipient deletes revoked units, and their rows in the Parquet tables.

Nothing changes until the list, and the units that will remain, have been checked. A table keeps exactly the rows of
those units, so a purge that was interrupted, or begun by hand, is finished by running it again.
"""

import os
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq

from chartseal import atomic
from chartseal.errors import InputError, RefusedError
from chartseal.parallel import worker_count
from chartseal.release import Release, Trust, packs
from chartseal.verify.checking import Check, as_trust
from chartseal.verify.documents import reason
from chartseal.verify.findings import Finding
from chartseal.verify.inventory import table_name
from chartseal.verify.rows import open_table
from chartseal.verify.verdict import Verdict

_ROW_GROUP_BYTES = 16 << 20
# What has no bearing on which rows to keep.
_NO_OBSTACLE = {"file_unlisted", "draft"}


class Purged(msgspec.Struct, frozen=True):
    """What this run deleted, and the verdict on what is left."""

    ok: bool
    units: int
    files: int
    rows: dict[str, int]
    verdict: Verdict

    def text(self) -> str:
        rows = sum(self.rows.values())
        return f"Deleted {self.units:,} units ({self.files:,} files) and {rows:,} table rows.\n{self.verdict.text()}"


def purge(
    release: Path | str, revocations: Path | str, trust: Trust | Path | str, *, workers: int | None = None
) -> Purged:
    """Raises RefusedError, and deletes nothing, if the list is not to be trusted or the release is damaged."""
    reader, workers = Release(release), worker_count(workers)
    check = Check.begin(reader, as_trust(trust), revocations)
    if isinstance(check, Verdict):
        raise _damaged(check.findings[0])
    with check.spread(workers) as spread:
        check.check_units(spread, purging=True)
        for finding in check.findings.shown:
            if finding.code not in _NO_OBSTACLE:
                raise _damaged(finding)
        rows = _purge_tables(reader, check) if check.has_revoked else {}
        for name in check.revoked_files:
            _delete(reader.folder, name)
        for pack, names in groupby(check.revoked_members, reader.stored_in):
            _purge_pack(reader, pack, set(names))
        check.check_tables(spread)
    deleted, verdict = check.revoked_files + check.revoked_members, check.verdict()
    return Purged(verdict.intact, sum(name[42:] == ".json" for name in deleted), len(deleted), rows, verdict)


def _damaged(finding: Finding) -> RefusedError:
    return RefusedError(
        f"Nothing was deleted, because the release is damaged ({finding.code}: {finding.where}: {finding.message}). "
        "Purge a fresh copy and delete this one."
    )


def _delete(folder: Path, name: str) -> None:
    (path := folder / name).unlink()
    if name.startswith("units/") and name.count("/") == 2:
        with suppress(OSError):  # The unit's own folder goes with its last file.
            path.parent.rmdir()


def _purge_tables(reader: Release, check: Check) -> dict[str, int]:
    """Every table is read to its end before any is changed."""
    kept = {name: np.frombuffer(check.keys[table_name(name)], np.int64) for name in check.tables}
    removed = {}
    for name, keys in kept.items():
        keys.sort()
        try:
            with open_table(reader, name) as table:
                removed[name] = sum(len(batch) - len(_remaining(batch, keys)) for batch in table.batches())
        except InputError as error:
            raise _damaged(Finding("table_malformed", name, reason(error))) from None
    for name in filter(removed.get, removed):
        _rewrite_table(reader, name, kept[name])
    return {table_name(name): count for name, count in removed.items() if count}


def _remaining(batch: pa.RecordBatch, keys: npt.NDArray[np.int64]) -> pa.RecordBatch:
    held = batch.column(0).cast(pa.int64()).to_numpy()
    return batch.filter(np.searchsorted(keys, held, "left") < np.searchsorted(keys, held, "right"))


def _rewrite_table(reader: Release, name: str, keys: npt.NDArray[np.int64]) -> None:
    with (
        open_table(reader, name) as table,
        _replacing(reader.folder / name) as file,
        pq.ParquetWriter(file, table.schema, compression="zstd") as writer,
    ):
        waiting, size = [], 0
        for batch in table.batches():
            waiting.append(_remaining(batch, keys))
            if (size := size + waiting[-1].get_total_buffer_size()) > _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(waiting))
                waiting, size = [], 0
        writer.write_table(pa.Table.from_batches(waiting, table.schema))


def _purge_pack(reader: Release, pack: str, revoked: Set[str]) -> None:
    with _replacing(reader.folder / pack) as file:
        for name, _, size in reader.members(pack).values():
            if name not in revoked:
                file.write(packs.header(name, size))
                file.writelines(reader.chunks(name, pack))
                file.write(packs.padding(size))
        file.write(packs.END)


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """Swap in a new file whole, with the old one's mode and time. Another hard link to the old one is untouched."""
    old = path.lstat()
    with atomic.replacing(path) as file:
        yield file
        file.flush()
        os.fchmod(file.fileno(), old.st_mode & 0o666)
        os.utime(file.fileno(), ns=(old.st_atime_ns, old.st_mtime_ns))
