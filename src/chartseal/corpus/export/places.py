"""Where an export goes. It appears whole or not at all, never replaces anything, and can be destroyed again."""

import hashlib
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from chartseal import atomic
from chartseal.corpus.store.exports import Managed
from chartseal.errors import InputError
from chartseal.release.layout import CHECKSUMS


class Destination(Protocol):
    location: str
    endpoint: str

    def check(self, regions: Mapping[str, Collection[str]], declared_region: str) -> None:
        """Refuse a place that is taken, or that lies outside a tenant's regions."""

    def write(self, export: Managed, files: Mapping[str, bytes]) -> None: ...

    def destroy(self, export: Managed) -> bool:
        """Delete this export's files and no others. False if none was found."""


def place_of(location: Path | str, endpoint: str) -> Destination:
    if str(location).startswith("s3://"):
        from chartseal.corpus.export.s3 import Bucket

        return Bucket(str(location), endpoint)
    if "://" in str(location):
        raise InputError("An export goes to a folder, or to s3://BUCKET/PREFIX.")
    return Folder(Path(location))


class Folder:
    endpoint = ""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self.location = str(self._path)

    def check(self, regions: Mapping[str, Collection[str]], declared_region: str) -> None:
        if atomic.is_taken(self._path):
            raise InputError(f"{self._path} is not empty, and an export never overwrites. Choose a new folder.")

    def write(self, export: Managed, files: Mapping[str, bytes]) -> None:
        staging = self._staging(export)
        staging.mkdir(parents=True)
        for name, content in files.items():
            atomic.write(staging / name, content, public=True)
        staging.replace(self._path)

    def destroy(self, export: Managed) -> bool:
        with suppress(FileNotFoundError, NotADirectoryError):
            shutil.rmtree(self._staging(export))
        intact = {name for name, digest in export.files.items() if _digest(self._path / name) == digest}
        if export.state == "writing" and CHECKSUMS not in intact:
            return False
        if CHECKSUMS not in intact and (self._path / CHECKSUMS).exists():
            return False  # Another export has taken its place.
        # While the checksums say that the folder is this export, a file that was edited since is still its data.
        for name in sorted(export.files if CHECKSUMS in intact else intact, key=lambda name: name == CHECKSUMS):
            (self._path / name).unlink(missing_ok=True)
        if intact and not any(self._path.iterdir()):
            self._path.rmdir()
        return bool(intact)

    def _staging(self, export: Managed) -> Path:
        return self._path.with_name(f".{self._path.name}.{export.id}.partial")


def _digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
