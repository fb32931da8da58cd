"""Files that appear whole or not at all, and that only their owner can read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkstemp
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and rename once the bytes are on disk. An error leaves nothing behind."""
    descriptor, partial = mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".partial")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)


def is_taken(folder: Path) -> bool:
    """Whether anything but an empty folder lies there. An output never replaces it."""
    return folder.exists() and (not folder.is_dir() or any(folder.iterdir()))


def write(path: Path, content: bytes, *, public: bool = False) -> None:
    with replacing(path) as file:
        file.write(content)
    if public:
        path.chmod(0o644)
