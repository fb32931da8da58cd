"""Files, folders and zips as one flat list. A file that cannot be read to its end stops the build."""

import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO

from isal import igzip, isal_zlib
from msgspec import Struct

from chartseal.errors import InputError

MAX_RECORD_BYTES = 512 * 2**20
"""The most that is held in memory at once: one line, or one file that is a single document."""

_HEAD_BYTES = 2**16
_SYSTEM_FILES = ("__MACOSX", "Thumbs.db", "desktop.ini")


class File(Struct, frozen=True):
    """A file on disk, or a `member` of the zip at `path`. One that ends in `.gz` is read uncompressed."""

    path: str
    size: int
    modified: int
    member: str = ""

    @property
    def name(self) -> str:
        return f"{self.path}/{self.member}" if self.member else self.path

    @property
    def suffix(self) -> str:
        """In lower case, and looking past `.gz`."""
        return PurePosixPath(self.name.lower().removesuffix(".gz")).suffix

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(self._open_stored())
                if self.name.lower().endswith(".gz"):
                    stream = stack.enter_context(io.BufferedReader(igzip.open(stream), _HEAD_BYTES))
                yield stream
        except (EOFError, igzip.BadGzipFile, isal_zlib.error, zlib.error, zipfile.BadZipFile):
            raise InputError(f"{self.name}: the file is truncated or damaged. Copy or export it again.") from None

    def head(self) -> bytes:
        """The first bytes, from which a reader recognises its format."""
        with self.open() as stream:
            return stream.read(_HEAD_BYTES)

    def read(self) -> bytes:
        with self.open() as stream:
            return self.within_limit(stream.read(MAX_RECORD_BYTES + 1))

    def within_limit(self, content: bytes) -> bytes:
        if len(content) > MAX_RECORD_BYTES:
            raise InputError(
                f"{self.name}: one line or document is over the limit of {MAX_RECORD_BYTES >> 20} MiB. "
                "Export it with one record on each line."
            )
        return content

    def _open_stored(self) -> IO[bytes]:
        if not self.member:
            return Path(self.path).open("rb")
        try:
            return _archive(self.path, self.modified).open(self.member)
        except RuntimeError:
            raise InputError(f"{self.name}: it is encrypted, or compressed in an unusual way. Unzip it.") from None


def discover(source: Path) -> Iterator[File]:
    """Every file under `source`, in a fixed order, without those that an operating system leaves behind."""
    if not source.exists():
        raise InputError(f"{source}: no such file or folder.")
    if source.is_dir():
        for child in sorted(source.iterdir()):
            if not _is_litter(child.name) and not _loops(child):
                yield from discover(child)
        return
    path, status = os.path.abspath(source), source.stat()  # noqa: PTH100 (a link keeps its own name and suffix)
    if not source.is_file():
        raise InputError(f"{source}: a source is read more than once, so it cannot be a pipe. Save it as a file.")
    if source.suffix.lower() != ".zip":
        yield File(path, status.st_size, status.st_mtime_ns)
        return
    try:
        members = _archive(path, status.st_mtime_ns).infolist()
    except zipfile.BadZipFile:
        raise InputError(f"{source}: the zip is truncated or damaged. Copy or export it again.") from None
    if len({member.filename for member in members}) < len(members):
        raise InputError(f"{source}: two files in the zip have one name. Zip them again under different names.")
    for member in sorted(members, key=lambda member: member.filename):
        if not member.is_dir() and not any(map(_is_litter, PurePosixPath(member.filename).parts)):
            yield File(path, member.file_size, status.st_mtime_ns, member.filename)


def _is_litter(name: str) -> bool:
    return (name.startswith(".") and name != "..") or name in _SYSTEM_FILES


def _loops(path: Path) -> bool:
    return path.is_symlink() and any(path.resolve() == parent.resolve() for parent in path.absolute().parents)


@lru_cache(maxsize=4)
def _archive(path: str, _modified: int) -> zipfile.ZipFile:
    """Opening a zip reads its whole directory, so opening it for each member would take quadratic time."""
    return zipfile.ZipFile(path)
