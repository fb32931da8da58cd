"""What a reader hands to the build."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from chartseal.record import Fact, Item
from chartseal.sources.files import File
from chartseal.workspace.policy import Policy


@dataclass(frozen=True)
class Context:
    policy: Policy
    folder: Path
    """Inside the vault, for downloads. It outlives an interrupted build, and goes when one ends."""
    listed: Mapping[File, Fact] = field(default_factory=dict)
    """The files that an index lists, each with its fact, whose one note has a language and no text yet."""
    cache: Path | None = None
    """Inside the vault, for what is slow to work out. It outlives builds."""


class Part(Protocol):
    """Work for one worker. It is pickled, and reading it twice gives the same items."""

    @property
    def files(self) -> tuple[File, ...]:
        """What it reads. Rejected records are reported under the first."""

    @property
    def size(self) -> int:
        """Roughly how many bytes, uncompressed."""

    def read(self, dropped_fields: Counter[str]) -> Iterator[tuple[int, Item]]:
        """One item for each record, with its line or position. Fields that are not read are counted by name."""


@dataclass(frozen=True)
class Ready:
    """A part whose items, if it has any, were made while the sources were planned."""

    files: tuple[File, ...]
    items: tuple[tuple[int, Item], ...] = ()
    dropped_fields: dict[str, int] = field(default_factory=dict)
    size: int = 0

    @classmethod
    def of(cls, file: File, item: Item) -> "Ready":
        return cls((file,), ((1, item),))

    def read(self, dropped_fields: Counter[str]) -> Iterator[tuple[int, Item]]:
        dropped_fields.update(self.dropped_fields)
        return iter(self.items)
