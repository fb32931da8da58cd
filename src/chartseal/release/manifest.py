"""The manifest: what a recipient reads before any data. It shows no count of people under k and no unmapped string."""

from typing import Annotated, Any, Literal, Self

import msgspec

from chartseal.release.canonical import Count, Digest, Moment, pretty
from chartseal.release.recall import MAX_SPANS, audit_passes, clopper_pearson_lower

Claim = Literal["met", "not_met", "expert_opinion", "not_applicable"]
_Spans = Annotated[int, msgspec.Meta(ge=0, le=MAX_SPANS)]
_Positive = Annotated[int, msgspec.Meta(ge=1, le=2**53)]


class Licence(msgspec.Struct, frozen=True):
    reference: str
    permitted_uses: tuple[str, ...]
    exclusive: bool


class Risk(msgspec.Struct, frozen=True):
    """`k` and `l` are what the licence demands. The rest is measured, over people."""

    k: _Positive
    l: _Positive  # noqa: E741
    rho_max: float
    rho_avg: float
    qis: tuple[str, ...]
    sensitive: str
    penalty: float


class Recall(msgspec.Struct, frozen=True):
    """The latest audit of one language."""

    spans: _Spans
    found: _Spans
    recall: float
    lower_bound: float
    passed: bool
    attempts: Count
    recogniser: str

    @classmethod
    def of(cls, found: int, spans: int, attempts: int, recogniser: str) -> Self:
        # Rounded, so that the last bits of a platform's logarithm do not reach the release's bytes.
        bound = round(clopper_pearson_lower(found, spans), 9)
        return cls(
            spans, found, found / spans if spans else 0.0, bound, audit_passes(found, spans), attempts, recogniser
        )


class Coverage(msgspec.Struct, frozen=True):
    """How many of one domain's rows have a standard concept."""

    rows: Count
    mapped: Count
    coverage: float
    unmapped_rate: float

    @classmethod
    def of(cls, mapped: int, rows: int) -> Self:
        return cls(rows, mapped, mapped / rows if rows else 1.0, (rows - mapped) / rows if rows else 0.0)


class Attachment(msgspec.Struct, frozen=True):
    """A file in the release, by its path from the release's root."""

    file: str
    sha256: Digest


class Conformance(msgspec.Struct, frozen=True):
    """The signer's claim for each of the six conditions."""

    jurisdiction: Claim = "met"
    recall: Claim = "met"
    risk: Claim = "met"
    coverage: Claim = "met"
    evaluation: Claim = "not_applicable"
    ledger: Claim = "met"


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """`splits` counts units. `predecessor` is the SHA-256 of the licence's previous `MANIFEST.json`."""

    schema_version: Literal[1] = 1
    controller: str
    jurisdiction: str
    licence: Licence
    release_time: Moment
    number: _Positive = 1
    predecessor: Digest | None = None
    draft: bool = False
    synthetic: bool = False
    unit_count: Count
    splits: dict[str, Count]
    ledger_root: Digest
    risk: Risk
    phi_recall: dict[str, Recall]
    vocabulary_coverage: dict[str, Coverage]
    expert_opinion: Attachment | None = None
    revocations: Attachment | None = None
    evaluation: dict[str, Any] | None = None
    unsafe: tuple[str, ...] = ()
    conformance: Conformance = Conformance()

    def __post_init__(self) -> None:
        if not 1970 <= self.release_time.year < 9999:
            raise ValueError("Expected a release time from 1970 on")

    def encode(self) -> bytes:
        return pretty(self)
