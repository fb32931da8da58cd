"""What is signed of a version. It ships with every export, so it holds no source id, path or exact count."""

import hashlib
from collections.abc import Iterable
from typing import Literal

import msgspec

from chartseal.corpus.gold import MAX_PREFIX, Cell
from chartseal.corpus.steps import CONTEXT, Signal, Split
from chartseal.release import canonical
from chartseal.release.canonical import Digest, Moment

# Change it whenever the same events and settings would give other silver or gold.
DEID_POLICY = "chartseal-corpus-2"

_SHAPE = {
    "context": dict.fromkeys(CONTEXT, "string?"),
    "prefix": f"string[0..{MAX_PREFIX}]",
    "next_action": "string",
    "split": "string",
    "weight": "int64",
}
SCHEMA_HASH = hashlib.sha256(canonical(_SHAPE)).hexdigest()


class DateRange(msgspec.Struct, frozen=True):
    """Whole months around the events, as the first and last would each be one person's. `end` is not included."""

    start: str
    end: str


class Rules(msgspec.Struct, frozen=True):
    k: int
    max_prefix: int
    weight_unit: int
    session_gap_minutes: int | None
    time_zone: str
    bucket_hours: int


class Lineage(msgspec.Struct, frozen=True):
    """`input_digest` is keyed. A successor has a `parent` instead, and the `reason` that it was needed."""

    sources: tuple[str, ...]
    software: str
    input_digest: str | None = None
    parent: str | None = None
    reason: str | None = None


class Size(msgspec.Struct, frozen=True):
    rows: int
    weight: int


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """`consent_scope` gives the signals taken from each tenant, under the tenant's keyed reference."""

    format: Literal[1] = 1
    snapshot_version: str
    created_at: Moment
    domain: str
    date_range: DateRange | None
    row_count: int
    schema_hash: Digest
    deid_policy: str
    consent_scope: dict[str, list[Signal]]
    split_seed: int
    storage_uri: str
    owner: str
    lineage: Lineage
    frozen: Literal[True] = True
    rules: Rules
    splits: dict[Split, Size]
    labels_withheld: int
    gold_digest: Digest
    silver_digest: Digest


def gold_digest(cells: Iterable[Cell]) -> str:
    return hashlib.sha256(msgspec.json.encode(list(cells))).hexdigest()
