"""Read a release, loose or packed, without trusting it: no link is followed, and every read is bounded.

Nothing here checks a signature. Run `verify` before believing what is read.
"""

import errno
import os
import stat
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from chartseal.errors import InputError
from chartseal.release import layout, packs
from chartseal.release.canonical import parse
from chartseal.release.ledger import chain_unit, read_chains
from chartseal.release.manifest import Manifest
from chartseal.release.unit import Unit

_CHUNK = 1 << 20
# Holes and hard links cost their sender nothing, and could keep the reader hashing for days.
_SMALL_FILE = 1 << 20
_MAX_INFLATION = 100
_MAX_DEPTH = 8
_NO_NAMES = frozenset({"", ".", ".."})
_OUTSIDE = "A name in the release points outside it."
_READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Release:
    """Names are logical paths from the release's root, such as `units/<id>.txt`, in either layout."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        if not self.folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the folder that holds {layout.MANIFEST}.")
        self._root = str(self.folder)
        self._real_folders = {""}
        self._pack: tuple[str, dict[str, packs.Member]] = ("", {})

    @cached_property
    def manifest(self) -> Manifest:
        return parse(self.read(layout.MANIFEST, layout.MAX_DOCUMENT_BYTES), Manifest, layout.MANIFEST)

    @cached_property
    def index(self) -> layout.Index:
        return parse(self.read(layout.INDEX, layout.MAX_LIST_BYTES), layout.Index, layout.INDEX)

    def units(self) -> Iterator[Unit]:
        """Every unit that is present, in order of id."""
        for name in self.unit_files():
            if name[42:] == ".json":
                yield parse(self.read(name, layout.MAX_UNIT_BYTES), Unit, name)

    def unit(self, unit_id: str) -> Unit:
        name = f"units/{unit_id}.json"
        return parse(self.read(name, layout.MAX_UNIT_BYTES), Unit, name)

    def unit_files(self) -> Iterator[str]:
        """The name of every file under `units/`, in order."""
        if self.index.packed:
            for block in range(len(self.index.blocks)):
                yield from self.members(layout.pack_name(block))
        else:
            yield from sorted(name for name, regular in self.walk("units") if regular)

    def chain(self, unit_id: str) -> bytes | None:
        return next((chain for chain in self.chains(self.block_of(unit_id)) if chain_unit(chain) == unit_id), None)

    def chains(self, block: int) -> list[bytes]:
        """The chains in one block of the ledger."""
        if not self.index.blocks:
            return []
        entry, chains, left = self.index.blocks[block], [], self.index.blocks[block].length
        with self.open(layout.EVENTS) as file:
            file.seek(min(entry.offset, os.fstat(file.fileno()).st_size))
            for chain in islice(read_chains(file), layout.BLOCK_CHAINS):
                if (left := left - len(chain)) < 0:
                    break
                chains.append(chain)
        return chains

    def block_of(self, unit_id: str) -> int:
        return max(0, bisect_right(self.index.blocks, unit_id, key=lambda block: block.first_unit) - 1)

    def stored_in(self, name: str) -> str:
        """The file on disk that holds a name: itself, or a tar shard."""
        if name.startswith("units/") and not name.endswith(".tar") and self.index.packed:
            return layout.pack_name(self.block_of(name[6:42]))
        return name

    def read(self, name: str, limit: int = layout.MAX_LIST_BYTES, *, stored: str | None = None) -> bytes:
        """A whole file. Raises FileNotFoundError if it is absent, and InputError if it is no plain file or too long."""
        descriptor, start, size = self._locate(name, stored or self.stored_in(name))
        try:
            if size > limit:
                raise InputError(f"{name}: longer than the limit of {limit:,} bytes.")
            return os.pread(descriptor, size, start)
        finally:
            os.close(descriptor)

    def digest(self, name: str, *, stored: str | None = None) -> str:
        digest = sha256()
        for chunk in self.chunks(name, stored or self.stored_in(name)):
            digest.update(chunk)
        return digest.hexdigest()

    def members(self, pack: str) -> dict[str, packs.Member]:
        """The files in one tar shard. The last listing is kept, as units are mostly read in order."""
        if self._pack[0] != pack:
            listing = {}
            with self.open(pack) as file:
                for member in packs.members(file, pack):
                    listing[member.name] = member
                    if len(listing) > layout.MAX_FILES:
                        raise InputError(f"{pack}: more than {layout.MAX_FILES:,} files.")
            self._pack = (pack, listing)
        return self._pack[1]

    def open(self, stored: str) -> BinaryIO:
        """A file as it lies on disk."""
        return os.fdopen(self._descriptor(stored)[0], "rb")

    def holds(self, name: str) -> bool:
        """Whether anything lies on disk under this name."""
        try:
            self.open(name).close()
        except FileNotFoundError:
            return False
        return True

    def walk(self, top: str = "") -> Iterator[tuple[str, bool]]:
        """Everything on disk but folders, each with whether it is a regular file."""
        self._require_folder(top)
        pending, seen = [top], 0
        while pending:
            folder = pending.pop()
            with os.scandir(f"{self._root}/{folder}") as entries:
                for entry in entries:
                    name = f"{folder}/{entry.name}" if folder else entry.name
                    seen += 1
                    if seen > 2 * layout.MAX_FILES:
                        raise InputError(f"{self.folder}: more than {layout.MAX_FILES:,} files.")
                    if entry.is_dir(follow_symlinks=False) and name.count("/") < _MAX_DEPTH:
                        pending.append(name)
                    else:
                        yield name, entry.is_file(follow_symlinks=False)

    def chunks(self, name: str, stored: str) -> Iterator[bytes]:
        """A file of any size, a piece at a time."""
        descriptor, start, size = self._locate(name, stored)
        try:
            for position in range(start, start + size, _CHUNK):
                yield os.pread(descriptor, min(_CHUNK, start + size - position), position)
        finally:
            os.close(descriptor)

    def _locate(self, name: str, stored: str) -> tuple[int, int, int]:
        """An open descriptor, and the file's start and size within it."""
        if stored == name:
            descriptor, size = self._descriptor(name)
            return descriptor, 0, size
        if not (member := self.members(stored).get(name)):
            raise FileNotFoundError(errno.ENOENT, "No such file in the release", name)
        return self._descriptor(stored)[0], member.offset, member.size

    def _descriptor(self, name: str) -> tuple[int, int]:
        folder, _, own = name.rpartition("/")
        if "\0" in name or own in _NO_NAMES or name.startswith("/"):
            raise InputError(_OUTSIDE)
        if folder not in self._real_folders:
            self._require_folder(folder)
        path = f"{self._root}/{name}"
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{name}: a link or special file, which a release never holds.")
        if status.st_size > _SMALL_FILE and status.st_nlink > _MAX_INFLATION:
            raise InputError(f"{name}: has over {_MAX_INFLATION} hard links. Check a plain copy of the release.")
        descriptor = os.open(path, _READING)
        stored = _SMALL_FILE + _MAX_INFLATION * 512 * status.st_blocks
        if status.st_size > stored and _has_hole(descriptor, status.st_size):
            os.close(descriptor)
            raise InputError(f"{name}: a sparse file that is nearly all holes, which a release never holds.")
        return descriptor, status.st_size

    def _require_folder(self, name: str) -> None:
        if name not in self._real_folders:
            if not _NO_NAMES.isdisjoint(name.split("/")) or name.count("/") > _MAX_DEPTH:
                raise InputError(_OUTSIDE)
            self._require_folder(name.rpartition("/")[0])
            if not stat.S_ISDIR(os.lstat(f"{self._root}/{name}").st_mode):
                raise InputError(f"{name}: a link or file where a folder belongs.")
            self._real_folders.add(name)


def _has_hole(descriptor: int, size: int) -> bool:
    """Some network file systems count no blocks at all, so the count alone proves nothing."""
    hole = os.lseek(descriptor, 0, os.SEEK_HOLE)
    os.lseek(descriptor, 0, os.SEEK_SET)
    return hole < size
