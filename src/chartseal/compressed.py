"""Compressed input is read as a stream, and refused where it expands further than records ever do."""

import io
import zipfile
import zlib
from typing import IO, TYPE_CHECKING

from isal import igzip, isal_zlib

from chartseal.errors import InputError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

GZIP = b"\x1f\x8b"
MAX_EXPANSION = 200
ANY_EXPANSION_BYTES = 2**30
"""Up to this size, content may have been compressed to any degree."""
_IsalError: type[Exception] = isal_zlib.error  # type: ignore[assignment]  # Its stub declares an instance.
DAMAGE: tuple[type[Exception], ...] = (EOFError, igzip.BadGzipFile, _IsalError, zlib.error, zipfile.BadZipFile)
"""What reading a damaged gzip or zip raises."""
READ_FAULTS: tuple[type[Exception], ...] = (OSError, *DAMAGE)

_BUFFER_BYTES = 2**17


def gunzip(stream: IO[bytes], name: str) -> io.BufferedReader:
    """Closing the result leaves `stream` open."""
    return io.BufferedReader(_Bounded(stream, name), _BUFFER_BYTES)


def check_expansion(name: str, stored: int, expanded: int) -> None:
    if expanded > max(ANY_EXPANSION_BYTES, MAX_EXPANSION * stored):
        raise InputError(f"{name}: it expands to over {MAX_EXPANSION} times its size. If that is right, unpack it.")


def damaged(name: str) -> InputError:
    return InputError(f"{name}: the file is cut short or damaged. Copy or export it again.")


class _Bounded(io.RawIOBase):
    """Not a `GzipFile` itself, whose `closed` is Python code that a buffer would run for every line."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stored, self._shown, self._content = stream, name, igzip.IGzipFile(fileobj=stream, mode="rb")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._stored.seekable()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._content.seek(offset, whence))

    def readinto(self, buffer: "WriteableBuffer") -> int:
        size: int = self._content.readinto1(buffer)
        if self.seekable():
            check_expansion(self._shown, self._stored.tell(), self.tell())
        return size
